"""Whether the two sides of a comparison were given the same."""

import json
import re
from collections.abc import Iterator, Set
from typing import Any

from whentoask.analysis.decisions import CALIBRATED
from whentoask.core.stored import Arm, Run, threshold_key
from whentoask.report.statistics.study_results import StudyResults, key_in
from whentoask.report.statistics.study_spec import Claim, Measure
from whentoask.report.statistics.verdicts import is_trained, sides_of
from whentoask.report.wording import METHODS, TRIVIAL, listed

SHORTCUT = "shortcut"
TRAINED_ON = ("examples", "records", "episodes", "contexts")  # arguments of a trainer
CAPS = ("at_most", "take")  # arguments that keep the first records of a file
TUNED, UNTUNED = "one from the development fold", "its own"
_OUTPUT = re.compile(r'"([0-9a-f]{12})/')  # of a job, as a manifest names it


def inequalities(results: StudyResults, model: str, claim: Claim) -> Iterator[str]:
    """Yield each thing that the sides do not have in common, unless the claim is `about` it."""
    if len({results.arm_of(model, measure) for measure in claim.measures}) < 2:
        return
    first, second = claim.measures
    seeds = [set(rows["seed"]) for rows in sides_of(results, (model, first), (model, second))]
    are_trained = all(is_trained(results, model, one.method) for one in claim.measures)
    if are_trained and not set.intersection(*seeds):
        yield "no seed in common"
    if "precision" not in claim.about:
        for stage in ("predict", "train"):
            found = [_precisions(results, model, m, stage, seeds) for m in claim.measures]
            if all(found) and found[0] != found[1]:
                words = [listed(sorted(precisions)) for precisions in found]
                yield f"different precisions ({_of_each(claim, words)})"
                break
    if "training_items" not in claim.about and not any(
        results.descends(a.method, b.method) for a, b in ((first, second), (second, first))
    ):
        items = [_training_items(results, model, m, seeds) for m in claim.measures]
        if all(items) and items[0] != items[1]:
            yield "different training items"
    if "threshold" not in claim.about and not alike_in_threshold(results, model, first, second):
        kinds = [_threshold(results, model, measure) for measure in claim.measures]
        yield f"different thresholds for asking ({_of_each(claim, kinds)})"


def alike_in_threshold(results: StudyResults, model: str, *sides: Measure) -> bool:
    """Whether their thresholds were chosen alike, or else do not enter the metric."""
    if len({_threshold(results, model, side) for side in sides} - {""}) < 2:
        return True
    return all(
        "ask_score" in results.metrics[side.metric].traced(results.rows_of(model, side))[1]
        for side in sides
    )


def _threshold(results: StudyResults, model: str, measure: Measure) -> str:
    """Say which threshold an arm asks by, or nothing for a fixed rule, which has none."""
    dataset, _, method, variant = results.arm_of(model, measure)
    if variant == CALIBRATED:
        return TUNED
    if method in TRIVIAL:
        return "one that balances the training labels" if method == SHORTCUT else ""
    if variant:
        return UNTUNED
    has_two_arms = (dataset, model, method, "uncalibrated") in results.arms
    if has_two_arms and results.index.settings.get("calibrate"):
        return TUNED
    # A method such as Sample-Rep has no decision but that of its threshold.
    arms = (
        Arm(model=model, method=method, variant="", seed=seed)
        for seed in results.rows_of(model, measure)["seed"].unique().tolist()
    )
    has_one = any(threshold_key(arm, dataset) in results.scoring_statistics for arm in arms)
    return (
        TUNED if has_one and (dataset, model, method, CALIBRATED) not in results.arms else UNTUNED
    )


def _precisions(
    results: StudyResults, model: str, measure: Measure, stage: str, seeds: list[set]
) -> set[str]:
    setting = "training_precision" if stage == "train" else "precision"
    runs = results.runs_behind(model, measure, stage, set.union(*seeds))
    models = (results.manifest(run).arguments.get("model") or {} for run in runs)
    return {used for one in models if (used := one.get(setting) or one.get("device"))}


def _training_items(results: StudyResults, model: str, measure: Measure, seeds: list[set]) -> set:
    """The splits that an arm learnt from, with any caps on them. Empty if that is not known."""
    if measure.method != SHORTCUT:
        runs = results.runs_behind(model, measure, "train", set.union(*seeds))
        return {origin for run in runs for origin in _origins_of(results, run, TRAINED_ON)}
    dataset, audits = results.dataset_of(measure), results.runs(step="audit")
    parts = (part for run in audits for part in results.manifest(run).arguments["parts"])
    return _origins(results, [training for _, training, tests, *_ in parts if dataset in tests])


def _origins_of(results: StudyResults, run: Run, names: Set[str] | tuple[str, ...]) -> set:
    arguments = results.manifest(run).arguments
    origins = _origins(results, [arguments.get(name) for name in names])
    caps = {(cap, arguments[cap]) for cap in CAPS if arguments.get(cap) is not None}
    return origins and origins | caps


def _origins(results: StudyResults, inputs: list[Any]) -> set:
    """Follow files back to the splits that they came from, through whatever selects or rewords."""
    keys, origins = set(_OUTPUT.findall(json.dumps(inputs))), set()
    for run in (run for run in results.index.runs if key_in(run) in keys):
        names = results.manifest(run).arguments.keys() - {"model"}
        origins |= _origins_of(results, run, names) or {key_in(run)}
    return origins


def _of_each(claim: Claim, words: list[str]) -> str:
    names = (f"{METHODS[one.method]} {one.variant}".strip() for one in claim.measures)
    return ", and ".join(f"{name} has {its}" for name, its in zip(names, words, strict=True))
