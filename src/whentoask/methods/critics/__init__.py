"""ArCHer and BACE, which learn a critic on the frozen SFT model: their settings and their jobs.

The default settings are the authors'. critic.py has the network, which bace.py and archer.py train.
"""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from whentoask.core.settings import Settings
from whentoask.core.step import Step
from whentoask.environments.qa.benchmark import RECORDER
from whentoask.methods.costs import (
    CostOfSnapshots,
    forks,
    of_archer,
    of_bace,
    of_critics_snapshots,
    of_snapshots,
    unstored,
)
from whentoask.methods.finetuning import SftSettings, check_follows_sft, sft_job, train
from whentoask.planning.arguments import ModelArgument
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, Task
from whentoask.planning.jobs import Job
from whentoask.planning.workload import FREELY, PreparedSplit, Usage
from whentoask.training.settings import AdapterConfig, SnapshotConfig

Inputs = Literal["both", "features", "hidden"]


TRAIN_ARCHER = Step("train.archer", 3, f"{__name__}.archer:train")
TRAIN_BACE = Step("train.bace", 3, f"{__name__}.bace:train")
PREDICT = Step("predict.critic_first", 1, f"{__name__}.policy:predict", RECORDER)


class Proposals(Settings):
    samples: PositiveInt = 2  # of a question, and as many of an answer
    temperature: PositiveFloat = 0.8
    max_new_tokens: PositiveInt = 24


class CriticTraining(SnapshotConfig):
    # Episodes: few enough for their prompts to stay encoded from one turn to the next.
    warm_batch: ClassVar = 16

    snapshots: NonNegativeInt = 8  # one a round
    inputs: Inputs = "both"
    learning_rate: PositiveFloat = 1e-3
    warm_episodes: NonNegativeInt = 150
    warm_epochs: PositiveInt = 6
    rounds: PositiveInt = 8
    episodes_per_round: PositiveInt = 20
    steps_per_round: PositiveInt = 50
    batch: PositiveInt = 4
    buffer: PositiveInt = 5000
    target_every: PositiveInt = 50  # steps
    temperature: PositiveFloat = 0.5  # of the softmax over the two branches
    explore: float = Field(0.15, ge=0, le=1)


class ActorCriticTraining(AdapterConfig):
    learning_rate: PositiveFloat  # the actor's
    critic_learning_rate: PositiveFloat = 1e-3
    rounds: PositiveInt = 28
    warm_rounds: NonNegativeInt = 10  # in which the actor waits for the critic
    episodes_per_round: PositiveInt = 394
    replayed: PositiveInt = 400  # transitions of each round, at which the actor speaks afresh
    samples: PositiveInt = 2  # of what it says at each
    steps_per_round: PositiveInt = 800  # of the critic
    actor_steps: PositiveInt = 3
    # Whether an utterance's Q is standardised among its state's samples, and not held against V.
    # A needless question costs less than V's error, and far less than a wrong guess does.
    scale_advantages: bool = Field(False, exclude_if=operator.not_)
    batch: PositiveInt = 4
    buffer: PositiveInt = 5000
    polyak: float = Field(0.005, gt=0, le=1)
    beta: NonNegativeFloat = 0.04  # weight of the KL penalty
    explore: float = Field(0.15, ge=0, le=1)  # how often the opening word is drawn by a coin
    temperature: PositiveFloat = 0.8
    max_new_tokens: PositiveInt = 24

    @model_validator(mode="after")
    def _has_samples_to_compare(self) -> Self:
        if self.scale_advantages and self.samples < 2:
            raise ValueError("`scale_advantages` needs at least two `samples`")
        return self


class CriticSettings(SftSettings):
    archer: ActorCriticTraining = ActorCriticTraining(learning_rate=5e-5)
    bace: CriticTraining = CriticTraining()
    proposals: Proposals = Proposals()


class CriticOptions(NamedTuple):
    """What an ablation changes."""

    changes: Mapping[str, object] = {}  # to BACE's settings
    critic_decides: bool = False  # whether ArCHer's critic chooses, and not its actor


def _settings(task: Task) -> CriticSettings:
    return task.settings.part(CriticSettings)


def _bace(task: Task) -> PolicySpec:
    settings = _settings(task).bace.model_copy(update=task.option(CriticOptions).changes)
    proposals, is_repeat = _settings(task).proposals, _is_repeat(task)
    cost = partial(of_bace, settings=settings, proposals=proposals, is_repeat=is_repeat)
    # Its snapshots all meet much the same states, which are stored.
    scoring = partial(of_critics_snapshots, proposals=proposals, is_repeat=is_repeat)
    return _choosing(task, _train(task, TRAIN_BACE, settings, cost, scoring), actor=None)


def _archer(task: Task) -> PolicySpec:
    settings = _settings(task).archer
    job = _train(task, TRAIN_ARCHER, settings, partial(of_archer, settings=settings), of_snapshots)
    actor = task.tuned_policy([sft_job(task), job])
    return _choosing(task, job, actor.model) if task.option(CriticOptions).critic_decides else actor


def _train(
    task: Task,
    step: Step,
    settings: SnapshotConfig,
    cost: Callable[[PreparedSplit], Usage],
    cost_of_scoring: CostOfSnapshots,
) -> Job:
    (game, data), start = task.benchmark.rl_environment(task), [sft_job(task)]
    usage = cost(data.as_played(task.model(start)))
    episodes: dict[str, Any] = {"environment": game, "episodes": data.file, "at_most": data.at_most}
    return train(task, step, start, settings, usage, cost_of_scoring, **episodes, **_backbone(task))


def _is_repeat(task: Task) -> bool:
    """Whether it meets states that the main arm has stored, whichever of them runs first."""
    return bool(task.arm.variant) and task.arm.method == "bace"


def _choosing(task: Task, critic: Job, actor: ModelArgument | None) -> PolicySpec:
    """The policy that lets a critic choose between a proposed question and a proposed answer."""
    arguments = {"actor": actor, "critic": critic.output(), "seed": task.arm.seed}
    return PolicySpec(
        task.model([sft_job(task)]),
        trained=True,
        step=PREDICT,
        arguments=arguments | _backbone(task),
        calls=partial(forks, proposals=_settings(task).proposals),
        turns=unstored(FREELY) if _is_repeat(task) else FREELY,
    )


def _backbone(task: Task) -> dict[str, Any]:
    """The frozen model's proposals, and the folder in which all its critics share its states."""
    proposals, frozen = _settings(task).proposals, task.model([sft_job(task)])
    cache = task.planner.cache("states", 1, model=frozen, proposals=proposals, seed=task.arm.seed)
    return {"proposals": proposals, "cache": cache}


_NEEDS = [Feature.READINGS, Feature.DEMONSTRATIONS, Feature.REWARD]
METHODS = [
    Method(
        "archer",
        PlotStyle("ArCHer", "#DDCC77", 110),
        _NEEDS,
        _archer,
        starts_from="sft",
        trains=True,
        settings_kind=CriticSettings,
        check=partial(check_follows_sft, "archer"),
    ),
    Method(
        "bace",
        PlotStyle("BACE", "#D55E00", 120),
        _NEEDS,
        _bace,
        starts_from="sft",
        trains=True,
        settings_kind=CriticSettings,
    ),
]
