"""APA's first two stages: what the model gets right, and how ambiguous it finds the rest."""

from collections.abc import Sequence
from pathlib import Path

from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.items.records import Assessed, Item
from whentoask.methods.apa.perception import rewrites_and_gains
from whentoask.models.interface import Sampling
from whentoask.models.local import LocalModel
from whentoask.models.source import ModelSource
from whentoask.studies.own.predict import answer_directly

REWRITE_TOKENS = 32


def assess(
    workspace: Workspace, model: ModelSource, items: Path, max_new_tokens: int, items_per_batch: int
) -> Statistics:
    speaker = LocalModel.load(model)

    def assessed(batch: Sequence[Item]) -> list[Assessed]:
        answered = answer_directly(speaker, batch, Sampling(max_new_tokens))
        found = [Assessed(item=one.query, said=one.first.text) for one in answered]
        # To an ambiguous question, even a lucky answer is the wrong response.
        wrong = [one for one in found if one.item.clarification or not one.item.is_met_by(one.said)]
        perceived = rewrites_and_gains(
            speaker, [one.item.question for one in wrong], REWRITE_TOKENS
        )
        for one, (rewrite, gain) in zip(wrong, perceived, strict=True):
            one.rewrite, one.gain = rewrite, gain
        return found

    every, out = Records(items, Item), workspace.out / "assessed.jsonl"
    resumable("Assessing", every, items_per_batch, assessed, workspace.scratch, out)
    return {"items": len(every), **speaker.describe()}
