"""What was stored when a run of some seeds began.

Each of the run's processes makes the plan again. It must come out the same, though pieces arrive.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from whentoask.core.files import write_text
from whentoask.core.layout import RUN
from whentoask.core.pieces import piece_of, pieces_in
from whentoask.planning.jobs import MANIFEST, Part


class Begun(BaseModel):
    run: str
    stored: set[Path]


def part_of(results: Path, seeds: Sequence[int]) -> Part:
    if RUN in os.environ and _file(results).exists():
        begun = Begun.model_validate_json(_file(results).read_bytes())
        if begun.run == os.environ[RUN]:
            return Part(seeds, begun.stored)
    finished = results.glob(f"runs/*/*/*/{MANIFEST}")
    return Part(seeds, {*pieces_in(results), *(piece_of(results, one.parent) for one in finished)})


def hold(part: Part, results: Path, run: str) -> None:
    """Give this part to every process of the run."""
    write_text(_file(results), Begun(run=run, stored=set(part.stored)).model_dump_json())


def _file(results: Path) -> Path:
    return results / "logs" / "part.json"
