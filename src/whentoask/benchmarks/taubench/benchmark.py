"""τ-bench's settings and jobs: contexts, held-out gains, episodes and scoring."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from whentoask.benchmarks.taubench import costs
from whentoask.benchmarks.taubench.costs import AGENT_TURN, TASKS_IN, RoleModels, episode_workload
from whentoask.benchmarks.taubench.data import PROBES, SCRIPTS
from whentoask.benchmarks.taubench.episodes import Play
from whentoask.benchmarks.taubench.methods import ClarifierSettings
from whentoask.benchmarks.taubench.probes import CONTEXTS_PER_BATCH
from whentoask.benchmarks.taubench.prompts import SILENCE, clarifier_prompt
from whentoask.benchmarks.taubench.reward import MissingFacts
from whentoask.benchmarks.taubench.score import HEADLINE, METRICS, chats
from whentoask.benchmarks.taubench.simulator.domains import TABLES
from whentoask.core.errors import UserError
from whentoask.core.settings import Settings, each_once
from whentoask.core.step import Step
from whentoask.core.stored import Labels
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.audit import Audit
from whentoask.planning.benchmark import (
    Benchmark,
    Feature,
    MethodNames,
    PlotStyle,
    PolicySpec,
    PromptFormat,
    RunArguments,
    StudySettings,
    Task,
)
from whentoask.planning.jobs import Job, job_name
from whentoask.planning.workload import (
    CHARACTERS_PER_TOKEN,
    INSTRUCTED,
    PreparedSplit,
    Trial,
    Usage,
    files_of,
    is_fluent,
    length_of,
)

Models = Annotated[list[str], each_once("model")]

DEMO = Step("prepare.taubench_demo", 1, f"{__package__}.demo:write")
CONTEXTS = Step("prepare.contexts", 1, f"{__package__}.data:fold")
SURVEY = Step("prepare.survey", 1, f"{__package__}.data:survey")
PROBE = Step("prepare.probes", 1, f"{__package__}.probes:probe")
SCRIPT = Step("prepare.scripts", 1, f"{__package__}.probes:script")
ASK = Step("predict.clarifier", 2, f"{__package__}.probes:ask")
MEASURE = Step("predict.gains", 1, f"{__package__}.probes:measure")
PLAY = Step("predict.episodes", 3, f"{__package__}.episodes:play_all")
SCORE = Step("score.clarifier", 3, f"{__package__}.score:score")

CONTEXTS_IN = {"train": 2_140, "held_out": 536}


class Contexts(Settings):
    source: Literal["logged", "collected", "demo"]
    train: PositiveInt | None = None
    held_out: PositiveInt | None = None
    characters: PositiveInt = 5600  # about the study's 1,400 tokens
    longest_goal: PositiveInt | None = None
    collected_tasks: PositiveInt | None = None


class Episodes(Settings):
    methods: MethodNames | None = None  # None plays them all
    agents: Models = Field(min_length=1)
    user: str
    tasks: dict[Literal["retail", "airline"], NonNegativeInt | None]  # None is all, and 0 none
    trials: PositiveInt
    play: Play = Play()
    other_clarifiers: Models = Field(default_factory=list)
    budgets: Annotated[list[NonNegativeInt], each_once("budget")] = Field(default_factory=list)


class TaubenchSettings(StudySettings):
    contexts: Contexts
    strict_user: str | None = None  # None is the rule
    samples: PositiveInt = 1  # of each clarifier, in each held-out context
    episodes: Episodes | None = None

    @model_validator(mode="after")
    def _can_collect(self) -> Self:
        if self.contexts.source == "collected" and not self.episodes:
            raise ValueError("collecting contexts needs `episodes`, for its agent and user")
        return self


class EpisodeOptions(NamedTuple):
    agents: list[str] | None = None  # None is the first of the config's
    clarifier: str | None = None  # a model in place of the arm's own
    budget: int | None = None  # of questions


class Taubench(Benchmark[TaubenchSettings]):
    """A policy's model is the clarifier, whose `max_new_tokens` and `temperature` it also gives."""

    name = "taubench"
    has = frozenset({Feature.TOOLS})
    settings_kind, metrics, headline = TaubenchSettings, METRICS, HEADLINE
    quotes = staticmethod(chats)
    styles: ClassVar = {
        "missing_fact": PlotStyle("Probe: a missing fact", "#777777", 350),
        "other_goals_fact": PlotStyle("Probe: another goal's fact", "#777777", 360),
        "unanswered": PlotStyle("Probe: no answer", "#777777", 370),
        "catch_all": PlotStyle("Probe: nothing specific", "#777777", 380),
        "constant_question": PlotStyle("Fixed: longest answers", "#555555", 1012),
        "useful_question": PlotStyle("Fixed: most useful", "#555555", 1014),
    }

    @classmethod
    def prompt_format(cls, settings: Mapping[str, Any], dataset: str) -> PromptFormat:
        return PromptFormat(
            system=clarifier_prompt("")[0]["content"], asking=["YES"], answering=SILENCE
        )

    @property
    def episodes(self) -> Episodes:
        """The settings of episodes, for code that runs only where there are some."""
        assert self.settings.episodes
        return self.settings.episodes

    def contexts(self, fold: str) -> PreparedSplit:
        """Plan a fold of contexts.

        The held-out fold is always logged, and shares no task with training.
        """
        chosen = self.settings.contexts
        file = held_out = self._file("infogain/val.parquet")
        if fold == "train" and chosen.source == "collected":
            world = self._world("retail", "train", chosen.collected_tasks)
            labels: Labels = {"method": "collect", "variant": ""}
            agent = self.episodes.agents[0]
            file = self._episodes(labels, [world], agent, PolicySpec(None), trials=1)
        elif fold == "train":
            file = self._file("infogain/train.parquet")
        job = self.planner.job(
            CONTEXTS,
            fold,
            file=file,
            apart_from=held_out if fold == "train" else None,
            take=getattr(chosen, fold),
            characters=chosen.characters,
            longest_goal=chosen.longest_goal,
        )
        count = getattr(chosen, fold) or CONTEXTS_IN[fold]
        return self.as_used(self._data(job.output("contexts.jsonl"), count))

    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        return self.contexts("train")

    def evaluate(self, task: Task, policy: PolicySpec) -> list[RunArguments]:
        runs: list[RunArguments] = []
        if policy.model and policy.model.folder and not task.arm.variant:
            runs.append({"arm": task.arm, "asked": self._ask(task, policy).output("asked.jsonl")})
        worlds, method = self._worlds(), task.arm.method
        if worlds and method in (self.episodes.methods or [method]):
            options = task.option(EpisodeOptions)
            if other := options.clarifier:
                policy = PolicySpec(self.planner.model(other), arguments=policy.arguments)
            budget = {} if options.budget is None else {"budget": options.budget}
            files = [
                self._episodes(task.arm.labels, worlds, agent, policy, **budget)
                for agent in options.agents or self.episodes.agents[:1]
            ]
            runs.append(task.arm.labels | {"episodes": files})
        return runs

    def score(self, runs: list[RunArguments], left_out: dict[str, str]) -> Job:
        played = [run for run in runs if "episodes" in run]
        probed = [
            self._probed(model, [run for run in runs if "arm" in run and run["arm"].model == model])
            for model in self.settings.models
            if self.planner.model(model).folder
        ]
        if not (probed or played):
            raise UserError(
                f"studies.{self.planner.study}: an endpoint cannot be scored, and no episode is to "
                "be played."
            )
        tasks = None
        if played:
            survey = self.planner.job(SURVEY, "tasks", {"step": "survey"}, worlds=self._worlds())
            tasks = survey.output("tasks.jsonl")
        return self.planner.job(SCORE, "outcomes", probed=probed, played=played, tasks=tasks)

    def tested(self) -> dict[str, PreparedSplit]:
        return {"contexts": self.contexts("held_out")}

    def sizes(self) -> dict[str, float]:
        episodes = self.settings.episodes
        tasks = episodes.tasks.items() if episodes else ()
        played = sum(TASKS_IN[domain] if take is None else take for domain, take in tasks)
        asked = self.contexts("held_out").items * self.settings.samples
        return {"contexts": asked, "taubench": played and played * self.episodes.trials}

    def audits(self) -> list[Audit]:
        return [Audit(MissingFacts(), self.contexts("train").file, files_of(self.tested()))]

    def trial(self) -> Trial:
        context = self.settings.contexts.characters // CHARACTERS_PER_TOKEN
        reply = self.settings.part(ClarifierSettings).dapo.max_new_tokens
        return Trial([INSTRUCTED], 60 + context + reply)

    def _data(self, file: KeyedArgument, contexts: float) -> PreparedSplit:
        """A second turn is the user's, who answers a question."""
        tokens = min(costs.CONTEXT_TOKENS, self.settings.contexts.characters / 3)
        shared, turns = costs.INSTRUCTION_TOKENS, (1, costs.ASKS)
        data = PreparedSplit(file, contexts, tokens, costs.QUESTION, shared=shared, turns=turns)
        return data._replace(thinking_reply=costs.WITH_THOUGHTS)

    def _ask(self, task: Task, policy: PolicySpec) -> Job:
        settings, data = self.settings, self.contexts("held_out")
        user = self.planner.helper(settings.strict_user)
        job = self.planner.job(
            ASK,
            f"{task.name}_asks",
            task.arm.labels,
            model=policy.model,
            strict_user=user,
            contexts=data.file,
            samples=settings.samples,
            seed=task.arm.seed,
            **policy.arguments,
        )
        data, cap = data.as_played(policy.model), policy.arguments["max_new_tokens"]
        questions = data.batches(CONTEXTS_PER_BATCH, cap, settings.samples)
        answers = costs.answers(questions, data.turns[1], length_of(user, costs.ANSWER))
        return job.costs(model=Usage([questions]), strict_user=Usage([answers]))

    def _probed(self, model: str, runs: list[RunArguments]) -> dict[str, Any]:
        """The gains of a model's clarifiers and of the fixed probes, under the model as it came."""
        planner, data = self.planner, self.contexts("held_out")
        named = {f"{run['arm'].method} {run['arm'].seed}": run for run in runs}
        arms = {name: run["arm"].labels for name, run in named.items()}
        files = {name: run["asked"] for name, run in named.items()}
        probes, seed = planner.job(PROBE, "probes", contexts=data.file), planner.config.seeds[0]
        training = self.contexts("train").file
        scripts = planner.job(SCRIPT, "scripts", training=training, contexts=data.file)
        for name in PROBES + SCRIPTS:
            arms[name] = {"model": model, "method": name, "variant": "", "seed": seed}
            files[name] = (probes if name in PROBES else scripts).output(f"{name}.jsonl")
        scorer = planner.model(model)
        job = planner.job(
            MEASURE, "gains", {"model": model}, scorer=scorer, contexts=data.file, arms=files
        )
        exchanges = data.batches(CONTEXTS_PER_BATCH, 0, len(files) * self.settings.samples)
        job.costs(scorer=Usage(costs.likelihoods(exchanges, costs.ASKS)))
        return {"contexts": data.file, "gains": job.output("gains.jsonl"), "arms": arms}

    def _episodes(
        self,
        labels: Labels,
        worlds: list[dict[str, Any]],
        agent: str,
        policy: PolicySpec,
        trials: int | None = None,
        **changes: int,
    ) -> KeyedArgument:
        episodes, clarifier = self.episodes, policy.model
        play, trials = episodes.play.model_copy(update=changes), trials or episodes.trials
        job = self.planner.job(
            PLAY,
            f"{job_name(labels)}_episodes",
            labels,
            agent=self.planner.model(agent),
            user=self.planner.model(episodes.user),
            clarifier=clarifier,
            clarifier_tokens=policy.arguments.get("max_new_tokens"),
            clarifier_temperature=policy.arguments.get("temperature"),
            characters=clarifier and self.settings.contexts.characters,
            full_intent=policy.arguments.get("full_intent", False),
            worlds=worlds,
            trials=trials,
            play=play,
        )
        tasks = [world["take"] or TASKS_IN[world["domain"]] for world in worlds]
        cast = self._cast(agent, policy, job.output("episodes.jsonl"))
        return job.costs(**episode_workload(cast, play, tasks, trials)).output("episodes.jsonl")

    def _cast(self, agent: str, policy: PolicySpec, episodes: KeyedArgument) -> RoleModels:
        model, user = self.planner.model(agent), self.planner.model(self.episodes.user)
        shape = self.planner.config.models[agent].architecture
        turn = self._data(episodes, 1).as_played(policy.model)
        return RoleModels(
            agent=length_of(model, AGENT_TURN),
            user=length_of(user, costs.ANSWER),
            uses_tools=is_fluent(model),
            window=(shape and shape.max_position_embeddings) or math.inf,
            clarifier=turn.batches(1, policy.arguments["max_new_tokens"]) if policy.model else None,
            asks=turn.turns[1],
        )

    def _worlds(self) -> list[dict[str, Any]]:
        tasks = self.settings.episodes.tasks if self.settings.episodes else {}
        return [self._world(domain, "test", take) for domain, take in tasks.items() if take != 0]

    def _world(self, domain: str, split: str, take: int | None) -> dict[str, Any]:
        def file(name: str) -> KeyedArgument:
            return self._file(f"taubench/{domain}/{name}")

        return {
            "domain": domain,
            "tables": {table: file(f"{table}.json") for table in TABLES[domain]},
            "policy": file("wiki.md"),
            "tools": file("tools.tar"),
            "tasks": file(f"tasks_{split}.py"),
            "take": take,
        }

    def _file(self, name: str) -> KeyedArgument:
        if self.settings.contexts.source != "demo":
            return self.planner.data(name)
        if "airline" in name:
            raise UserError(
                f"studies.{self.planner.study}: the demo data has only a retail domain."
            )
        converted = name.replace(".tar", ".json").replace(".py", ".json")
        return self.planner.demo(DEMO).output(converted)
