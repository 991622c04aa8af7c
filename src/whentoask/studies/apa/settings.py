"""The study's section of a scale's file. docs/apa.md explains each key."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, StringConstraints, model_validator

from whentoask.core.errors import unknown
from whentoask.core.schema import Settings, each_once
from whentoask.training.settings import PreferenceTraining, Training

PROMPTED = ("direct", "ambig_aware", "sample_rep", "self_ask")
TRAINED = ("full_set", "subset_rand", "subset_ent", "honesty_tuned", "apa_fixed", "apa_gen")
SELECTIONS = ("random_gain", "lowest_gain", "highest_gain")
SWEPT = ("apa_gen", "subset_rand", "subset_ent")
SOURCES = ("webquestions", "triviaqa", "freebaseqa")  # of clear questions, to be rewritten

Methods = Annotated[list[str], each_once("method", (*PROMPTED, *TRAINED, "apa_dpo"))]
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$")]


class QuestionSet(Settings):
    file: str | None = None  # a name in data.yaml, or "demo"
    path: Path | None = None  # or a file of the user's
    layout: Literal["ambigqa", "situatedqa", "authors", "webquestions", "triviaqa", "freebaseqa"]
    questions: PositiveInt | None = None

    @model_validator(mode="after")
    def _has_a_file(self) -> Self:
        if not (self.file or self.path):
            raise ValueError("give `file` or `path`")
        return self


class Ablations(Settings):
    models: list[str] | None = None  # None is all
    tests: list[str] = Field(min_length=1)
    selections: Annotated[list[str], each_once("selection", SELECTIONS)]
    thresholds: Annotated[list[float], each_once("threshold")]


class ApaSettings(Settings):
    models: Annotated[list[str], each_once("model")] = Field(min_length=1)
    methods: Methods = Field(min_length=1)
    methods_on_dev: Methods
    train: QuestionSet
    held_out: PositiveInt  # questions of the training file, set aside for choosing settings
    tests: dict[Name, QuestionSet | None]  # None leaves one out
    rewriter: str | None = None
    sample_rep_questions: PositiveInt | None = None
    max_new_tokens: PositiveInt
    max_rewrite_tokens: PositiveInt
    questions_per_batch: PositiveInt

    threshold: float = 0.1
    sft: Training
    full_set_epochs: PositiveInt | None = None
    dpo: PreferenceTraining
    ablations: Ablations | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        tests = {name: one for name, one in self.tests.items() if one}
        if not tests or "held_out" in tests:
            raise ValueError("`tests` needs at least one set, and none called `held_out`")
        if self.train.layout in SOURCES:
            raise ValueError(f"a {self.train.layout} file has no ambiguous question to train on")
        if not self.rewriter and any(one.layout in SOURCES for one in tests.values()):
            raise ValueError("a test set that is to be rebuilt needs a `rewriter`")
        for name in self.ablations.tests if self.ablations else ():
            if name not in self.tests:
                raise ValueError(f"`ablations.tests` names {name}, which is not among `tests`")
        if self.ablations and not tests.keys() & set(self.ablations.tests):
            raise ValueError("`ablations.tests` names only sets that are left out")
        for name in (self.ablations.models or ()) if self.ablations else ():
            if name not in self.models:
                raise ValueError(
                    f"`ablations.models` names an {unknown('model', name, self.models)}"
                )
        if "apa_dpo" in self.methods:
            self.dpo.check_follows(self.sft, "dpo")
        return self
