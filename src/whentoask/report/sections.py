"""What a notebook hands to the paper, as it is stored beside the executed notebook."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

ACROSS = "across"  # the notebook and the section that are of no one study
SMALLER = "_on_a_smaller_sample"  # ends the name of a table whose results are on fewer items
Kind = Literal["figure", "table", "quotation"]


class Exhibit(BaseModel):
    name: str
    kind: Kind
    file: str  # relative to the report's folder
    caption: str
    departures: list[str]
    headings: list[str] = []
    lines: list[list[str]] = []
    arms: list[list[str]] = []  # for each line, those behind its numbers, which are its last cells
    finding: str = ""  # a sentence that the notebook has computed, and that goes before it


class Section(BaseModel):
    """A notebook's exhibits, in the order in which the paper shows them."""

    exhibits: list[Exhibit] = []


def section_file(destination: Path, name: str) -> Path:
    return destination / "notebooks" / f"{name}.json"
