"""SIMMC's settings and jobs: folds, gold paths, optimal policies, evaluations and scoring."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from pydantic import PositiveInt, model_validator

from whentoask.analysis.decisions import CALIBRATED
from whentoask.benchmarks.simmc.environment import INSTRUCTION, ReferenceGame, Turn
from whentoask.benchmarks.simmc.game import ANSWER, ASK, GameState, PromptConfig, RewardConfig
from whentoask.benchmarks.simmc.score import HEADLINE, METRICS, GameOutcome, Solved, chats
from whentoask.benchmarks.simmc.solvers import depths_of, reference
from whentoask.core.outcomes import Outcome
from whentoask.core.step import Step
from whentoask.core.stored import Arm
from whentoask.data.folds import Fold, Folds
from whentoask.environments.playable import Playable, PlayableSettings
from whentoask.methods import critics
from whentoask.models.interface import Completion
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.audit import Audit
from whentoask.planning.benchmark import (
    DevelopmentFold,
    Feature,
    MethodNames,
    PolicySpec,
    PromptFormat,
    RunArguments,
    Task,
)
from whentoask.planning.jobs import Job, Planner
from whentoask.planning.workload import FREELY, INSTRUCTED, Length, PreparedSplit, Trial, Usage

DEMO = Step("prepare.simmc_demo", 1, f"{__package__}.data:write_demo")
FOLD = Step("prepare.simmc", 1, f"{__package__}.data:fold")
BALANCE = Step("prepare.balance", 1, f"{__package__}.data:balance")
DEPTHS = Step("prepare.depths", 1, f"{__package__}.solvers:count_depths")
REFERENCES = Step("prepare.references", 2, f"{__package__}.solvers:play_all")
GOLD_ACTIONS = Step("prepare.gold_moves", 1, f"{__package__}.solvers:demonstrations")
GOLD_PAIRS = Step("prepare.gold_pairs", 1, f"{__package__}.solvers:preferences")
RECORDER = f"{__package__}.methods:RecordedGames"
PLAY = Step("predict.game", 3, f"{__package__}.methods:predict", RECORDER)
PLAY_WITH_CRITIC = Step("predict.critic", 2, f"{__package__}.methods:predict_with_critic", RECORDER)
SCORE = Step("score.game", 4, f"{__package__}.score:score")

DATASETS = {"test": "simmc", "dev": "simmc_dev"}
SCENES = "simmc/simmc2_scene_jsons_dstc10_public.zip"
CATALOGUES = ("fashion_prefab_metadata_all.json", "furniture_prefab_metadata_all.json")


class SceneFold(Fold):
    unit = "scenes"
    scenes: PositiveInt | None = None


class SimmcSettings(PlayableSettings):
    methods_on_dev: MethodNames
    folds: Folds[SceneFold]
    game: RewardConfig = RewardConfig()
    view: PromptConfig = PromptConfig()
    max_new_tokens: PositiveInt
    episodes_per_batch: PositiveInt
    episodes_per_depth: PositiveInt | None = None
    later_episodes: PositiveInt | None = None  # of those, how many the methods after SFT get
    cross_fitting: PositiveInt | None = None  # over how many test folds the seeds take turns

    @model_validator(mode="after")
    def _can_cross_fit(self) -> Self:
        if self.cross_fitting and len({fold.file for _, fold in self.folds}) > 1:
            raise ValueError("`cross_fitting` needs all three folds to be cut from one file")
        return self


class OtherGame(NamedTuple):
    """A task's option: another cost of a question, or noise, and the name of that game."""

    reward_config: RewardConfig | None = None
    name: str = ""


class EvalSetSpec(NamedTuple):
    """What runs must have in common to be scored as one `EvalSet`."""

    fold: str
    game: str  # the name of an `OtherGame`, or nothing
    reward_config: RewardConfig
    rotation: int


class Simmc(Playable[SimmcSettings]):
    name = "simmc"
    has = frozenset(
        {
            Feature.DIALOGUE,
            Feature.DEMONSTRATIONS,
            Feature.PREFERENCES,
            Feature.REWARD,
            Feature.READINGS,
            Feature.CANDIDATES,
        }
    )
    settings_kind, metrics, headline = SimmcSettings, METRICS, HEADLINE
    main_metrics = ("reward",)
    outcome_kind, quotes = GameOutcome, staticmethod(chats)

    def __init__(self, planner: Planner, settings: SimmcSettings) -> None:
        super().__init__(planner, settings)
        self.batch = settings.episodes_per_batch
        self.environment = ReferenceGame(stakes=settings.game, view=settings.view)

    @classmethod
    def prompt_format(cls, settings: Mapping[str, Any], dataset: str) -> PromptFormat:
        instruction = settings["view"].get("instruction") or INSTRUCTION
        return PromptFormat(system=instruction, asking=[ASK], answering=ANSWER)

    def fold(self, name: str, seed: int = 0) -> PreparedSplit:
        folds, planner = self.settings.folds, self.planner
        fold, skip = getattr(folds, name), folds.taken_before(name)
        rotation = 0 if name == "dev" else self._rotation(seed)
        if fold.file == "demo":
            output = planner.demo(DEMO).output
            files = [output(file) for file in ("dialogues.json", "scenes.zip", *CATALOGUES)]
        else:
            names = [fold.file, SCENES, *(f"simmc/{file}" for file in CATALOGUES)]
            files = [planner.data(file) for file in names]
        job = planner.job(
            FOLD,
            name,
            dialogues=files[0],
            scenes=files[1],
            catalogues=files[2:],
            skip=skip,
            take=fold.scenes,
            rotation=[folds.test.scenes, folds.dev.scenes, rotation] if rotation else None,
        )
        data = _sized(job, _episodes_in(fold, skip), AS_THEY_COME, self.settings)
        if name == "train":  # which `training` cuts further
            return data
        return self.as_used(self.as_tested(data) if name == "test" else data)

    def split(self, name: str, dataset: str) -> PreparedSplit:
        return self._balanced(seed=0) if name == "train" else self.fold(name)

    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        return self.as_used(self._balanced(task.arm.seed).first(at_most))._replace(at_most=at_most)

    def development(self) -> DevelopmentFold:
        assert isinstance(self.environment, ReferenceGame)
        return DevelopmentFold(self.environment, self.fold("dev"), self.settings.max_new_tokens)

    def demonstrations(self, task: Task) -> PreparedSplit:
        """All games share these, since the gold questions depend on neither cost nor noise."""
        return self.demonstrations_of(self.training(task))

    def preferences(self, task: Task) -> PreparedSplit:
        return self.preferences_of(self.training(task, self.settings.later_episodes))

    def demonstrations_of(self, data: PreparedSplit) -> PreparedSplit:
        return self._gold(GOLD_ACTIONS, "demonstrations", data, ask_weight=self.settings.ask_weight)

    def preferences_of(self, data: PreparedSplit) -> PreparedSplit:
        return self._gold(GOLD_PAIRS, "preferences", data, at_most=data.at_most)

    def rl_environment(self, task: Task) -> tuple[ReferenceGame, PreparedSplit]:
        environment = ReferenceGame(stakes=self._reward_config(task), view=self.settings.view)
        return environment, self.training(task, self.settings.later_episodes)

    def evaluate(self, task: Task, policy: PolicySpec) -> list[RunArguments]:
        on_dev = task.arm.method in self.settings.methods_on_dev and not task.arm.variant
        game = task.option(OtherGame).name, self._reward_config(task), self._rotation(task.arm.seed)
        plays = [(task, fold) for fold in (["dev", "test"] if on_dev else ["test"])]
        if self.calibrates(task, policy):
            plays.append((task.but(variant=CALIBRATED), "test"))
        return [
            one.arm.labels
            | {"transcripts": self._play(one, policy, fold), "eval_set": EvalSetSpec(fold, *game)}
            for one, fold in plays
        ]

    def calibrates(self, task: Task, policy: PolicySpec) -> bool:
        """Of the prompting baselines, only one has a score."""
        has_score = policy.arguments.get("baseline") in (None, "ask_if_unsure")
        return has_score and super().calibrates(task, policy)

    def score(self, runs: list[RunArguments], left_out: dict[str, str]) -> Job:
        grouped: dict[EvalSetSpec, list[RunArguments]] = {}
        for run in runs:
            grouped.setdefault(run.pop("eval_set"), []).append(run)
        eval_sets = [self._eval_set(spec, members) for spec, members in grouped.items()]
        return self.planner.job(SCORE, "outcomes", eval_sets=eval_sets)

    def outcome_of(
        self, arm: Arm, dataset: str, start: GameState, turns: Sequence[Completion]
    ) -> Outcome:
        episode, stakes = start.episode, self.settings.game
        solved = Solved(episode, depths_of(episode), reference(episode, stakes))
        outcome = solved.outcome(arm, dataset, stakes, list(map(Turn.of, turns)))
        return outcome.model_copy(update={"seconds": None})  # we did not time those turns

    def tested(self) -> dict[str, PreparedSplit]:
        return {DATASETS["test"]: self.fold("test")}

    def sizes(self) -> dict[str, float]:
        return {name: len(self._rotations) * size for name, size in super().sizes().items()}

    def audits(self) -> list[Audit]:
        reader = ReferenceGame(stakes=RewardConfig(), view=self.settings.view)
        folds = [(self.fold("train", at), self.fold("test", at)) for at in self._rotations]
        name, dev = DATASETS["test"], self.fold("dev").file
        return [Audit(reader, train.file, {name: test.file}, dev) for train, test in folds]

    def trial(self) -> Trial:
        replies = self.settings.max_new_tokens * (self.settings.game.max_questions + 1)
        return Trial([INSTRUCTED], 2 * int(_prompt_tokens(self.settings.view, BALANCED)) + replies)

    @property
    def _rotations(self) -> list[int]:
        return sorted(set(map(self._rotation, self.planner.config.seeds)))

    def _balanced(self, seed: int) -> PreparedSplit:
        """The training fold, with as many episodes of each depth as the settings allow."""
        fold, per_depth = self.fold("train", seed), self.settings.episodes_per_depth
        job = self.planner.job(BALANCE, "balanced", episodes=fold.file, per_depth=per_depth)
        return _sized(job, _episodes_when_balanced(fold, per_depth), BALANCED, self.settings)

    def _rotation(self, seed: int) -> int:
        return seed % (self.settings.cross_fitting or 1)

    def _reward_config(self, task: Task) -> RewardConfig:
        return task.option(OtherGame).reward_config or self.settings.game

    def _play(self, task: Task, policy: PolicySpec, fold: str) -> KeyedArgument:
        """Plan the policy's evaluation on a fold, and return its transcripts."""
        settings, data = self.settings, self.fold(fold, task.arm.seed)
        step = PLAY_WITH_CRITIC if policy.step is critics.PREDICT else PLAY
        plain = {"baseline": None, "max_new_tokens": settings.max_new_tokens}
        # Only a critic that kept its start reads this cap, which its own key then holds.
        capped = {"max_new_tokens": KeyedArgument(settings.max_new_tokens, None)}
        tuning = self.fold("dev") if task.arm.variant == CALIBRATED else None
        job = self.planner.job(
            step,
            f"{task.name}_{fold}",
            task.arm.labels | {"dataset": DATASETS[fold]},
            model=policy.model,
            episodes=data.file,
            rules=self._reward_config(task).rules,
            view=settings.view,
            episodes_per_batch=settings.episodes_per_batch,
            tuning=tuning and tuning.file,
            **(plain if step is PLAY else capped) | policy.arguments,
        )
        played = data._replace(items=data.items + (tuning.items if tuning else 0))
        return job.costs(model=_cost_of_play(policy, played, settings)).output("transcripts.jsonl")

    def _eval_set(self, spec: EvalSetSpec, runs: list[RunArguments]) -> dict[str, Any]:
        """Plan what can be achieved on a fold, and return the fields of its `EvalSet`."""
        fold, game, config, rotation = spec
        job, episodes = self.planner.job, self.fold(fold, rotation).file
        depths = job(DEPTHS, f"depths_{fold}", episodes=episodes)
        solved = job(REFERENCES, f"references_{fold}", episodes=episodes, reward_config=config)
        return {
            "dataset": DATASETS[fold],
            "game": game,
            "cross_fitted": bool(self.settings.cross_fitting),
            "stakes": config,
            "episodes": episodes,
            "depths": depths.output("depths.jsonl"),
            "references": solved.output("references.jsonl"),
            "runs": runs,
        }

    def _gold(self, step: Step, name: str, data: PreparedSplit, **more: Any) -> PreparedSplit:
        rules, view = self.settings.game.rules, self.settings.view
        job = self.planner.job(step, name, episodes=data.file, rules=rules, view=view, **more)
        return data._replace(file=job.output("examples.jsonl"))


# Estimates of size and cost. No result depends on them.

EPISODES_IN = {"train": 12_300, "dev": 950, "devtest": 2_850}  # the others' in dev's proportion
EPISODES_PER_SCENE = 7.3
INSTRUCTION_TOKENS, ACTION = 123, Length(6, 7)


class Mix(NamedTuple):
    """What episodes are like on average, as measured on the dev file."""

    candidates: float
    turns: tuple[float, ...]  # the share that reach each turn, under the optimal policy


AS_THEY_COME, BALANCED = Mix(3.3, (1, 0.36, 0.09, 0.02)), Mix(8.6, (1, 0.75, 0.5, 0.25))


def _episodes_in(fold: SceneFold, skip: int) -> float:
    if fold.file == "demo":
        return 2 * (fold.scenes or 30)
    if fold.scenes:
        return fold.scenes * EPISODES_PER_SCENE
    whole = EPISODES_IN.get(fold.file.rpartition("_")[2].removesuffix(".json"), 950)
    return max(whole - skip * EPISODES_PER_SCENE, 1)


def _episodes_when_balanced(fold: PreparedSplit, per_depth: int | None) -> float:
    commonest = (1 - AS_THEY_COME.turns[1]) * fold.items
    return len(BALANCED.turns) * (per_depth or commonest)


def _sized(job: Job, count: float, mix: Mix, settings: SimmcSettings) -> PreparedSplit:
    file, tokens = job.output("episodes.jsonl"), _prompt_tokens(settings.view, mix)
    turns = mix.turns[: settings.game.max_questions + 1]
    # Here even a model that rambles asks, since anything that ends like a question is one.
    return PreparedSplit(
        file, count, tokens, ACTION, shared=INSTRUCTION_TOKENS, turns=turns, rambling_turns=FREELY
    )


def _prompt_tokens(config: PromptConfig, mix: Mix) -> float:
    """Count an utterance, those before it, each candidate's number, and the descriptions."""
    history = 6.4 if config.history is None else min(config.history, 6.4)
    described = mix.candidates
    if config.described is not None:  # many lists are shorter than the limit
        described *= config.described / (config.described + mix.candidates)
    return 27 + 20 * history + 3 * mix.candidates + (55 if config.positions else 27) * described


def _cost_of_play(policy: PolicySpec, data: PreparedSplit, settings: SimmcSettings) -> Usage:
    data = data.as_played(policy.model)
    cap = policy.arguments.get("max_new_tokens", settings.max_new_tokens)
    first = data.batches(settings.episodes_per_batch, cap)
    turns = first.in_turns((policy.turns or data.turns)[: settings.game.max_questions + 1])
    return Usage([calls for turn in turns for calls in policy.calls(turn)])
