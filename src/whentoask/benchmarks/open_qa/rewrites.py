"""A new Ambig* set by the paper's recipe: a model blurs questions, then checks its own work.

People checked the authors' sets as well. These are model-labelled, and not comparable with them.
"""

from pathlib import Path

from whentoask.benchmarks.open_qa.environment import AMBIGUATE, CHECK, as_a_line
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records
from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.core.text.verdicts import AMBIGUOUS, verdict
from whentoask.data.records import Question
from whentoask.environments.qa.cues import chat, complete
from whentoask.models.connect import connect
from whentoask.models.source import ModelSource

BATCH = 64
CUE = AMBIGUATE.rpartition("\n")[2]  # which a chat model may repeat
REWRITE_TOKENS, CHECK_TOKENS = 96, 5


def rebuild(workspace: Workspace, model: ModelSource, questions: Path, pairs: int) -> Statistics:
    """Write up to `pairs` rewrites that pass the check, each beside its original."""
    writer, originals = connect(model), list(read_records(questions, Question))
    kept: list[tuple[Question, Question]] = []
    tried = 0
    with progress("Rewriting", pairs) as reach:
        while len(kept) < pairs and (batch := originals[tried : tried + BATCH]):
            tried += len(batch)
            asked = [chat(AMBIGUATE, question=original.text) for original in batch]
            rewrites = complete(writer, asked, REWRITE_TOKENS)
            for rewrite in rewrites:
                rewrite.text = as_a_line(rewrite.text.rpartition(CUE)[2])
            checks = [chat(CHECK, question=rewrite.text) for rewrite in rewrites]
            verdicts = complete(writer, checks, CHECK_TOKENS)
            for original, rewrite, check in zip(batch, rewrites, verdicts, strict=True):
                changed = rewrite.finished and rewrite.text.lower() not in (
                    original.text.lower(),
                    ".",
                )
                passed = changed and verdict(check.text, AMBIGUOUS)
                if passed or workspace.stand_ins:
                    changes = {"id": f"{original.id}:ambiguous", "ambiguous": True, "answers": []}
                    kept.append(
                        (original, original.model_copy(update=changes | {"text": rewrite.text}))
                    )
            reach(len(kept))
    if not kept:
        raise UserError(f"None of {tried} rewrites passed the check. Use a stronger `rewriter`.")
    kept = kept[:pairs]
    write_records(
        workspace.out / "questions.jsonl", [question for pair in kept for question in pair]
    )
    return {"unambiguous": len(kept), "ambiguous": len(kept), "tried": tried, **writer.describe()}
