"""SIMMC's settings and jobs: folds, gold paths, the best play, evaluations and scoring."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from pydantic import PositiveInt, model_validator

from whentoask.benchmarks.simmc.environment import INSTRUCTION, ReferenceGame
from whentoask.benchmarks.simmc.game import ANSWER, ASK, PromptConfig, RewardConfig
from whentoask.benchmarks.simmc.score import HEADLINE, METRICS, chats
from whentoask.core.step import Step
from whentoask.data.folds import Fold, Folds
from whentoask.methods import critics
from whentoask.planning.audit import Audit
from whentoask.planning.benchmark import (
    Benchmark,
    Feature,
    MethodNames,
    PolicySpec,
    PromptFormat,
    RunArguments,
    StudySettings,
    Task,
)
from whentoask.planning.jobs import Job, Planner
from whentoask.planning.workload import (
    FREELY,
    INSTRUCTED,
    Length,
    PreparedSplit,
    Trial,
    Usage,
)

DEMO = Step("prepare.simmc_demo", 1, f"{__package__}.demo:write")
FOLD = Step("prepare.simmc", 1, f"{__package__}.data:fold")
BALANCE = Step("prepare.balance", 1, f"{__package__}.data:balance")
DEPTHS = Step("prepare.depths", 1, f"{__package__}.solvers:count_depths")
REFERENCES = Step("prepare.references", 2, f"{__package__}.solvers:play_all")
GOLD_MOVES = Step("prepare.gold_moves", 1, f"{__package__}.solvers:demonstrations")
GOLD_PAIRS = Step("prepare.gold_pairs", 1, f"{__package__}.solvers:preferences")
PLAY = Step("predict.game", 3, f"{__package__}.methods:predict")
PLAY_WITH_CRITIC = Step("predict.critic", 2, f"{__package__}.methods:predict_with_critic")
SCORE = Step("score.game", 3, f"{__package__}.score:score")

DATASETS = {"test": "simmc", "dev": "simmc_dev"}
SCENES = "simmc/simmc2_scene_jsons_dstc10_public.zip"
CATALOGUES = ("fashion_prefab_metadata_all.json", "furniture_prefab_metadata_all.json")
EPISODES_IN = {"train": 12_300, "dev": 950, "devtest": 2_850}  # the others' in dev's proportion
EPISODES_PER_SCENE = 7.3
INSTRUCTION_TOKENS, MOVE = 123, Length(6, 7)


class Mix(NamedTuple):
    """What episodes are like on average, as measured on the dev file."""

    candidates: float
    turns: tuple[float, ...]  # the share that reach each turn, under the best play


AS_THEY_COME, BALANCED = Mix(3.3, (1, 0.36, 0.09, 0.02)), Mix(8.6, (1, 0.75, 0.5, 0.25))


class SceneFold(Fold):
    unit = "scenes"
    scenes: PositiveInt | None = None


class SimmcSettings(StudySettings):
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

    stakes: RewardConfig | None = None
    name: str = ""


class Simmc(Benchmark[SimmcSettings]):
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
    quotes = staticmethod(chats)

    def __init__(self, planner: Planner, settings: SimmcSettings) -> None:
        super().__init__(planner, settings)
        self.batch = settings.episodes_per_batch

    @classmethod
    def prompt_format(cls, settings: Mapping[str, Any], dataset: str) -> PromptFormat:
        instruction = settings["view"].get("instruction") or INSTRUCTION
        return PromptFormat(system=instruction, asking=[ASK], answering=ANSWER)

    def fold(self, name: str, seed: int = 0) -> PreparedSplit:
        folds, planner = self.settings.folds, self.planner
        fold, turns = getattr(folds, name), self._turn(seed) * (name != "dev")
        if fold.file == "demo":
            output = planner.demo(DEMO).output
            files = [output(file) for file in ("dialogues.json", "scenes.zip", *CATALOGUES)]
            count: float = 2 * (fold.scenes or 30)
        else:
            names = [fold.file, SCENES, *(f"simmc/{file}" for file in CATALOGUES)]
            files = [planner.data(file) for file in names]
            whole = EPISODES_IN.get(fold.file.rpartition("_")[2].removesuffix(".json"), 950)
            left = whole - folds.taken_before(name) * EPISODES_PER_SCENE
            count = fold.scenes * EPISODES_PER_SCENE if fold.scenes else max(left, 1)
        job = planner.job(
            FOLD,
            name,
            dialogues=files[0],
            scenes=files[1],
            catalogues=files[2:],
            skip=self.settings.folds.taken_before(name),
            take=fold.scenes,
            rotation=[folds.test.scenes, folds.dev.scenes, turns] if turns else None,
        )
        data = self._episodes(job, count, AS_THEY_COME)
        return data if name == "train" else self.as_used(data)  # `training` cuts it further

    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        """The training fold, with as many episodes of each depth as the settings allow."""
        fold, per_depth = self.fold("train", task.arm.seed), self.settings.episodes_per_depth
        job = self.planner.job(BALANCE, "balanced", episodes=fold.file, per_depth=per_depth)
        commonest = (1 - AS_THEY_COME.turns[1]) * fold.items
        data = self._episodes(job, len(BALANCED.turns) * (per_depth or commonest), BALANCED)
        return self.as_used(data.first(at_most))._replace(at_most=at_most)

    def demonstrations(self, task: Task) -> PreparedSplit:
        """The same for all stakes: the gold questions depend on neither cost nor noise."""
        return self._gold(GOLD_MOVES, "demonstrations", self.training(task))

    def preferences(self, task: Task) -> PreparedSplit:
        data = self.training(task, self.settings.later_episodes)
        return self._gold(GOLD_PAIRS, "preferences", data, at_most=data.at_most)

    def rl_environment(self, task: Task) -> tuple[ReferenceGame, PreparedSplit]:
        environment = ReferenceGame(stakes=self._stakes(task), view=self.settings.view)
        return environment, self.training(task, self.settings.later_episodes)

    def evaluate(self, task: Task, policy: PolicySpec) -> list[RunArguments]:
        on_dev = task.arm.method in self.settings.methods_on_dev and not task.arm.variant
        game = task.option(OtherGame).name
        return [
            task.arm.labels
            | {
                "transcripts": self._play(task, policy, fold).output("transcripts.jsonl"),
                "contest": (fold, game, self._stakes(task), self._turn(task.arm.seed)),
            }
            for fold in ["dev"] * on_dev + ["test"]
        ]

    def score(self, runs: list[RunArguments], left_out: dict[str, str]) -> Job:
        by_contest: dict[tuple, list[RunArguments]] = {}
        for run in runs:
            by_contest.setdefault(run.pop("contest"), []).append(run)
        contests = [self._contest(*contest) | {"runs": own} for contest, own in by_contest.items()]
        return self.planner.job(SCORE, "outcomes", contests=contests)

    def tested(self) -> dict[str, PreparedSplit]:
        return {DATASETS["test"]: self.fold("test")}

    def sizes(self) -> dict[str, float]:
        return {name: len(self._turns) * size for name, size in super().sizes().items()}

    def audits(self) -> list[Audit]:
        reader = ReferenceGame(stakes=RewardConfig(), view=self.settings.view)
        folds = [(self.fold("train", turn), self.fold("test", turn)) for turn in self._turns]
        return [Audit(reader, train.file, {DATASETS["test"]: test.file}) for train, test in folds]

    def trial(self) -> Trial:
        replies = self.settings.max_new_tokens * (self.settings.game.max_questions + 1)
        return Trial([INSTRUCTED], 2 * int(_prompt_tokens(self.settings.view, BALANCED)) + replies)

    @property
    def _turns(self) -> list[int]:
        return sorted(set(map(self._turn, self.planner.config.seeds)))

    def _turn(self, seed: int) -> int:
        return seed % (self.settings.cross_fitting or 1)

    def _stakes(self, task: Task) -> RewardConfig:
        return task.option(OtherGame).stakes or self.settings.game

    def _play(self, task: Task, policy: PolicySpec, fold: str) -> Job:
        settings, data, step = (
            self.settings,
            self.fold(fold, task.arm.seed),
            PLAY_WITH_CRITIC if policy.step is critics.PREDICT else PLAY,
        )
        plain = {"baseline": None, "max_new_tokens": settings.max_new_tokens}
        job = self.planner.job(
            step,
            f"{task.name}_{fold}",
            task.arm.labels | {"dataset": DATASETS[fold]},
            model=policy.model,
            episodes=data.file,
            rules=self._stakes(task).rules,
            view=settings.view,
            episodes_per_batch=settings.episodes_per_batch,
            **(plain if step is PLAY else {}) | policy.arguments,
        )
        data = data.as_played(policy.model)
        cap = policy.arguments.get("max_new_tokens", settings.max_new_tokens)
        first = data.batches(settings.episodes_per_batch, cap)
        turns = first.in_turns((policy.turns or data.turns)[: settings.game.max_questions + 1])
        return job.costs(model=Usage([calls for turn in turns for calls in policy.calls(turn)]))

    def _contest(self, fold: str, game: str, stakes: RewardConfig, turn: int) -> dict[str, Any]:
        """A fold under some stakes, with what can be achieved there."""
        episodes = self.fold(fold, turn).file
        depths = self.planner.job(DEPTHS, f"depths_{fold}", episodes=episodes)
        solved = self.planner.job(
            REFERENCES, f"references_{fold}", episodes=episodes, stakes=stakes
        )
        return {
            "dataset": DATASETS[fold],
            "game": game,
            "cross_fitted": bool(self.settings.cross_fitting),
            "stakes": stakes,
            "episodes": episodes,
            "depths": depths.output("depths.jsonl"),
            "references": solved.output("references.jsonl"),
        }

    def _gold(
        self, step: Step, name: str, data: PreparedSplit, **limit: int | None
    ) -> PreparedSplit:
        rules, view = self.settings.game.rules, self.settings.view
        job = self.planner.job(step, name, episodes=data.file, rules=rules, view=view, **limit)
        return data._replace(file=job.output("examples.jsonl"))

    def _episodes(self, job: Job, count: float, mix: Mix) -> PreparedSplit:
        file, tokens = job.output("episodes.jsonl"), _prompt_tokens(self.settings.view, mix)
        turns = mix.turns[: self.settings.game.max_questions + 1]
        # Here even a model that rambles asks, since anything that ends like a question is one.
        return PreparedSplit(
            file, count, tokens, MOVE, shared=INSTRUCTION_TOKENS, turns=turns, rambling_turns=FREELY
        )


def _prompt_tokens(view: PromptConfig, mix: Mix) -> float:
    """An utterance, those before it, each candidate's number, and the candidates' descriptions."""
    history = 6.4 if view.history is None else min(view.history, 6.4)
    described = mix.candidates
    if view.described is not None:  # many lists are shorter than the limit
        described *= view.described / (view.described + mix.candidates)
    return 27 + 20 * history + 3 * mix.candidates + (55 if view.positions else 27) * described
