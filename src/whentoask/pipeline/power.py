"""The smallest effect that each claim's test could find in a planned run."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from whentoask.analysis import LEVEL
from whentoask.analysis.decisions import CALIBRATED
from whentoask.analysis.holm import holm_level
from whentoask.analysis.metrics import RATE
from whentoask.analysis.power import Noise, of_a_fair_coin
from whentoask.core.layout import REFERENCE
from whentoask.pipeline.plan import Plan
from whentoask.report.spreadsheets import read_csv
from whentoask.report.statistics.objections import kinds_of
from whentoask.report.statistics.verdicts import FEWEST_SEEDS
from whentoask.studies.study import METHODS

NO_GUIDE = {"floor", "ceiling", "unchanged", "withdrawn"}  # to the noise of a test that has room
MOST_SEEDS = 100  # that anyone could afford


class Detectable(NamedTuple):
    study: str
    claim: str
    items: float
    seeds: int
    effect: float  # from the margin; NaN with too few seeds, or if nothing says how noisy it is
    is_measured: bool  # whether the noise is the reference run's, and not a fair coin's
    published: float  # the least such distance among the paper's models
    least: float  # the effect with as many seeds as can be afforded
    seeds_needed: int | None  # for the published effect, if that is no more


def detectable_effects(plan: Plan) -> Iterator[Detectable]:
    """Yield an estimate for each claim whose methods and data set are in the plan."""
    stored = REFERENCE / "claims.csv"
    rows = list(read_csv(stored).itertuples()) if stored.exists() else []
    pilots = {
        (row.study, row.claim): Noise(row.n_items, row.item_error, row.seed_spread)
        for row in rows
        if row.item_error > 0
        and row.verdict != "not_run"
        and not {*kinds_of(str(row.reason))} & NO_GUIDE
    }
    shares = {}  # since a claim may rest on only part of the test items
    if rows:
        metrics = read_csv(REFERENCE / "metrics.csv")
        tested = metrics.groupby(["study", "dataset", "model"])["n"].max()
        for row in (row for row in rows if row.n_items):
            shares[row.study, row.claim] = row.n_items / tested[row.study, row.dataset, row.model]
    for name, study in plan.studies.items():
        settings, spec = study.settings, study.spec
        sizes = {key: size for one in study.benchmarks for key, size in one.sizes().items()}
        planned = {(job.labels.get("method"), job.labels.get("variant")) for job in study.jobs}
        tests = []
        for key, claim in spec.claims.items():
            items = sizes.get(claim.measure.dataset or spec.dataset or next(iter(sizes)))
            arms = [
                (part.method, "" if part.variant == CALIBRATED else part.variant)
                for part in claim.measures
                if part.method in METHODS
            ]
            if not items or not set(arms) <= planned:
                continue
            items *= shares.get((name, key), 1)
            trained = [arm for arm in arms if METHODS[arm[0]].trains]
            seeds = min(
                (len(settings.seeds_of(*arm, plan.config.seeds)) for arm in trained), default=1
            )
            noise = pilots.get((name, key))
            if not noise and study.benchmarks[0].metrics[claim.measure.metric].bounds == RATE:
                noise = of_a_fair_coin(len(claim.measures))
            is_run = not trained or seeds >= FEWEST_SEEDS
            tests.append((key, claim, items, seeds, is_run, None if claim.withdrawn else noise))
        # At Holm's first step, which is the strictest.
        family = sum(is_run and not claim.primary for _, claim, _, _, is_run, _ in tests)
        for key, claim, items, seeds, is_run, noise in tests:
            level = LEVEL if claim.primary else holm_level(family)
            counts = range(seeds, MOST_SEEDS + 1) if seeds > 1 else [seeds]
            by_seeds = (
                {n: noise.detectable(items, n, level) for n in counts} if noise and is_run else {}
            )
            fold = abs if claim.comparison == "within" else float
            gaps = [abs(fold(value) - claim.margin) for value in claim.published.values()]
            published = min(gaps, default=math.nan)
            yield Detectable(
                name,
                key,
                items,
                seeds,
                effect=by_seeds.get(seeds, math.nan),
                is_measured=(name, key) in pilots,
                published=published,
                least=min(by_seeds.values(), default=math.nan),
                seeds_needed=next((n for n in by_seeds if by_seeds[n] <= published), None),
            )
