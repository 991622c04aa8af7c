"""τ-bench's settings and jobs: contexts, held-out gains, episodes and scoring."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from whentoask.benchmarks.taubench import costs
from whentoask.benchmarks.taubench.data import PROBES, SCRIPTS, TaskCounts
from whentoask.benchmarks.taubench.episodes import EpisodeRules
from whentoask.benchmarks.taubench.methods import ClarifierSettings
from whentoask.benchmarks.taubench.reward import CLARIFIER, SILENCE, MissingFacts
from whentoask.benchmarks.taubench.score import (
    HEADLINE,
    METRICS,
    InfogainOutcome,
    chats,
    name_in_gains,
)
from whentoask.benchmarks.taubench.simulator.domains import TABLES
from whentoask.core.errors import UserError
from whentoask.core.plugin_files import resolve
from whentoask.core.settings import Settings, each_once
from whentoask.core.step import Step
from whentoask.core.stored import Arm, Labels
from whentoask.planning.alone import Alone
from whentoask.planning.arguments import KeyedArgument, ModelArgument
from whentoask.planning.audit import Audit
from whentoask.planning.benchmark import (
    Benchmark,
    DevelopmentFold,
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
    files_of,
)

Models = Annotated[list[str], each_once("model")]

DEMO = Step("prepare.taubench_demo", 1, f"{__package__}.data:write_demo")
CONTEXTS = Step("prepare.contexts", 1, f"{__package__}.data:fold")
SURVEY = Step("prepare.survey", 1, f"{__package__}.data:survey")
PROBE = Step("prepare.probes", 1, f"{__package__}.probes:probe")
SCRIPT = Step("prepare.scripts", 1, f"{__package__}.probes:script")
ASK = Step(
    "predict.clarifier",
    2,
    f"{__package__}.probes:ask",
    f"{__package__}.recording:RecordedQuestions",
)
MEASURE = Step(
    "predict.gains", 1, f"{__package__}.probes:measure", f"{__package__}.recording:RecordedGains"
)
UNMEASURED = Step("prepare.no_gains", 1, f"{__package__}.probes:leave_unmeasured")
EPISODES = Step(
    "predict.episodes",
    3,
    f"{__package__}.episodes:run_episodes",
    f"{__package__}.recording:RecordedEpisodes",
)
SCORE = Step("score.clarifier", 4, f"{__package__}.score:score")


class ContextSettings(Settings):
    source: Literal["logged", "collected", "demo"]
    train: PositiveInt | None = None
    dev: PositiveInt | None = None  # each of another task of the training file. None is no fold.
    held_out: PositiveInt | None = None
    characters: PositiveInt = 5600  # about the study's 1,400 tokens
    longest_goal: PositiveInt | None = None
    collected_tasks: PositiveInt | None = None


class EpisodeSettings(Settings):
    methods: MethodNames | None = None  # None plays them all
    agents: Models = Field(min_length=1)
    user: str
    tasks: dict[Literal["retail", "airline"], NonNegativeInt | None]  # None is all, and 0 none
    trials: PositiveInt
    play: EpisodeRules = EpisodeRules()
    other_clarifiers: Models = Field(default_factory=list)
    budgets: Annotated[list[NonNegativeInt], each_once("budget")] = Field(default_factory=list)


class TaubenchSettings(StudySettings):
    contexts: ContextSettings
    strict_user: str | None = None  # None is the rule
    samples: PositiveInt = 1  # of each clarifier, in each held-out context
    episodes: EpisodeSettings | None = None

    @model_validator(mode="after")
    def _can_collect(self) -> Self:
        if self.contexts.source == "collected" and not self.episodes:
            raise ValueError("collecting contexts needs `episodes`, for its agent and user")
        return self


class EpisodeOptions(NamedTuple):
    agents: list[str] | None = None  # None is the first of the config's
    clarifier: str | None = None  # a model in place of the arm's own
    budget: int | None = None  # of questions


class PlannedRun(NamedTuple):
    """The files that an arm's evaluation will write."""

    arm: Arm
    gains: RunArguments | None  # of its questions in the held-out contexts
    episodes: list[KeyedArgument]  # one file for each agent


class Taubench(Benchmark[TaubenchSettings, PlannedRun]):
    """A policy's model is the clarifier, which samples in every evaluation as it does in DAPO."""

    name = "taubench"
    has = frozenset({Feature.TOOLS})
    settings_kind, metrics, headline = TaubenchSettings, METRICS, HEADLINE
    main_metrics = ("success", "scripted_success")
    outcome_kind, quotes = InfogainOutcome, staticmethod(chats)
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
        return PromptFormat(system=CLARIFIER, asking=["YES"], answering=SILENCE)

    @property
    def episodes(self) -> EpisodeSettings:
        """The settings of episodes, for code that runs only where there are some."""
        assert self.settings.episodes
        return self.settings.episodes

    def contexts(self, fold: str) -> PreparedSplit:
        """Plan a fold of contexts. The held-out one is logged, and shares no task with training."""
        chosen = self.settings.contexts
        file = held_out = self._file("infogain/val.parquet")
        is_test = fold == "held_out"
        if not is_test and chosen.source == "collected":
            labels: Labels = {"method": "collect", "variant": ""}
            file = self._episodes(labels, self.episodes.agents[0], PolicySpec(None), "train")
        elif not is_test:
            file = self._file("infogain/train.parquet")
        job = self.planner.job(
            CONTEXTS,
            fold,
            file=file,
            apart_from=None if is_test else held_out,
            take=getattr(chosen, fold),
            characters=chosen.characters,
            longest_goal=chosen.longest_goal,
            for_development=None if is_test else chosen.dev,
            is_development=fold == "dev",
        )
        count = getattr(chosen, fold) or costs.contexts_in(fold, chosen.dev)
        data = costs.sized(job.output("contexts.jsonl"), count, chosen.characters)
        return self.as_used(self.as_tested(data) if is_test else data)

    def training(self, task: Task, at_most: int | None = None) -> PreparedSplit:
        return self.contexts("train")

    def development(self) -> DevelopmentFold | None:
        if not self.settings.contexts.dev:
            return None
        data, cap = self.contexts("dev"), self.settings.part(ClarifierSettings).dapo.max_new_tokens
        return DevelopmentFold(None, data._replace(turns=(1,)), cap)

    def evaluate(self, task: Task, policy: PolicySpec) -> list[PlannedRun]:
        arm, options, gains, episodes = task.arm, task.option(EpisodeOptions), None, []
        if policy.model and self._meets_contexts(policy.model) and not arm.variant:
            gains = self._gains(arm.labels, [(arm, self._questions(task, policy.model))])
        if self._domains("test") and arm.method in (self.episodes.methods or [arm.method]):
            if options.clarifier:
                policy = PolicySpec(self.planner.model(options.clarifier))
            for agent in options.agents or self.episodes.agents[:1]:
                episodes.append(self._episodes(arm.labels, agent, policy, "test", options.budget))
        return [PlannedRun(arm, gains, episodes)] if gains or episodes else []

    def score(self, runs: list[PlannedRun], left_out: dict[str, str]) -> Job:
        planner, models = self.planner, self.settings.models
        played = [run.arm.labels | {"episodes": run.episodes} for run in runs if run.episodes]
        asking = (model for model in models if self._meets_contexts(planner.model(model)))
        probed = [run.gains for run in runs if run.gains]
        probed += filter(planner.takes, map(self._gains_without_a_clarifier, asking))
        if not (probed or played):
            raise UserError(
                f"studies.{planner.study}: an endpoint cannot be scored, and no episode is to "
                "be played."
            )
        tasks = self._survey() if played else None
        return planner.job(SCORE, "outcomes", probed=probed, played=played, tasks=tasks)

    def tested(self) -> dict[str, PreparedSplit]:
        return {"contexts": self.contexts("held_out")}

    def dataset_named(self, name: str) -> str | None:
        return name if name in (self.name, "contexts") else None

    def for_testing(self, alone: Alone) -> Self:
        """In whole episodes the model is agent, user and clarifier, in both domains."""
        narrowed, episodes = super().for_testing(alone), None
        if alone.dataset == self.name:
            function = self.planner.model(alone.model).entry.python
            if function and not hasattr(resolve(function), "as_model"):
                raise UserError(
                    "In taubench the model is the agent too, and a Python function cannot call "
                    "tools. The benchmark `contexts` tests it as the clarifier alone."
                )
            episodes = EpisodeSettings(agents=[alone.model], user=alone.model, tasks={}, trials=1)
        contexts = self.settings.contexts
        if contexts.source == "collected":  # by another model, and only to train on
            contexts = contexts.model_copy(update={"source": "logged"})
        changes = {"models": [alone.model], "episodes": episodes, "contexts": contexts}
        narrowed.settings = self.settings.model_copy(update=changes)
        return narrowed

    def usual_methods(self) -> list[str]:
        return ["untrained", "no_clarifier"] if self.settings.episodes else ["untrained"]

    def test_records(self, dataset: str) -> PreparedSplit:
        contexts = self.contexts("held_out")
        return contexts._replace(file=self._survey()) if dataset == self.name else contexts

    def sizes(self) -> dict[str, float]:
        tasks = sum(take or costs.TASKS_IN[name] for name, take in self._tasks("test").items())
        asked = self.contexts("held_out").items * self.settings.samples
        return {"contexts": asked, "taubench": tasks and tasks * self.episodes.trials}

    def audits(self) -> list[Audit]:
        return [Audit(MissingFacts(), self.contexts("train").file, files_of(self.tested()), None)]

    def trial(self) -> Trial:
        context = self.settings.contexts.characters // CHARACTERS_PER_TOKEN
        reply = self.settings.part(ClarifierSettings).dapo.max_new_tokens
        return Trial([INSTRUCTED], costs.INSTRUCTION_TOKENS + context + reply)

    def _meets_contexts(self, model: ModelArgument) -> bool:
        """In a study, only a model whose gains can be measured does."""
        return self.alone.dataset == "contexts" if self.alone else bool(model.folder)

    def _survey(self) -> KeyedArgument:
        domains = self._domains("test", whole=bool(self.alone))
        job = self.planner.job(SURVEY, "tasks", {"step": "survey"}, domains=domains)
        return job.output("tasks.jsonl")

    def _questions(self, task: Task, clarifier: ModelArgument) -> KeyedArgument:
        """Plan a clarifier's turns in the held-out contexts."""
        dapo, samples = self.settings.part(ClarifierSettings).dapo, self.settings.samples
        contexts = self.contexts("held_out")
        job = self.planner.job(
            ASK,
            f"{task.name}_asks",
            task.arm.labels,
            model=clarifier,
            strict_user=self.planner.helper(self.settings.strict_user),
            contexts=contexts.file,
            samples=samples,
            seed=task.arm.seed,
            temperature=dapo.temperature,
            max_new_tokens=dapo.max_new_tokens,
        )
        job.costs(**costs.of_questions(job, contexts, dapo.max_new_tokens, samples))
        return job.output("asked.jsonl")

    def _gains_without_a_clarifier(self, model: str) -> RunArguments:
        """Plan those of the probes and the scripts. Silence is scored with them."""
        planner, contexts = self.planner, self.contexts("held_out").file
        probes = planner.job(PROBE, "probes", contexts=contexts)
        scripts = planner.job(
            SCRIPT, "scripts", training=self.contexts("train").file, contexts=contexts
        )
        asked = [
            (
                Arm(model=model, method=name, variant="", seed=0),
                (probes if name in PROBES else scripts).output(f"{name}.jsonl"),
            )
            for name in (SCRIPTS if self.alone else PROBES + SCRIPTS)
        ]
        return self._gains({"model": model}, asked) | {"silences": self.settings.samples}

    def _gains(self, labels: Labels, asked: list[tuple[Arm, KeyedArgument]]) -> RunArguments:
        """Plan the gains of these arms' turns, under their model as it came."""
        planner, contexts = self.planner, self.contexts("held_out")
        files = {name_in_gains(arm): file for arm, file in asked}
        scorer = planner.model(str(labels["model"]))
        step, scoring = (UNMEASURED, {}) if self.alone else (MEASURE, {"scorer": scorer})
        job = planner.job(step, "gains", labels, **scoring, contexts=contexts.file, arms=files)
        if scoring:
            job.costs(scorer=costs.of_gains(contexts, len(files) * self.settings.samples))
        arms = {name_in_gains(arm): arm.labels for arm, _ in asked}
        return {"contexts": contexts.file, "gains": job.output("gains.jsonl"), "arms": arms}

    def _episodes(
        self, labels: Labels, agent: str, policy: PolicySpec, split: str, budget: int | None = None
    ) -> KeyedArgument:
        """Plan an agent's episodes. It plays the training tasks once, to collect contexts."""
        rules, trials = self.episodes.play, self.episodes.trials if split == "test" else 1
        if budget is not None:
            rules = rules.model_copy(update={"budget": budget})
        clarifier, dapo = policy.model, self.settings.part(ClarifierSettings).dapo
        characters, cap = self.settings.contexts.characters, dapo.max_new_tokens
        job = self.planner.job(
            EPISODES,
            f"{job_name(labels)}_episodes",
            labels,
            agent=self.planner.model(agent),
            user=self.planner.model(self.episodes.user),
            clarifier=clarifier,
            clarifier_tokens=clarifier and cap,
            clarifier_temperature=clarifier and dapo.temperature,
            characters=clarifier and characters,
            **{"full_intent": False} | policy.arguments,
            domains=self._domains(split),
            trials=trials,
            play=rules,
        )
        job.costs(**costs.of_episodes(job, rules, self._tasks(split), trials, characters, cap))
        return job.output("episodes.jsonl")

    def _tasks(self, split: str) -> TaskCounts:
        if split == "train":
            return {"retail": self.settings.contexts.collected_tasks}
        if self.alone and self.settings.episodes:
            return {domain: len(places) for domain, places in self._places(self.alone).items()}
        tasks = self.settings.episodes.tasks if self.settings.episodes else {}
        return {domain: take for domain, take in tasks.items() if take != 0}

    def _places(self, alone: Alone) -> dict[str, range]:
        """Which of each domain's tasks a model meets alone. Retail's come first."""
        places, before = {}, 0
        for domain in ["retail"] if self.settings.contexts.source == "demo" else costs.TASKS_IN:
            stop = None if alone.stop is None else max(alone.stop - before, 0)
            places[domain] = range(costs.TASKS_IN[domain])[max(alone.start - before, 0) : stop]
            before += costs.TASKS_IN[domain]
        return {domain: chosen for domain, chosen in places.items() if chosen}

    def _domains(self, split: str, whole: bool = False) -> list[dict[str, object]]:
        """Return the argument that a step gets as a list of `DomainFiles`."""
        cuts: dict[str, dict] = {name: {"take": take} for name, take in self._tasks(split).items()}
        if cuts and self.alone:
            places = self._places(self.alone._replace(start=0, stop=None) if whole else self.alone)
            cuts = {name: {"take": len(at), "skip": at.start} for name, at in places.items()}
        return [
            {
                "domain": name,
                "tables": {t: self._file(f"taubench/{name}/{t}.json") for t in TABLES[name]},
                "policy": self._file(f"taubench/{name}/wiki.md"),
                "tools": self._file(f"taubench/{name}/tools.tar"),
                "tasks": self._file(f"taubench/{name}/tasks_{split}.py"),
                **cut,
            }
            for name, cut in cuts.items()
        ]

    def _file(self, name: str) -> KeyedArgument:
        if self.settings.contexts.source != "demo":
            return self.planner.data(name)
        if "airline" in name:
            raise UserError(
                f"studies.{self.planner.study}: the demo data has only a retail domain."
            )
        converted = name.replace(".tar", ".json").replace(".py", ".json")
        return self.planner.demo(DEMO).output(converted)
