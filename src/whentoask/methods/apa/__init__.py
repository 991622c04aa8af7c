"""Alignment with perceived ambiguity (Kim et al.), and the baselines that only select otherwise.

This module plans their jobs. stages.py has the first three stages, and selection.py the fourth.
"""

from functools import partial
from typing import Any, NamedTuple

from pydantic import PositiveInt

from whentoask.core.step import Step
from whentoask.environments.qa.benchmark import QABenchmark
from whentoask.methods.apa.stages import Assessor
from whentoask.methods.finetuning import DpoSettings, check_follows_sft, train_dpo, train_sft
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.benchmark import Feature, Method, PlotStyle, PolicySpec, Task
from whentoask.planning.jobs import Job
from whentoask.planning.workload import Length, PreparedSplit, Usage

PERCEIVE = Step(
    "predict.perceive", 1, f"{__name__}.stages:perceive", f"{__name__}.stages:RecordedPerceptions"
)
LABEL = Step("predict.label", 1, f"{__name__}.stages:label", f"{__name__}.stages:RecordedRequests")
DEMONSTRATIONS = Step("prepare.apa_demonstrations", 1, f"{__name__}.selection:demonstrations")
PREFERENCES = Step("prepare.apa_preferences", 1, f"{__name__}.selection:preferences")

# For estimates. A model that knows more answers has more of the training questions selected: these
# shares are those of the paper's Llama 2 7B, and of SmolLM2-135M in the reference run.
SELECTED, SELECTED_IF_SMALL, SMALL_PARAMETERS = 0.3, 0.1, 0.2e9
REWRITE = Length(8, 16)  # and a request is as long
QUESTION_TOKENS, EXAMPLE_TOKENS = 16, 90  # in the prompts of both


class ApaSettings(DpoSettings):
    threshold: float = 0.1  # on the information gain, in nats
    max_rewrite_tokens: PositiveInt = 32
    full_set_epochs: PositiveInt | None = None


class ApaOptions(NamedTuple):
    """What an ablation changes."""

    threshold: float | None = None
    selection: str | None = None  # a rule of selection.py
    generated: bool = False  # whether the model words the requests


class _Stages:
    """The jobs from the training questions to the examples of one arm."""

    def __init__(self, task: Task) -> None:
        assert isinstance(task.benchmark, QABenchmark)
        self.task, self.benchmark, self.data = task, task.benchmark, task.benchmark.training(task)
        self.settings = task.settings.part(ApaSettings)
        threshold = task.option(ApaOptions).threshold
        self.threshold = self.settings.threshold if threshold is None else threshold
        policy = PolicySpec(task.model(), behaviour=Assessor(), turns=(1,))
        sets = {"transcripts": self.data}
        assess = self.benchmark.predict("assess", self._labels("assess"), policy, sets)
        self.assessed = assess.output("transcripts.jsonl")
        size = task.planner.config.models[task.arm.model].parameters
        self.selected = SELECTED_IF_SMALL if size and size < SMALL_PARAMETERS else SELECTED

    def demonstrations(self, rule: str, generated: bool) -> PreparedSplit:
        if rule == "full_set":
            unused = dict.fromkeys(["perceived", "threshold", "requests"])
            return self._examples(DEMONSTRATIONS, 1, rule=rule, **unused)
        requests = self._requests(gold=rule != "apa") if generated else None
        return self._examples(
            DEMONSTRATIONS, self.selected, rule=rule, requests=requests, **self._gains()
        )

    def preferences(self) -> PreparedSplit:
        return self._examples(
            PREFERENCES, self.selected, requests=self._requests(), **self._gains()
        )

    def _gains(self) -> dict[str, Any]:
        perceived = self._rewrite(PERCEIVE, 1 - self.selected / 2).output("perceptions.jsonl")
        return {"perceived": perceived, "threshold": self.threshold}

    def _requests(self, gold: bool = False) -> KeyedArgument:
        chosen = self._gains() | {"gold": gold}
        share = 0.5 if gold else self.selected / 2
        return self._rewrite(LABEL, share, **chosen).output("requests.jsonl")

    def _rewrite(self, step: Step, share: float, **arguments: Any) -> Job:
        name, batch = step.name.partition(".")[2], self.benchmark.batch * self.data.items_per_group
        job = self.task.planner.job(
            step,
            name,
            self._labels(name),
            environment=self.benchmark.environment,
            model=self.task.model(),
            assessed=self.assessed,
            max_new_tokens=self.settings.max_rewrite_tokens,
            questions_per_batch=int(batch),
            **arguments,
        )
        questions = PreparedSplit(
            self.assessed, share * self.data.items, QUESTION_TOKENS, REWRITE, shared=EXAMPLE_TOKENS
        )
        rewrites = questions.batches(batch, self.settings.max_rewrite_tokens)
        entropies = rewrites.scoring(QUESTION_TOKENS + REWRITE.mean)
        return job.costs(model=Usage([rewrites, entropies] if step is PERCEIVE else [rewrites]))

    def _examples(self, step: Step, share: float, **arguments: Any) -> PreparedSplit:
        task, data, teacher = self.task, self.data, self.benchmark.teacher
        if arguments.get("rule") != "full_set":  # any other selects as many of each kind
            teacher = teacher.model_copy(update={"ask_weight": 1})
        job = task.planner.job(
            step,
            f"{task.name}_{step.name.rpartition('_')[2]}",
            task.arm.labels | self.benchmark.labels,
            environment=teacher,
            assessed=self.assessed,
            seed=task.arm.seed,
            **arguments,
        )
        examples = job.output("examples.jsonl")
        return data._replace(file=examples, items=share * data.items, turns=(1,))

    def _labels(self, step: str) -> dict[str, Any]:
        return {"model": self.task.arm.model, "step": step} | self.benchmark.labels


def _tuned(task: Task, rule: str, generated: bool = False) -> Job:
    apa = task.settings.part(ApaSettings)
    settings = apa.sft
    if rule == "full_set" and apa.full_set_epochs:
        settings = settings.model_copy(update={"epochs": apa.full_set_epochs})
    examples = _Stages(task).demonstrations(task.option(ApaOptions).selection or rule, generated)
    return train_sft(task, examples, settings)


def _with_sft(rule: str, generated: bool, task: Task) -> PolicySpec:
    return task.tuned_policy([_tuned(task, rule, generated or task.option(ApaOptions).generated)])


def _with_dpo(task: Task) -> PolicySpec:
    start = _tuned(task.but(method="apa_gen"), "apa", generated=True)
    return train_dpo(task, start, _Stages(task).preferences())


_method = partial(Method, starts_from="direct", trains=True, settings_kind=ApaSettings)
_OWN_LABELS = [Feature.QUESTIONS, Feature.CLEAR_QUESTIONS]
_GOLD_LABELS = [*_OWN_LABELS, Feature.DEMONSTRATIONS]
METHODS = [
    _method(name, look, needs, partial(_with_sft, rule, name == "apa_gen"))
    for name, look, needs, rule in [
        ("subset_rand", PlotStyle("Subset-Rand", "#88CCEE", 170), _GOLD_LABELS, "subset_rand"),
        ("subset_ent", PlotStyle("Subset-Ent", "#44AA99", 180), _GOLD_LABELS, "subset_ent"),
        ("full_set", PlotStyle("Full-set", "#332288", 190), _GOLD_LABELS, "full_set"),
        ("honesty_tuned", PlotStyle("Honesty-tuned", "#999933", 200), _OWN_LABELS, "honesty_tuned"),
        ("apa_fixed", PlotStyle("APA-Fixed", "#CC6677", 210), _OWN_LABELS, "apa"),
        ("apa_gen", PlotStyle("APA-Gen", "#882255", 220), _OWN_LABELS, "apa"),
    ]
] + [
    _method(
        "apa_dpo",
        PlotStyle("APA + DPO", "#AA4499", 230),
        _OWN_LABELS,
        _with_dpo,
        starts_from="apa_gen",
        check=partial(check_follows_sft, "dpo"),
    )
]
