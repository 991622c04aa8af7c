"""Another program's predictions as outcomes, by the very code that scores our own."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from whentoask.benchmarks.items.benchmark import ItemBenchmark
from whentoask.core.errors import UserError
from whentoask.core.outcomes import as_frame, read_outcomes
from whentoask.data.predictions import Prediction
from whentoask.environments import trivial
from whentoask.environments.qa.benchmark import QABenchmark
from whentoask.environments.qa.environment import Decision, QAEnvironment
from whentoask.environments.qa.quality import QuestionQuality
from whentoask.pipeline.named import NamedBenchmark
from whentoask.planning import audit
from whentoask.report.statistics.pairing import fingerprints_of

NO_MODEL = "no model"
# The columns that need no final answer: first those that need no words at all.
OF_THE_DECISION = ["study", "dataset", "model", "method", "variant", "seed", "item", "group"]
OF_THE_DECISION += ["slice", "slices", "should_ask", "asked", "questions", "ask_score"]
OF_THE_FORM = ["valid", "unreadable", "capped"]
OF_THE_WORDS = [*QuestionQuality.model_fields, "reciprocal_rank", "confidence", *OF_THE_FORM]


class ScoredSplit:
    """One split of a benchmark whose items can be handed to another program."""

    def __init__(self, named: NamedBenchmark, name: str) -> None:
        if not isinstance(benchmark := named.benchmark, QABenchmark):
            raise UserError(
                f"{benchmark.name} is interactive, so no file can hold a policy's turns. Give the "
                "policy as a model, with `python` or `endpoint`: see docs/your-method.md."
            )
        self.named, self.benchmark = named, benchmark
        self.environment: QAEnvironment = benchmark.environment
        self.dataset = named.dataset if name == "test" else f"{named.dataset}_{name}"
        self.file: Path = named.made(benchmark.split(name, named.dataset).file)
        self.prompts = self.environment.prompts_of(self.file)

    def fingerprints(self) -> pd.DataFrame:
        is_a_list = isinstance(self.benchmark, ItemBenchmark)
        return fingerprints_of([(self.dataset, self.file)] if is_a_list else [])

    def second_prompts(self, given: Mapping[str, Prediction]) -> dict:
        """The prompts that follow these first turns, where the user has a reply."""
        return self.environment.follow_ups(self.file, given)

    def outcomes(
        self, by_seed: Mapping[int, Mapping[str, Prediction]], model: str, method: str
    ) -> tuple[pd.DataFrame, str]:
        """Return the outcomes, and a sentence on what could not be scored, if anything."""
        outcomes, lack = [], self._lack(by_seed)
        is_mute = []  # whether a row gives only its decision not to ask
        for seed, given in by_seed.items():
            arm = {"model": model, "method": method, "variant": "", "seed": seed}
            run = self.benchmark.run_kind(**arm, environment=self.environment, sets={})
            # To leave out an answer after a question is to get it wrong, not to skip the item.
            due = () if lack else self.second_prompts(given)
            silent = (given[name] for name in due if not given[name].answer)
            blank = {one.id: one.model_copy(update={"answer": ""}) for one in silent}
            for transcript in self.environment.transcribed(self.file, dict(given) | blank):
                one = given[transcript.item.id]
                is_mute.append(one.output is None and not (one.asked or one.answer))
                decision = Decision(one.asked, one.ask_score)
                outcomes.append(run.outcome(self.dataset, transcript, decision))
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

    def _shortcut(self) -> pd.Series | None:
        """Whether the audit's best shortcut asks, by item. Only a test split has one."""
        if self.dataset != self.named.dataset or not (job := self.named.audit()):
            return None
        decisions = read_outcomes(self.named.made(job) / audit.FILE)
        return decisions[decisions["best"]].set_index("item")["asked"]

    def _lack(self, by_seed: Mapping[int, Mapping[str, Prediction]]) -> str:
        every = [one for given in by_seed.values() for one in given.values()]
        if all(one.output is None and one.answer is None for one in every):
            return "No row has an `output` or an `answer`, so no answer is scored."
        replied = [given[name] for given in by_seed.values() for name in self.second_prompts(given)]
        if replied and all(one.answer is None for one in replied):
            return (
                "No row that asks has an `answer`, so no answer is scored. `whentoask items "
                "--after FILE` writes the prompts with the user's replies."
            )
        return ""


def _blanked(rows: pd.DataFrame, kept: list[str]) -> pd.DataFrame:
    nowhere = pd.Series(False, rows.index)
    return rows.assign(**{name: rows[name].where(nowhere) for name in rows if name not in kept})
