"""A split's items for another program, and its predictions as outcomes by our own scorers."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from whentoask.benchmarks.items.benchmark import ItemBenchmark
from whentoask.core.errors import UserError
from whentoask.core.outcomes import as_frame, read_outcomes
from whentoask.core.stored import Arm
from whentoask.data.predictions import BySeed, Prediction, Source, read_predictions, with_answers
from whentoask.environments import trivial
from whentoask.environments.qa.benchmark import QABenchmark
from whentoask.environments.qa.environment import QAEnvironment, Row
from whentoask.environments.qa.quality import QuestionQuality
from whentoask.models.interface import Chat
from whentoask.planning import audit
from whentoask.report.statistics.pairing import fingerprints_of
from whentoask.standalone.named import NamedBenchmark

NO_MODEL = "no model"
# The columns that need no final answer: first those that need no words at all.
OF_THE_DECISION = ["study", "dataset", "model", "method", "variant", "seed", "item", "group"]
OF_THE_DECISION += ["slice", "slices", "should_ask", "asked", "questions", "ask_score"]
OF_THE_FORM = ["valid", "unreadable", "capped"]
OF_THE_WORDS = [*QuestionQuality.model_fields, "reciprocal_rank", "confidence", *OF_THE_FORM]
LABELS = Row._fields[Row._fields.index("ambiguous") :]


class ScoredSplit:
    """One split of a benchmark whose items can be handed to another program."""

    def __init__(self, named: NamedBenchmark, name: str) -> None:
        if not isinstance(benchmark := named.benchmark, QABenchmark):
            raise UserError(
                f"{benchmark.name} is interactive, so no file can hold a policy's turns. Give the "
                "policy as a model to `whentoask eval`: see docs/your-method.md."
            )
        self.named, self.benchmark, self.name = named, benchmark, name
        self.environment: QAEnvironment = benchmark.environment
        self.dataset, self.file = named.dataset_of(name), named.made(named.split(name).file)

    @cached_property
    def starts(self) -> dict[str, Any]:
        """Read only when wanted, since `eval` takes just the trivial policies from here."""
        return self.named.starts(self.name)

    def items(self) -> list[dict[str, Any]]:
        """Each item's prompt and its columns. A label that no item has is left out."""
        rows = self._rows.values()
        labels = [name for name in LABELS if any(getattr(row, name) for row in rows)]
        hidden = set(LABELS) - ({"ambiguous", *labels} if self.name != "test" else set())
        return [
            {"id": row.id, "messages": self.environment.observe(self.starts[row.id])}
            | {name: value for name, value in row._asdict().items() if name not in hidden}
            | {"split": self.name}
            for row in rows
        ]

    def second_items(self, after: Source) -> list[dict[str, Any]]:
        """The prompts that follow these first turns."""
        by_seed = self.read(after, partial=True)
        return [
            {"id": name, "messages": chat} | ({"seed": seed} if len(by_seed) > 1 else {})
            for seed, given in by_seed.items()
            for name, chat in self.second_prompts(given).items()
        ]

    def read(self, source: Source, partial: bool, answers: Source | None = None) -> BySeed:
        """Read predictions, and any second turns that come apart from them."""
        by_seed = read_predictions(source, self.starts, partial)
        for one in (one for given in by_seed.values() for one in given.values()):
            # A row that began as one of `items` still has the user's request under this name.
            if one.question and one.question.split() == self._rows[one.id].question.split():
                one.question = None
        if answers is None:
            return by_seed
        due = {seed: self.second_prompts(given) for seed, given in by_seed.items()}
        return with_answers(by_seed, answers, due, partial)

    def fingerprints(self) -> pd.DataFrame:
        is_a_list = isinstance(self.benchmark, ItemBenchmark)
        return fingerprints_of([(self.dataset, self.file)] if is_a_list else [])

    def second_prompts(self, given: Mapping[str, Prediction]) -> dict[str, Chat]:
        """The prompts that follow these first turns, where the user has a reply."""
        chats = {
            one.id: self.environment.follow_up(start, one) for start, one in self._in_order(given)
        }
        return {name: chat for name, chat in chats.items() if chat}

    def outcomes(self, by_seed: BySeed, model: str, method: str) -> tuple[pd.DataFrame, str]:
        """Return the outcomes, and a sentence on what could not be scored, if anything."""
        due = {seed: self.second_prompts(given) for seed, given in by_seed.items()}
        outcomes, lack = [], _lack(by_seed, due)
        is_mute = []  # whether a row gives only its decision not to ask
        for seed, given in by_seed.items():
            arm = Arm(model=model, method=method, variant="", seed=seed)
            for start, one in self._in_order(given):
                is_mute.append(one.output is None and not (one.asked or one.answer))
                # To leave out an answer after a question is to get it wrong, not to skip the item.
                if not lack and one.id in due[seed] and not one.answer:
                    one = one.model_copy(update={"answer": ""})
                outcomes.append(self.benchmark.outcome_of_prediction(arm, self.dataset, start, one))
        rows = as_frame(outcomes).assign(study=self.named.study)
        if lack:
            rows = rows.assign(
                **{name: rows[name].mask(is_mute) for name in OF_THE_FORM if name in rows}
            )
            every = (one for given in by_seed.values() for one in given.values())
            has_words = any(one.output or one.question for one in every)
            rows = _blanked(rows, OF_THE_DECISION + OF_THE_WORDS * has_words)
        return rows, lack

    def trivial_policies(self, rows: pd.DataFrame, known: set[str]) -> Iterator[pd.DataFrame]:
        """Yield the outcomes of each trivial policy that is not `known`, on these rows' items."""
        items = _blanked(rows.drop_duplicates("item"), OF_THE_DECISION)
        training = None if "random_ask" in known else self.benchmark.for_ask_rate()
        rate = trivial.ask_rate(self.environment, self.named.made(training) if training else None)
        labelled = zip(items["item"], items["should_ask"], strict=True)
        decisions = pd.DataFrame([trivial.decisions(*item, rate) for item in labelled], items.index)
        if "shortcut" not in known and (shortcut := self._shortcut()) is not None:
            decisions.insert(len(decisions.columns) - 1, "shortcut", items["item"].map(shortcut))
        for method, asks in decisions.drop(columns=list(known), errors="ignore").items():
            labels = {"model": NO_MODEL, "method": method, "variant": "", "seed": 0}
            policy = items.assign(**labels, asked=asks, questions=asks, ask_score=float("nan"))
            yield policy.astype({"asked": "boolean", "questions": int})

    @cached_property
    def _rows(self) -> dict[str, Row]:
        return {row.id: row for row in self.environment.rows(self.file)}

    def _in_order(self, given: Mapping[str, Prediction]) -> Iterator[tuple[Any, Prediction]]:
        return ((start, given[name]) for name, start in self.starts.items() if name in given)

    def _shortcut(self) -> pd.Series | None:
        """Whether the audit's best shortcut asks, by item. Only a test split has one."""
        if self.name != "test" or not (job := self.named.audit()):
            return None
        decisions = read_outcomes(self.named.made(job) / audit.FILE)
        return decisions[decisions["best"]].set_index("item")["asked"]


def _lack(by_seed: BySeed, due: Mapping[int, Mapping[str, Chat]]) -> str:
    every = [one for given in by_seed.values() for one in given.values()]
    if all(one.output is None and one.answer is None for one in every):
        return "No row has an `output` or an `answer`, so no answer is scored."
    replied = [by_seed[seed][name] for seed in due for name in due[seed]]
    if replied and all(one.answer is None for one in replied):
        return (
            "No row that asks has an `answer`, so no answer is scored. `whentoask items "
            "--after FILE` writes the prompts with the user's replies."
        )
    return ""


def _blanked(rows: pd.DataFrame, kept: list[str]) -> pd.DataFrame:
    nowhere = pd.Series(False, rows.index)
    return rows.assign(**{name: rows[name].where(nowhere) for name in rows if name not in kept})
