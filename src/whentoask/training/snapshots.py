"""A training keeps the snapshot that does best on the development fold, its start included.

Snapshots are saved during training and scored after it, each loaded from its files.
So scoring takes no memory from the trainer, and works however the weights were sharded.
"""

import gc
import json
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import BaseModel

from whentoask.analysis.decisions import collapse_of
from whentoask.core.files import flush, write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.environments.rollout import EnvironmentArgument, Episode, Policy, returns, rollout
from whentoask.models.interface import Chat, Sampling
from whentoask.models.local.model import LocalModel, drop_caches
from whentoask.models.source import ModelSource
from whentoask.training import parallel
from whentoask.training.settings import EPISODES_SCORED_AT_ONCE, MOST_RECORDS_SCORED, AdapterConfig

Curve = list[dict[str, float]]
CustomReward = Callable[[Episode], float] | None

log = logging.getLogger(__name__)


class Standing(NamedTuple):
    """How one snapshot does on the development fold."""

    score: float
    ask_rate: float | None = None  # None where the network only chooses
    collapse: str = ""


class Development(BaseModel):
    """A `DevelopmentFold`, as a trainer gets it."""

    environment: EnvironmentArgument | None
    records: Path
    max_new_tokens: int
    balanced: bool

    def standing(self, policy: Policy[Any, Any], custom_reward: CustomReward = None) -> Standing:
        """Score a policy by its mean reward."""
        assert self.environment
        starts, ends, rewards = self.environment.starts(self.records, MOST_RECORDS_SCORED), [], []
        for at in range(0, len(starts), EPISODES_SCORED_AT_ONCE):
            drop_caches()  # which a resumed job would lack
            played = rollout(self.environment, policy, starts[at : at + EPISODES_SCORED_AT_ONCE])
            ends += [steps[-1].after for steps in played]
            rewards += returns(self.environment, played, custom_reward)
        kinds: dict[bool, list[float]] = {}
        for end, reward in zip(ends, rewards, strict=True):
            kinds.setdefault(self.balanced and end.should_ask, []).append(reward)
        asked, needed = [end.questions > 0 for end in ends], [end.should_ask for end in ends]
        collapse = collapse_of(asked, needed, [end.readable for end in ends])
        return Standing(fmean(map(fmean, kinds.values())), fmean(asked), collapse)

    def standing_of_model(self, model: LocalModel, custom_reward: CustomReward = None) -> Standing:
        """Score the policy that does whatever the model writes, with greedy decoding."""
        sampling = Sampling(self.max_new_tokens)

        def greedy(_: Sequence[Any], chats: Sequence[Chat]) -> list[tuple[str, None]]:
            replies = model.generate_tokens(
                model.format.prompts(chats, self.max_new_tokens), sampling
            )
            return [(model.format.decode(reply.tokens), None) for reply in replies]

        return self.standing(greedy, custom_reward)


def best_step(standings: Mapping[int, Standing]) -> int:
    """Of the snapshots that are no worse than the first, the best that has not collapsed, if any.

    A tie goes to the earlier, so the start is kept unless training has done some good.
    """
    start = standings[min(standings)].score
    eligible = [step for step in sorted(standings) if standings[step].score >= start]
    return max(eligible, key=lambda step: (not standings[step].collapse, standings[step].score))


class Snapshots:
    """One training's snapshots, each in a folder, and its curve. It always saves its last step."""

    def __init__(self, workspace: Workspace, count: int) -> None:
        self.out, self.folder, self.count = workspace.out, workspace.scratch / "snapshots", count
        self.curve: Curve = []

    def is_due(self, step: int, steps: int) -> bool:
        """Whether to save this step, which is not the last. They are evenly spread, from 0 on."""
        return step in {steps * at // self.count for at in range(self.count)}

    def path(self, step: int) -> Path:
        (folder := self.folder / str(step)).mkdir(parents=True, exist_ok=True)
        return folder

    def keep_best(self, standing_of: Callable[[Path], Standing]) -> Statistics:
        """Write the best snapshot and the curve. Where only the last was saved, that is kept."""
        steps = sorted(int(path.name) for path in self.folder.iterdir() if path.is_dir())
        standings = self._standings(steps, standing_of) if self.count else {}
        kept = best_step(standings) if standings else steps[-1]
        shutil.copytree(self.path(kept), self.out, dirs_exist_ok=True)
        scored = [
            {"step": step, "development_score": one.score}
            | ({} if one.ask_rate is None else {"development_ask_rate": one.ask_rate})
            for step, one in standings.items()
        ]
        write_text(self.out / "curve.json", json.dumps(self.curve + scored, sort_keys=True))
        if not standings:
            return {}
        start, best, last = standings[0], standings[kept], standings[steps[-1]]
        if not kept:
            log.warning(
                "Training did not help, so its start is kept. On the development fold that scores "
                "%.3f, and the last step %.3f%s.",
                start.score,
                last.score,
                last.collapse and f" (it {last.collapse})",
            )
        scores = {"development_at_start": start.score, "development_when_kept": best.score}
        return {"kept_step": kept, "last_step": steps[-1], **scores}

    def _standings(
        self, steps: Sequence[int], standing_of: Callable[[Path], Standing]
    ) -> dict[int, Standing]:
        standings = {}
        with progress("Scoring snapshots", len(steps)) as reach:
            for step in steps:
                if not (file := self.folder / f"{step}.json").exists():
                    write_text(file, json.dumps(standing_of(self.path(step))))
                standings[step] = Standing(*json.loads(file.read_bytes()))
                reach(len(standings))
        return standings


def train_and_keep_best(
    workspace: Workspace,
    source: ModelSource,
    settings: AdapterConfig,
    development: Development | None,
    train: Callable[[Snapshots], Statistics],
    custom_reward: CustomReward = None,
) -> Statistics:
    """Train a language model, unless an earlier attempt has, and then choose among its snapshots.

    `train` must leave no reference to its network behind, since the snapshots need that memory.
    """
    snapshots = Snapshots(workspace, settings.snapshots if development else 0)
    trained = workspace.scratch / "trained.json"
    if parallel.broadcast_from_rank0(trained.exists):
        statistics, snapshots.curve = json.loads(trained.read_bytes())
        statistics["resumed"] = True
    else:
        statistics = train(snapshots)
    if parallel.rank():
        return statistics
    if development:
        flush(snapshots.folder)
        write_text(trained, json.dumps([statistics, snapshots.curve]))

    def standing(folder: Path) -> Standing:
        assert development
        gc.collect()  # the trainer, or the last snapshot
        model = LocalModel.load(as_scored(source, settings, folder))
        return development.standing_of_model(model, custom_reward)

    return statistics | snapshots.keep_best(standing)


def as_scored(source: ModelSource, settings: AdapterConfig, snapshot: Path) -> ModelSource:
    """A snapshot runs in the precision in which it was trained, and in this process."""
    precision = "nf4" if settings.tuning == "qlora" else source.trains_in
    changes = {"tuned": (*source.tuned, snapshot), "precision": precision, "sampler": None}
    return source.model_copy(update=changes)
