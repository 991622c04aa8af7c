"""The results that a user chooses, and their tables. Their figures are in `chosen_figures`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, cast

import pandas as pd
from pydantic import BeforeValidator, Field

from whentoask.core.errors import UserError, unknown
from whentoask.core.files import write_text
from whentoask.core.settings import Settings
from whentoask.planning.config import Word
from whentoask.report.documents import marks, tables
from whentoask.report.loaded import Results
from whentoask.report.outdated import OUTDATED, with_outdated
from whentoask.report.spreadsheets import write_csv
from whentoask.report.statistics.across import LABELS
from whentoask.report.statistics.outcome_table import ARM
from whentoask.report.statistics.pairing import are_the_same
from whentoask.report.statistics.study_spec import read_study_spec
from whentoask.report.wording import (
    DATASETS,
    METHODS,
    NOTHING,
    TRIVIAL,
    counted,
    listed,
    register,
)
from whentoask.studies.registry import STUDIES

Names = Annotated[
    list[Word], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class Selection(Settings):
    """Each list also gives the order. An empty one takes the usual choice."""

    study: Names = Field(default_factory=list)
    datasets: Names = Field(default_factory=list)
    models: Names = Field(default_factory=list)
    methods: Names = Field(default_factory=list)  # each may be "method/variant"
    metrics: Names = Field(default_factory=list)
    variants: Names = Field(default_factory=lambda: [""])  # of the methods that name none
    slice: str = "all"
    labels: dict[Word, Word] = Field(default_factory=dict)  # for any of those names
    caption: str = ""

    kind: Literal["dots", "bars"] = "dots"
    width: Word = "page"  # a venue, or inches
    grey: bool = False

    digits: int = Field(2, ge=0, le=6)
    percent: bool = False
    intervals: bool = True
    against: Word = ""  # the method from which differences are marked


def select_from(folders: Sequence[Path], wanted: Selection) -> pd.DataFrame:
    """Choose rows from these results folders. Only results on the same items share a column."""
    sources = {folder: Results(folder) for folder in folders}
    metrics = pd.concat([one.metrics.assign(source=folder) for folder, one in sources.items()])
    scored = [folder for folder, one in sources.items() if one.is_scored]
    rows = _chosen(metrics.reset_index(drop=True), wanted, scored)
    rows = rows.assign(sample=_samples(rows, sources))
    rows = _named(rows.drop_duplicates(list(set(rows) - {"source"})), wanted)
    return marks.with_gaps(rows, wanted.against, sources) if wanted.against else rows


def select(metrics: pd.DataFrame, wanted: Selection) -> pd.DataFrame:
    """Choose among scored rows, those of each data set being on the same items."""
    rows = _chosen(metrics.assign(source=""), wanted, [""], metrics["dataset"].nunique() > 1)
    return _named(rows.assign(sample=""), wanted)


def write_table(rows: pd.DataFrame, wanted: Selection, to: Path) -> None:
    table, stamp = as_table(rows, wanted), stamp_for(rows)
    sentences = [wanted.caption or _usual_caption(rows, wanted)]
    sentences += [marks.legend(rows)] if wanted.against else []
    caption = tables.stamped(" ".join(sentences), stamp)
    if to.suffix == ".csv":
        tables.write_bare_table(_with_marks_in_columns(table, rows, wanted), to, stamp)
    elif to.suffix == ".md":
        write_text(to, tables.as_markdown(table, caption))
    else:
        write_text(to, tables.as_latex(table, caption, f"tab:{to.stem}"))


def as_table(rows: pd.DataFrame, wanted: Selection | None = None) -> pd.DataFrame:
    wanted = wanted or Selection()
    cells = _cells(rows, ["value", "low", "high"], wanted) + rows.get("mark", "")
    table = tables.wide_table(rows.assign(cell=cells))[["Method", *labels_in(rows)]]
    table.attrs["across"] = rows["dataset"].nunique() > 1
    if wanted.against:
        best = rows[marks.is_best(rows, _texts(rows["value"], wanted).astype(float))]
        table.attrs["bold"] = set(zip(best["name"], best["label"], strict=True))
    return table


def write_differences(rows: pd.DataFrame, path: Path, stamp: str) -> None:
    write_csv(rows.drop(columns=["label", "name"]).assign(outdated=OUTDATED in stamp), path)


def _chosen(
    metrics: pd.DataFrame, wanted: Selection, scored: Sequence[Path | str], one_each: bool = False
) -> pd.DataFrame:
    """`scored` has the sources that `score` or `eval` wrote, of which every variant is the user's.

    Unless metrics are named, a choice across studies has `one_each` for its data sets.
    """
    are_scored = bool(metrics["source"].isin(scored).all())
    rows = _having(metrics, "study", wanted.study)
    if not (wanted.study or wanted.datasets or are_scored) and rows["study"].nunique() > 1:
        raise UserError(f"Choose --benchmarks, or a --study: {', '.join(rows['study'].unique())}.")
    rows = _having(rows, "dataset", wanted.datasets or _usual_datasets(rows, are_scored))
    rows = rows.assign(arm=_arms(rows, wanted, scored))
    if not wanted.study:
        rows = _from_its_own_study(rows, wanted.methods)
    studies = wanted.study or list(rows.sort_values("dataset_order")["study"].unique())
    rows = _having(_having(rows, "slice", [wanted.slice]), "model", wanted.models)
    headline = [name for study in studies for name in STUDIES[study].benchmark.headline]
    usual = [name for name in headline if name in set(rows["metric"])]
    if not wanted.metrics and (one_each or (len(studies) > 1 and not wanted.study)):
        rows, usual = _of_main_metrics(rows), []
    rows = _having(rows, "metric", wanted.metrics or usual)

    for method in rows["method"].unique():
        register(method)
    is_usual = rows["source"].isin(scored) & ("variants" not in wanted.model_fields_set)
    arms = tables.in_order(rows[is_usual | rows["variant"].isin(wanted.variants)])["arm"].unique()
    rows = _having(rows, "arm", wanted.methods or arms, "method")
    for column, names in (("study", wanted.study), ("dataset", wanted.datasets)):
        if lacking := [name for name in names if name not in set(rows[column])]:
            raise UserError(f"{lacking[0]} has no results with those methods, models and metrics.")
    return rows


def _arms(rows: pd.DataFrame, wanted: Selection, scored: Sequence[Path | str]) -> pd.Series:
    """Name each row's line. A user's method with a single variant also goes by its own name."""
    arms = (rows["method"] + "/" + rows["variant"]).str.removesuffix("/")
    is_single = rows.groupby(["source", *ARM[:3]])["variant"].transform("nunique") == 1
    is_named = arms.isin([*wanted.methods, *wanted.labels, wanted.against])
    return arms.mask(rows["source"].isin(scored) & is_single & ~is_named, rows["method"])


def _usual_datasets(rows: pd.DataFrame, are_scored: bool) -> Iterator[str]:
    """Yield each study's main data sets, or all that a user has chosen to score."""
    for _, own in rows.groupby("study_order"):
        datasets, spec = own["dataset"].unique(), read_study_spec(own["study"].iloc[0])
        yield from datasets if are_scored else spec.main_among(datasets) or datasets


def _from_its_own_study(rows: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """Take a data set's rows from the first study that has it, or that has a named method on it."""
    first = rows.groupby("dataset")["study"].transform("first")
    first_with_it = rows.groupby(["dataset", "model", "arm"])["study"].transform("first")
    return rows[rows["study"] == first_with_it.where(rows["arm"].isin(methods), first)]


def _of_main_metrics(rows: pd.DataFrame) -> pd.DataFrame:
    parts = []
    for (study, _), own in rows.groupby(["study", "dataset"], sort=False):
        known = set(own.dropna(subset="value")["metric"])
        main = [name for name in STUDIES[str(study)].benchmark.main_metrics if name in known]
        parts.append(own[own["metric"].isin(main[:1])])
    if not any(map(len, parts)):
        raise UserError("These results lack the usual metrics. Name some with --metrics.")
    return pd.concat(parts)


def _samples(rows: pd.DataFrame, sources: Mapping[Path, Results]) -> pd.Series:
    """Describe each row's items, wherever the rows of one data set do not all have the same."""
    words = pd.Series("", rows.index)
    for _, of_dataset in rows.groupby("dataset"):
        samples: list[tuple[pd.DataFrame, str]] = []
        for (folder, study, *arm), own in of_dataset.groupby(["source", "study", *ARM], sort=False):
            results = sources[cast(Path, folder)]
            if not results.has_outcomes:  # a report alone, which says only how many there were
                of_arm = (results.metrics[ARM] == arm).all(axis="columns")
                size = counted(results.metrics["n"][of_arm].max(), "item")
                words[own.index] = f"{size} in {folder}"
                continue
            items = results.items_of(str(study), tuple(arm))
            described = next((text for known, text in samples if are_the_same(known, items)), "")
            if not described:
                described = counted(len(items), "item")
                if any(text == described for _, text in samples):
                    described += f" of {arm[2]} in {folder}"
                samples.append((items, described))
            words[own.index] = described
    differ = words.groupby([rows["dataset"], rows["metric"]]).transform("nunique") > 1
    return words.where(differ, "")


def _named(rows: pd.DataFrame, wanted: Selection) -> pd.DataFrame:
    """Put the rows in order, each with the `name` of its line and the `label` of its column."""

    def words(column: str, usual: dict[str, str]) -> pd.Series:
        return rows[column].map(lambda name: wanted.labels.get(name) or usual.get(name, name))

    name = words("method", METHODS) + tables.variant_suffix(rows)
    name = name.mask(rows["arm"].isin(wanted.labels), words("arm", {}))
    # A model is named only where two have the same method.
    # A trivial policy is one line across data sets, whichever model it was stored beside.
    apart = rows["dataset"].where(rows["method"].isin(TRIVIAL), "")
    alike = rows.groupby([name, apart])["model"].transform("nunique") > 1
    known = (STUDIES[study].benchmark.metrics.items() for study in rows["study"].unique())
    label = words("metric", LABELS | {key: one.label for pairs in known for key, one in pairs})
    rows = rows.assign(measure=label, title=words("dataset", DATASETS))
    if rows["dataset"].nunique() > 1:
        label = rows["title"] + ": " + label
    label = label.where(rows["sample"] == "", label + " (" + rows["sample"] + ")")
    name = name.mask(alike, name + " (" + words("model", {}) + ")")
    for column in ("study", "source"):  # if nothing else tells them apart
        twice = name.isin(name[rows.groupby([name, label])[column].transform("nunique") > 1])
        name = name.mask(twice, name + " (" + rows[column].map(str) + ")")
    rows = rows.assign(name=name, label=label)
    if rows.duplicated(["name", "label"]).any():
        raise UserError("Two of the chosen results have the same names. Give them other labels.")
    return rows.sort_values(["arm_order", "model_order", "dataset_order", "metric_order"])


def _texts(numbers: pd.Series, wanted: Selection) -> pd.Series:
    scaled = numbers * (100 if wanted.percent else 1)
    return scaled.map(lambda number: f"{number:z.{wanted.digits}f}")


def _cells(rows: pd.DataFrame, columns: Sequence[str], wanted: Selection) -> pd.Series:
    """Write the columns of a value and of its interval's ends as one text."""
    value, low, high = (_texts(rows[column], wanted) for column in columns)
    intervals = " [" + low + ", " + high + "]" if wanted.intervals else ""
    return (value + intervals).where(rows[columns[0]].notna(), NOTHING)


def _with_marks_in_columns(
    table: pd.DataFrame, rows: pd.DataFrame, wanted: Selection
) -> pd.DataFrame:
    """CSV has neither a caption nor bold type, so it gets the differences themselves."""
    if not wanted.against:
        return table
    values = as_table(rows.drop(columns="mark"), wanted)
    with_intervals = wanted.model_copy(update={"intervals": True})
    gaps = tables.wide_table(rows.assign(cell=_cells(rows, marks.GAP, with_intervals)))
    columns = {"Method": values["Method"]}
    for label in labels_in(rows):
        is_best = [(name, label) in table.attrs["bold"] for name in values["Method"]]
        columns |= {label: values[label], f"{label}, less {wanted.against}": gaps[label]}
        columns[f"{label}, is best"] = pd.Series(is_best)
    return pd.DataFrame(columns)


def _usual_caption(rows: pd.DataFrame, wanted: Selection) -> str:
    in_order = rows.sort_values(["dataset_order", "metric_order"])
    measures = in_order["measure"].unique()
    what = measures[0] if len(measures) == 1 else "Results"
    part = "" if wanted.slice == "all" else f", in the slice {wanted.slice}"
    unit = ", in percent" if wanted.percent else ""
    brackets = " Brackets are 95% intervals." if wanted.intervals else ""
    return f"{what} on {listed(in_order['title'].unique())}{part}{unit}.{brackets}"


def _having(rows: pd.DataFrame, column: str, names: Iterable[str], kind: str = "") -> pd.DataFrame:
    """The rows with these names, or with any if there are none, and each name's place."""
    present = list(rows[column].unique())
    order = list(dict.fromkeys(names)) or present
    if absent := [name for name in order if name not in present]:
        raise UserError(unknown(kind or column, absent[0], present))
    rows = rows[rows[column].isin(order)]
    return rows.assign(**{f"{column}_order": rows[column].map(order.index)})


def labels_in(rows: pd.DataFrame) -> list[str]:
    return list(rows.sort_values(["dataset_order", "metric_order"])["label"].unique())


def stamp_for(rows: pd.DataFrame) -> str:
    runs = rows[["study", "scale"]].drop_duplicates().to_numpy()
    stamps = (read_study_spec(study).stamp_at(scale) for study, scale in runs)
    return with_outdated(next(filter(None, stamps), ""), rows.loc[rows["outdated"], "study"])
