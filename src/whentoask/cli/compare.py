"""`whentoask compare`: paired differences between two experiments, and their settings."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from whentoask.core.destination import Destination
from whentoask.core.errors import UserError, unknown
from whentoask.core.terminal import say, show_table
from whentoask.pipeline.experiments import NAMED, UNNAMED
from whentoask.report.documents.chosen import write_differences
from whentoask.report.documents.chosen_figures import draw_differences
from whentoask.report.folder import read_from
from whentoask.report.loaded import Results
from whentoask.report.outdated import with_outdated
from whentoask.report.spreadsheets import write_csv
from whentoask.report.statistics.pairing import changed, in_words, paired
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.study_spec import read_study_spec
from whentoask.report.terminal import print_table
from whentoask.report.wording import METHODS
from whentoask.studies.registry import STUDIES

SETTINGS = "settings.csv"


def compare(
    first: str, second: str, results: Path, studies: Sequence[str], to: Path, force: bool
) -> None:
    folders = [_folder(name, results) for name in (first, second)]
    with Destination(to, "compare", force, read_from(folders), [SETTINGS]).staging() as draft:
        _compare(first, second, Results(folders[0]), Results(folders[1]), studies, draft)
    say(f"The tables and figures are in {to}.")


def _compare(
    first: str, second: str, before: Results, after: Results, studies: Sequence[str], to: Path
) -> None:
    shared = [name for name in before.studies if name in after.studies]
    if absent := set(studies) - set(shared):
        raise UserError(f"Not in both: {unknown('study', min(absent), shared)}")
    settings, compared = [], False
    # Of two scored folders only the user's own rows count, which pair whatever their names.
    rows_of = _own_rows if before.entrant and after.entrant else Results.outcomes_of
    for study in studies or shared:
        spec, benchmark = read_study_spec(study), STUDIES[study].benchmark
        if len(others := changed(before.items_of(study), after.items_of(study))):
            raise UserError(
                f"{first} and {second} cannot be compared in {study}, since {in_words(others)}. "
                "Run the earlier one again on today's data, or choose another --study."
            )
        rows = paired(rows_of(before, study), rows_of(after, study), benchmark.metrics)
        if rows.empty:
            continue
        main = spec.main_among(rows["dataset"]) or rows["dataset"]
        rows, compared = _named(rows[rows["dataset"].isin(main)]), True
        moved = rows.loc[(rows["low"] != 0) | (rows["high"] != 0)].dropna(subset="value")["name"]
        shown = rows["metric"].isin(benchmark.headline) & (rows["name"].isin(moved) | moved.empty)
        stale = [name for name, one in ((first, before), (second, after)) if one.is_outdated(study)]
        stamp = with_outdated(spec.stamp_at(after.scale_of(study)), stale)
        caption = f"{second} minus {first}, on the items that both had. Brackets are 95% intervals."
        write_differences(rows, to / f"{study}.csv", stamp)
        table = draw_differences(rows[shown], to / study, caption, stamp)
        say(f"{study}{f' ({stamp})' if stamp else ''}: {caption}", style="bold")
        print_table(table)
        if same := rows.loc[~rows["name"].isin(moved), "name"].unique().tolist():
            say(f"No metric differs for: {'; '.join(same)}.")
        settings += _changed_settings(before.folder, after.folder, study)
    if not compared:
        raise UserError(f"{first} and {second} have no method with items in common.")
    write_csv(pd.DataFrame(settings, columns=["Setting", "First", "Second"]), to / SETTINGS)
    if settings:
        show_table(["Setting", first, second], settings)
    elif not (before.is_scored or after.is_scored):  # which keep none
        say("No setting differs.")


def _own_rows(results: Results, study: str) -> pd.DataFrame:
    rows = results.outcomes_of(study)
    return rows[(rows[["model", "method"]] == list(results.entrant)).all(axis="columns")]


def _folder(name: str, results: Path) -> Path:
    names = {path.name: path for path in (results / NAMED).glob("*")} | {UNNAMED: results}
    if name not in names and not Path(name).is_dir():
        raise UserError(
            f"In {results}: {unknown('experiment', name, names)}, or any results folder."
        )
    return names.get(name, Path(name))


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each row a `name`, from the labels in which the rows differ."""
    varying = [column for column in ("dataset", "model") if rows[column].nunique() > 1]
    parts = rows[["method", "variant", *varying]].replace({"method": METHODS}).to_numpy()
    return rows.assign(name=[", ".join(dict.fromkeys(filter(None, line))) for line in parts])


def _changed_settings(first: Path, second: Path, study: str) -> list[list[str]]:
    """A line for each setting that differs, with both values."""
    try:
        before, after = (_settings(StudyResults(source, study)) for source in (first, second))
    except UserError:  # scored predictions have none
        return []
    return [
        [f"{study}: {key}", str(before.get(key, "")), str(after.get(key, ""))]
        for key in before | after
        if before.get(key) != after.get(key)
        and ((key in before and key in after) or "/" not in key)
    ]


def _settings(results: StudyResults) -> dict[str, object]:
    """The study's own, and those that only its manifests show: weights, seeds and plug-ins."""
    settings = dict(_flattened(results.index.settings))
    settings["seeds"] = sorted(map(int, results.outcomes["seed"].unique()))
    for run in (run for run in results.index.runs if "method" in run.labels):
        arguments = results.manifest(run).arguments
        if not isinstance(model := arguments.get("model"), dict):
            model = {}
        weights = {key: model.get(key) for key in ("folder", "precision", "endpoint", "thinking")}
        settings |= _flattened(weights, f"{run.labels.get('model')}/")
        plugged_in = {"reward": arguments.get("reward"), "plug-in": model.get("wrapper")}
        settings |= {f"{run.labels['method']}/{key}": one for key, one in plugged_in.items() if one}
    return settings


def _flattened(values: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{within}{key}.")
        else:
            yield within + key, value
