"""`whentoask items`: a split's prompts, for a program that knows nothing of this one."""

import json
from pathlib import Path

from whentoask.core.files import write_text
from whentoask.environments.questions.predictions import read_predictions
from whentoask.pipeline.scoring import Split


def write_items(split: Split, to: Path, after: Path | None) -> int:
    """With the first turns that came `after` the items, write the prompts of the second step."""
    lines: list[dict] = [{"id": name, "messages": chat} for name, chat in split.prompts.items()]
    if after:
        by_seed = read_predictions(after, split.prompts, partial=True)
        lines = [
            {"id": name, "messages": chat} | ({"seed": seed} if len(by_seed) > 1 else {})
            for seed, given in by_seed.items()
            for name, chat in split.second_prompts(given).items()
        ]
    write_text(to, "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))
    return len(lines)
