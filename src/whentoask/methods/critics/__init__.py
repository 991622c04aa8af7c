"""The two methods that learn a critic on the frozen SFT model: ArCHer and BACE.

A task's options may give `changes` to BACE's settings, or say that ArCHer's `critic_decides`.
"""

from functools import partial
from typing import Any

from whentoask.core.step import Step
from whentoask.environments.reference_game.environment import FREELY, ReferenceGame
from whentoask.methods.critics import workload
from whentoask.methods.critics.settings import ActorCriticTraining, CriticTraining, Proposals
from whentoask.methods.sft import SftSettings, sft
from whentoask.planning.benchmark import Data, Feature, Look, Policy, Task
from whentoask.planning.jobs import Job
from whentoask.planning.method import Method

TRAIN_ARCHER = Step("train.archer", 2, f"{__name__}.archer:train")
TRAIN_BACE = Step("train.bace", 2, f"{__name__}.bace:train")
CHOOSE = Step("predict.critic", 2, f"{__name__}.chooser:predict")
CHOOSE_FIRST = Step("predict.critic_first", 1, f"{__name__}.two_steps:predict")


class CriticSettings(SftSettings):
    archer: ActorCriticTraining = ActorCriticTraining(learning_rate=5e-5)
    bace: CriticTraining = CriticTraining()
    proposals: Proposals = Proposals()


def _bace(task: Task) -> Policy:
    settings = task.settings.bace.model_copy(update=task.options.get("changes"))
    job, data = _train(task, TRAIN_BACE, settings)
    job.costs(model=workload.of_bace(data, settings, task.settings.proposals, _is_repeat(task)))
    return _choosing(task, job, actor=None)


def _archer(task: Task) -> Policy:
    settings = task.settings.archer
    job, data = _train(task, TRAIN_ARCHER, settings)
    actor = task.tuned_policy([sft(task), job.costs(model=workload.of_archer(data, settings))])
    return _choosing(task, job, actor.model) if task.options.get("critic_decides") else actor


def _train(task: Task, step: Step, settings: Any) -> tuple[Job, Data]:
    game, data = task.benchmark.game(task)
    is_the_game = isinstance(game, ReferenceGame)
    arena = {"stakes": game.stakes, "view": game.view} if is_the_game else {"environment": game}
    job = task.train(
        step,
        [sft(task)],
        episodes=data.file,
        at_most=data.at_most,
        settings=settings,
        **arena,
        **_backbone(task),
    )
    return job, task.benchmark.as_played(data, task.model([sft(task)]))


def _is_repeat(task: Task) -> bool:
    """Whether it meets states that the main arm has stored, whichever of them runs first."""
    return bool(task.arm.variant) and task.arm.method == "bace"


def _choosing(task: Task, critic: Job, actor: dict[str, Any] | None) -> Policy:
    """The policy that lets a critic choose between a proposed question and a proposed answer."""
    arguments = {"actor": actor, "critic": critic.output(), "seed": task.arm.seed}
    return Policy(
        task.model([sft(task)]),
        trained=True,
        steps={"play": CHOOSE, "predict": CHOOSE_FIRST},
        arguments=arguments | _backbone(task),
        calls=partial(workload.forks, proposals=task.settings.proposals),
        turns=workload.unstored(FREELY) if _is_repeat(task) else FREELY,
    )


def _backbone(task: Task) -> dict[str, Any]:
    """The frozen model's proposals, and the folder in which all its critics share its states."""
    proposals, frozen = task.settings.proposals, task.model([sft(task)])
    cache = task.planner.cache("states", 1, model=frozen, proposals=proposals, seed=task.arm.seed)
    return {"proposals": proposals, "cache": cache}


_NEEDS = [Feature.READINGS, Feature.DEMONSTRATIONS, Feature.REWARD]
METHODS = [
    Method(
        "archer",
        Look("ArCHer", "#DDCC77", 110),
        _NEEDS,
        _archer,
        starts_from="sft",
        trains=True,
        settings_kind=CriticSettings,
        check=lambda settings: settings.archer.check_follows(settings.sft, "archer"),
    ),
    Method(
        "bace",
        Look("BACE", "#D55E00", 120),
        _NEEDS,
        _bace,
        starts_from="sft",
        trains=True,
        settings_kind=CriticSettings,
    ),
]
