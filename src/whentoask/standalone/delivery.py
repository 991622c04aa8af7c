"""`score` and `evaluate` from end to end: from predictions or a model to a folder of results."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from filelock import FileLock, Timeout

from whentoask.core.destination import Destination
from whentoask.core.errors import UserError
from whentoask.core.files import write_rows
from whentoask.core.layout import REFERENCE, RESULTS
from whentoask.core.terminal import telling_progress
from whentoask.data.predictions import BySeed
from whentoask.environments.qa.benchmark import QABenchmark
from whentoask.models.connect import held
from whentoask.models.interface import Chat
from whentoask.planning.benchmark import Feature
from whentoask.planning.config import ModelEntry
from whentoask.planning.named_model import model_named
from whentoask.report.folder import DIFFERENCES, TRANSCRIPTS, read_from
from whentoask.report.loaded import Results, Summary
from whentoask.report.statistics.outcome_table import ARM
from whentoask.report.statistics.pairing import fingerprints_of
from whentoask.report.terminal import Fault
from whentoask.report.transcripts import turns_in
from whentoask.report.wording import KNOW_THE_LABEL, TRIVIAL, listed
from whentoask.standalone.evaluation import Evaluation, Test
from whentoask.standalone.named import Catalogue, NamedBenchmark
from whentoask.standalone.scoring import ScoredSplit
from whentoask.standalone.standing import PARTIAL, Standing, write_standings

WRITTEN = ["metrics.csv", DIFFERENCES, "outcomes.parquet", "tables/scores.*"]  # by either
WORK = ".eval"  # within the folder of results: the jobs, and an endpoint's responses


class Delivery:
    """Where the results go, and where their baselines come from. Making one checks both."""

    def __init__(
        self,
        to: Path | None,
        force: bool,
        catalogue: Catalogue,
        benchmarks: Sequence[NamedBenchmark],
        baselines: Sequence[Path],
        predictions: Sequence[Path] | None = None,
    ) -> None:
        """`predictions` has the files that `score` reads, and is None in an evaluation."""
        if to and any(to.glob("outcomes/*/index.json")):
            raise UserError(
                f"{to} holds a run's results, which these would hide. Name another --to."
            )
        studies = list(dict.fromkeys(named.study for named in benchmarks))
        for folder in baselines:
            if not any((folder / "outcomes" / study).is_dir() for study in studies):
                raise UserError(
                    f"--from {folder} has no outcomes of {listed(studies)} from `whentoask run`. "
                    "To set scored or evaluated folders side by side, use `whentoask table`."
                )
        self.to, self.sources = to, baselines or [RESULTS / catalogue.scale, REFERENCE]
        inputs = [*(predictions or ()), *(path for one in benchmarks for path in one.inputs)]
        claims = [*WRITTEN, TRANSCRIPTS] if predictions is None else WRITTEN
        self._destination = to and Destination(
            to, "score", force, [*inputs, *read_from(self.sources)], claims
        )
        if self._destination:
            self._destination.check()
            if predictions is not None and TRANSCRIPTS in self._destination.written():
                self.refuse_to_lose_results(None, ())  # since those took a model's calls

    def refuse_to_lose_results(self, model: str | None, datasets: Collection[str]) -> None:
        """Let results be replaced only by those of the same model, on all their data sets."""
        if not (ours := self._destination) or ours.force:
            return
        if (ours.folder / "outcomes.parquet").exists() and (ours.folder / "metrics.csv").exists():
            earlier = Results(ours.folder)
            held = list(earlier.outcomes["dataset"].unique())
            if earlier.entrant != (model, model) or not set(held) <= set(datasets):
                raise UserError(
                    f"{ours.folder} has the results of {earlier.entrant[1]} on "
                    f"{listed(held)}, which these would replace. Name another --to, or --force it."
                )

    def deliver(self, write: Callable[[Path], Summary]) -> Results:
        """Without a destination, the files last as long as the results that are returned."""
        if self._destination:
            with self._destination.staging() as draft:
                summary = write(draft)
            return Results(self._destination.folder, summary)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="whentoask-")))
            results = Results(folder, write(folder))
            weakref.finalize(results, stack.pop_all().close)
        return results


def score_predictions(
    split: ScoredSplit, by_seed: BySeed, model: str, method: str, delivery: Delivery
) -> Results:
    own, lack = split.outcomes(by_seed, _checked(model), _checked(method))
    count, total = own["item"].nunique(), len(split.starts)
    if count < total:
        own["variant"] = PARTIAL
    trivial = partial(split.trivial_policies, own)
    standing = Standing(split.named, own, split.fingerprints(), trivial, delivery.sources)

    def turns_of(fault: Fault, outcome: pd.DataFrame) -> list[str]:
        given = by_seed[outcome["seed"].item()][outcome["item"].item()]
        turns = [turn for turn in (given.output, given.question, given.answer) if turn is not None]
        # If none shows the fault, it is in the answer that should have followed its question.
        return turns if any(map(fault.shows, turns)) else [*turns, ""]

    def write(folder: Path) -> Summary:
        sample = f"{count:,} of the {total:,}" if count < total else f"all {count:,}"
        is_kept = delivery.to is not None
        sample += f" items of {split.dataset}"
        summary = write_standings([standing], folder, sample, tabulate=is_kept, draw=is_kept)
        summary.notes[:0] = filter(None, [lack])
        every = (one for given in by_seed.values() for one in given.values())
        if overruled := sum(one.overrules_its_output for one in every):
            summary.warnings.append(
                f"In {overruled:,} rows, `answer` is scored in place of the answer in `output`."
            )
        if "ask_score" in own and 0 < (unscored := own["ask_score"].isna().sum()) < len(own):
            summary.warnings.append(f"The AUROC leaves out {unscored:,} rows with no `ask_score`.")
        summary.warnings.extend(standing.faults(turns_of))
        return summary

    return delivery.deliver(write)


class Entrant(NamedTuple):
    """A model as the user has given it."""

    model: Any
    name: str | None
    endpoint: Mapping[str, Any]
    plain: bool
    reply_tokens: int | None

    @contextmanager
    def entry(self, catalogue: Catalogue, sees: bool) -> Iterator[tuple[str, ModelEntry]]:
        """Yield what to call it, and its entry, which `sees` if it is to be shown images."""
        with ExitStack() as stack:
            # A server may have other weights under its old name, and a new `name` tells them apart.
            label_of_weights = (
                {"weights": self.name} if self.name and "url" in self.endpoint else {}
            )
            more: dict[str, Any] = {"plain": True} if self.plain else {}
            more |= {"reply_tokens": self.reply_tokens} if self.reply_tokens else {}
            if isinstance(self.model, str | os.PathLike):
                more |= {"vision": {}} if sees else {}
                known = catalogue.config.models
                label, entry = model_named(
                    os.fspath(self.model), known, {**self.endpoint, **label_of_weights}, **more
                )
            elif not callable(self.model) or hasattr(self.model, "save_pretrained"):
                raise UserError(
                    "The model must be a name, a folder, or a function from a chat to a reply. "
                    "Save a model of transformers with its tokenizer, and give that folder."
                )
            elif self.endpoint:
                raise UserError(f"`{min(self.endpoint)}` is for an endpoint, and not a function.")
            else:
                label = getattr(self.model, "__name__", type(self.model).__name__).strip("<>")
                entry = ModelEntry(python=stack.enter_context(held(self.model)), **more)
            yield _checked(label if self.name is None else self.name), entry


def _checked(name: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise UserError(f"Your method or model needs a name in text, and {name!r} is none.")
    return name


def evaluate_model(
    entrant: Entrant,
    catalogue: Catalogue,
    benchmarks: Sequence[NamedBenchmark],
    methods: Sequence[str],
    limit: int | None,
    delivery: Delivery,
) -> Results:
    sees = any(Feature.IMAGES in named.benchmark.has for named in benchmarks)
    with entrant.entry(catalogue, sees) as (name, entry), ExitStack() as stack:
        if name in (*TRIVIAL, *KNOW_THE_LABEL):
            raise UserError(f"One of our policies is called {name}. Give the model another --name.")
        delivery.refuse_to_lose_results(name, [named.dataset for named in benchmarks])
        # Nothing tells whether a function in memory is the one that an earlier call was given.
        if delivery.to and not callable(entrant.model):
            work = delivery.to / WORK
        else:
            work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="whentoask-")))
        evaluation = Evaluation(catalogue, benchmarks, name, entry, work, methods, (0, limit))
        stack.enter_context(_only_one_in(work))
        if entry.python:
            stack.enter_context(_kept_only_if_interrupted(work / "runs"))
        with telling_progress():
            evaluation.check_and_fetch()
            evaluation.run()
        return delivery.deliver(partial(_write_tests, evaluation.tests, delivery))


@contextmanager
def _kept_only_if_interrupted(runs: Path) -> Iterator[None]:
    """A function's weights may be retrained or mended while its source stays the same."""
    try:
        yield
    except Exception:  # which no interruption is, by Ctrl-C or by a signal
        shutil.rmtree(runs, ignore_errors=True)
        raise
    shutil.rmtree(runs, ignore_errors=True)


@contextmanager
def _only_one_in(work: Path) -> Iterator[None]:
    work.mkdir(parents=True, exist_ok=True)
    try:
        held_lock = FileLock(work / "lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another evaluation is writing to {work.parent}. Wait for it.") from None
    with held_lock:
        yield


def _write_tests(tests: Sequence[Test], delivery: Delivery, folder: Path) -> Summary:
    standings, lines, warnings = [], [], []
    for test in tests:
        standings.append(standing := _standing_of(test, delivery.sources))
        chats = test.chats(standing.own)
        for *arm, item in standing.own[[*ARM, "item"]].itertuples(index=False):
            if chat := chats.get((arm[-1], item)):
                lines.append(dict(zip(ARM, arm, strict=True), item=item, messages=chat))
        faults = standing.faults(partial(_turns_of, chats))
        warnings += [f"In {standing.dataset}: {fault}" for fault in faults]
    write_rows(folder / TRANSCRIPTS, lines)
    sample = listed(f"{one.count:,} items of {one.dataset}" for one in standings)
    summary = write_standings(standings, folder, sample, delivery.to is not None, draw=False)
    summary.notes.extend(dict.fromkeys(filter(None, (test.caveat for test in tests))))
    summary.warnings.extend(warnings)
    return summary


def _standing_of(test: Test, sources: Sequence[Path]) -> Standing:
    own, scored = test.own_and_trivial()
    if isinstance(test.benchmark, QABenchmark):
        split = ScoredSplit(test.whole, "test")
        trivial = partial(split.trivial_policies, own)
        return Standing(test.whole, own, split.fingerprints(), trivial, sources)
    return Standing(
        test.whole,
        own,
        fingerprints_of([]),
        lambda known: [scored[~scored["method"].isin(known)]],
        sources,
    )


def _turns_of(chats: Mapping[tuple[str, str], Chat], _: Fault, outcome: pd.DataFrame) -> list[str]:
    return turns_in(chats.get((outcome["variant"].item(), outcome["item"].item()), []), outcome)
