"""One model on some benchmarks: the workflow's own jobs for it, run in this process."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from whentoask.core.errors import UserError, unknown
from whentoask.core.outcomes import read_outcomes
from whentoask.core.stored import Arm
from whentoask.core.terminal import tell
from whentoask.models.interface import Chat
from whentoask.models.source import Endpoint
from whentoask.pipeline import readiness
from whentoask.pipeline.cluster.gpus import gpus_here
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.site import Site
from whentoask.pipeline.plan import JobPlan, StudyPlan
from whentoask.planning.alone import Alone
from whentoask.planning.benchmark import Benchmark, Task, TranscriptQuery
from whentoask.planning.config import ModelEntry
from whentoask.planning.jobs import Job, resting_on
from whentoask.report.statistics.outcome_table import ARM
from whentoask.report.statistics.study_spec import read_study_spec
from whentoask.standalone.named import Catalogue, NamedBenchmark, run_here
from whentoask.standalone.scoring import NO_MODEL
from whentoask.studies.study import METHODS

AS_IT_IS = "base"  # the method that any benchmark may be asked for, whatever it calls its own


class Test(NamedTuple):
    """The jobs that test the model on one benchmark."""

    whole: NamedBenchmark
    benchmark: Benchmark  # the same, with only the items that the model meets
    model: str
    methods: list[str]
    jobs: list[Job]  # the last one scores

    @property
    def caveat(self) -> str:
        """What a reader must know of the usual prompt, if that is the only one that was tried."""
        return self.benchmark.caveat if self.methods == self.benchmark.usual_methods() else ""

    def outcomes(self) -> pd.DataFrame:
        """As the workflow would label them. Some benchmarks add their trivial policies' rows."""
        rows = read_outcomes(self.jobs[-1].folder / "outcomes.parquet")
        return rows[rows["dataset"] == self.whole.dataset].assign(study=self.whole.study)

    def own_and_trivial(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The model's rows, in which it is the method too, and the rows that take no model."""
        rows, names = self.outcomes(), self.benchmark.readings or self.methods
        variants = {self._main: ""} | {name: name for name in names if name != self._main}
        parts = [
            rows[rows["method"] == name].assign(method=self.model, variant=variant)
            for name, variant in variants.items()
        ]
        return pd.concat(parts), rows[~rows["method"].isin(variants)].assign(model=NO_MODEL)

    def chats(self, own: pd.DataFrame) -> dict[tuple[str, str], Chat]:
        """What was said for each of the model's rows, by its variant and item."""
        chats: dict[tuple[str, str], Chat] = {}
        for (dataset, model, _, variant), rows in own.groupby(ARM, sort=False):
            arm = Arm(model=model, method=variant or self._main, variant="", seed=0)
            asked = dict(zip(rows["item"], rows["asked"], strict=True))
            for job in self._runs_of(arm, str(dataset)):
                inputs = {key: Path(one) for key, one in job.values.items() if isinstance(one, str)}
                query = TranscriptQuery(job.folder, inputs, str(dataset), arm, asked)
                said = self.benchmark.quotes(query)
                chats |= {(str(variant), item): chat for item, chat in said.items()}
        return chats

    @property
    def _main(self) -> str:
        """The method of the rows in which the model is as it is."""
        return [*self.benchmark.readings, *self.benchmark.usual_methods()][0]

    def _runs_of(self, arm: Arm, dataset: str) -> Iterator[Job]:
        wanted = arm.labels | {"dataset": dataset}
        for job in self.jobs:
            alike = (job.labels.get(name, value) == value for name, value in wanted.items())
            if "model" in job.labels and all(alike):
                yield job


class Evaluation(JobPlan):
    """Every job that tests one model. Making it checks the names, and starts nothing."""

    def __init__(
        self,
        catalogue: Catalogue,
        benchmarks: Sequence[NamedBenchmark],
        name: str,
        entry: ModelEntry,
        folder: Path,
        methods: Sequence[str] = (),
        items: tuple[int, int | None] = (0, None),
    ) -> None:
        """`items` has the positions at which the model starts and stops, in each benchmark."""
        sizes = gpus_here() if entry.server or not entry.endpoint else []
        self.site = Site.with_gpus(sizes)
        changes = {"models": catalogue.config.models | {name: entry}, "seeds": [0]}
        changes["device"] = "cuda" if sizes else "cpu"
        if entry.endpoint:
            changes["studies"] = _with_batches_for(entry.endpoint, catalogue.config.studies)
        self.config, self.results = catalogue.config.model_copy(update=changes), folder
        self.studies, self.downloads, self.tests = {}, {}, list[Test]()
        for whole in benchmarks:
            if whole.dataset in self.studies:
                raise UserError(
                    f"Two of the benchmarks are both called {whole.dataset}. To test several "
                    "files of yours, name them under `studies.own.datasets` in a --config file."
                )
            benchmark = catalogue.named(whole.wanted, folder, **changes).benchmark
            self._add(
                whole, benchmark.for_testing(Alone(name, whole.dataset, *items)), name, methods
            )
        self.jobs = {job.manifest: job for test in self.tests for job in test.jobs}
        if idle := set(methods) - {AS_IT_IS, *(m for test in self.tests for m in test.methods)}:
            raise UserError(f"{min(idle)} fits none of these benchmarks, or not this model.")

    def check_and_fetch(self) -> None:
        """Try the packages, the endpoints and the model, and fetch what is missing."""
        jobs, downloads = self.pending()
        readiness.require_ready(self, jobs)
        if downloads:
            readiness.fetch(self, downloads)
        readiness.try_models(self, jobs)

    def run(self, quietly: bool = False) -> None:
        """Run what is missing. Every benchmark's data is read before any model is called."""
        jobs = list(self.jobs.values())
        for scoring in (job for job in jobs if job.stage == "score"):
            shutil.rmtree(scoring.folder, ignore_errors=True)  # today's scorer reads the replies
        costly = [job for job in jobs if job.models]
        later, estimates = {*costly, *resting_on(costly, jobs)}, Estimates(self)
        for job in jobs:
            if job not in later:
                run_here(job, estimates.of(job))
        for place, test in enumerate(self.tests, 1):
            is_done = all(job.manifest.exists() for job in test.jobs if job.models)
            if not quietly:
                how = "has the replies of an earlier call" if is_done else "is running"
                tell(f"[{place}/{len(self.tests)}] {test.whole.dataset} {how}.")
            for job in filter(later.__contains__, test.jobs):
                run_here(job, estimates.of(job))

    def _add(
        self, whole: NamedBenchmark, benchmark: Benchmark, model: str, asked: Sequence[str]
    ) -> None:
        planner, runs, methods = benchmark.planner, [], []
        for name in _methods_for(benchmark, asked):
            task = Task(benchmark, Arm(model=model, method=name, variant="", seed=0))
            if policy := METHODS[name].policy(task):
                runs += benchmark.evaluate(task, policy)
                methods.append(name)
        if not runs:
            raise UserError(f"None of --methods fits {whole.dataset}. Add {AS_IT_IS}.")
        jobs = planner.behind([benchmark.score_alone(runs)])
        self.tests.append(Test(whole, benchmark, model, methods, jobs))
        self.downloads |= planner.downloads
        self.responses = planner.responses
        settings = benchmark.settings.model_copy(update={"models": [model]})
        unused, spec = self.results / "outcomes", read_study_spec(whole.study)
        self.studies[whole.dataset] = StudyPlan(
            settings, False, jobs, unused, [benchmark], None, spec
        )


def _with_batches_for(endpoint: Endpoint, studies: Mapping[str, dict]) -> dict[str, dict]:
    """Only one batch's requests are in flight together, so more at once take larger batches."""
    factor = math.ceil(endpoint.concurrency / Endpoint.model_fields["concurrency"].default)
    return {
        study: {
            key: value * factor if key.endswith("_per_batch") and isinstance(value, int) else value
            for key, value in settings.items()
        }
        for study, settings in studies.items()
    }


def _methods_for(benchmark: Benchmark, asked: Sequence[str]) -> list[str]:
    usual, known = benchmark.usual_methods(), [AS_IT_IS]
    known += [name for name, method in METHODS.items() if not method.trains]
    for name in asked:
        if name in METHODS and METHODS[name].trains:
            raise UserError(f"{name} trains a model, which `whentoask run` does.")
        if name not in known:
            raise UserError(unknown("method", name, set(known)))
    has = benchmark.has - benchmark.lacks.keys()
    names = dict.fromkeys(usual[0] if name == AS_IT_IS else name for name in asked) or usual
    return [name for name in names if has >= set(METHODS[name].needs)]
