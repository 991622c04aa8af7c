"""What a notebook hands to the paper: figures, tables and quotations, each with its caption."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image, display
from matplotlib.figure import Figure
from pydantic import BaseModel

from whentoask.files import atomic, write_text
from whentoask.report import tables
from whentoask.report.ledger import Measure
from whentoask.report.plots import use_style
from whentoask.report.spreadsheets import read_csv, write_csv
from whentoask.report.study_results import StudyResults
from whentoask.report.wording import TRIVIAL

# Without its date, the same figure is the same bytes.
FORMATS: dict[str, dict] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


class Exhibit(BaseModel):
    name: str
    kind: Literal["figure", "table", "quotation"]
    file: str  # relative to the report's folder
    caption: str
    departures: list[str]
    headings: list[str] = []
    lines: list[list[str]] = []


class Section(BaseModel):
    """A study's exhibits, in the order in which the paper shows them."""

    exhibits: list[Exhibit] = []


class Exhibits:
    def __init__(self, study: str, source: str, destination: str) -> None:
        use_style()
        self.results = StudyResults(Path(source), study)
        self.destination = Path(destination)
        metrics = read_csv(self.destination / "metrics.csv")
        self.metrics = metrics[metrics["study"] == study]
        self.section = Section()
        self.demo = self.results.index.scale == "demo"

    def figure(self, name: str, figure: Figure, data: pd.DataFrame, caption: str) -> None:
        """Save a figure in each format, beside the rows that it draws."""
        if self.demo:
            figure.suptitle("demo data", x=0.995, ha="right", color="#D55E00", fontsize=8)
        path = self._path("figures", name)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # or each format would be laid out a little differently
        for suffix, metadata in FORMATS.items():
            with atomic(path.with_suffix(f".{suffix}")) as draft:
                figure.savefig(draft, dpi=200, metadata=metadata)
        plt.close(figure)
        write_csv(data, path.with_suffix(".csv"))
        self._add("figure", path.with_suffix(".svg"), caption, data)
        display(Image(path.with_suffix(".png"), width=700))

    def table(self, name: str, table: pd.DataFrame, data: pd.DataFrame, caption: str) -> None:
        """Save a table as it is to be read. `data` holds the rows of metrics.csv behind it."""
        path = self._path("tables", name).with_suffix(".csv")
        write_csv(table, path)
        self._add("table", path, caption, data, table)
        display(table)

    def by_method(
        self,
        name: str,
        rows: pd.DataFrame,
        columns: Mapping[str, pd.Series],
        caption: str,
        heading: str = "Method",
    ) -> None:
        """A table of the rows that these columns pick, unless this run has none of them."""
        shown = rows[pd.concat(columns, axis="columns").any(axis="columns")]
        if len(shown):
            table = tables.by_method(shown, columns).rename(columns={"Method": heading})
            self.table(name, table, shown, caption)

    def quotation(self, name: str, table: pd.DataFrame, caption: str) -> None:
        """Running text, such as a dialogue or some examples, unless there is none."""
        if table.empty:
            return
        path = self._path("figures", name).with_suffix(".csv")
        write_csv(table, path)
        self._add("quotation", path, caption, pd.DataFrame(), table)
        display(table)

    def save(self) -> None:
        path = self.destination / "notebooks" / f"{self.results.study}.json"
        write_text(path, self.section.model_dump_json(indent=1))

    def _path(self, folder: str, name: str) -> Path:
        return self.destination / folder / self.results.study / name

    def _add(
        self,
        kind: Literal["figure", "table", "quotation"],
        path: Path,
        caption: str,
        data: pd.DataFrame,
        table: pd.DataFrame | None = None,
    ) -> None:
        rows = data.reindex(columns=list(Measure.model_fields)).dropna().drop_duplicates()
        # A trivial policy may speak with the words of another method.
        lender = self.results.ledger.trivial_policies_use
        rows["method"] = rows["method"].replace(dict.fromkeys(TRIVIAL, lender) if lender else {})
        measures = [Measure.model_validate(row) for row in rows.to_dict("records")]
        exhibit = Exhibit(
            name=path.stem,
            kind=kind,
            file=path.relative_to(self.destination).as_posix(),
            caption=caption,
            departures=self.results.ledger.touching(self.results.index.scale, measures),
        )
        if table is not None:
            exhibit.headings, exhibit.lines = list(table.columns), table.astype(str).values.tolist()
        # By name, so that running a cell again replaces its exhibit.
        by_name = {one.name: one for one in [*self.section.exhibits, exhibit]}
        self.section.exhibits = list(by_name.values())
