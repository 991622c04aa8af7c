"""Where a data set is, and what its columns mean."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import Field

from whentoask.core.errors import UserError, unknown
from whentoask.core.schema import Settings
from whentoask.core.sheets import as_heading
from whentoask.planning.config import Word

Split = Literal["train", "dev", "test"]
REQUIRED = ("question", "ambiguous")
OPTIONAL = ("answer", "id", "context", "history", "clarifying_question", "reply")
OPTIONAL += ("answer_after_reply", "group", "split")  # type: ignore[assignment]
# What released data sets call the two that are required, likeliest first.
USUAL_NAMES = {
    "question": ("^question$", "question$", "query|prompt|request|task|utterance", "instruction$"),
    "ambiguous": ("ambig|vague", "clear|clari", "label"),
}


class Layout(Settings):
    path: Path | None = None
    splits: dict[Split, Path] = Field(default_factory=dict)  # or a file for each
    hub: str | None = None  # or a data set on the Hugging Face Hub, perhaps with a `subset`
    subset: str | None = None
    revision: Word | None = None
    function: str | None = None  # or a plug-in that yields rows

    rows: str | None = None  # the key under which a JSON file has them
    columns: dict[str, Word | list[Word]] = Field(default_factory=dict)  # their names for ours
    ambiguous_when: list[Word | bool] = Field(default_factory=list)  # by default, yes
    slices: list[Word] = Field(default_factory=list)

    @property
    def origins(self) -> list[object]:
        return [given for given in (self.path, self.splits, self.hub, self.function) if given]

    def headings(self) -> dict[str, list[str]]:
        """For each of our columns, the dotted paths at which a row has it."""
        for name in self.columns.keys() - {*REQUIRED, *OPTIONAL}:
            raise UserError(unknown("column", name, (*REQUIRED, *OPTIONAL)))
        theirs = {
            name: [as_heading(one) for one in ([given] if isinstance(given, str) else given)]
            for name, given in self.columns.items()
        }
        # A group may be read off any other column. No other meaning is shared.
        used = [(name, path) for name, paths in theirs.items() for path in paths if name != "group"]
        found = {name: [name] for name in REQUIRED}
        found |= {
            name: [name] * all(path != name for _, path in used) for name in OPTIONAL
        } | theirs
        for name, path in used:
            for other in (
                ours for ours in found if ours not in (name, "group") and path in found[ours]
            ):
                raise UserError(f"The column {path!r} would be both `{name}` and `{other}`.")
        return found


def likely_options(present: Collection[str], headings: dict[str, list[str]]) -> str:
    """A sentence with the options that map the required columns, if their names give them away."""
    options = []
    for name in (name for name in REQUIRED if headings[name][0] not in present):
        candidates = [
            path for path in present if not re.search("histor|clarification_|clarifying", path)
        ]
        matches = (
            path for usual in USUAL_NAMES[name] for path in candidates if re.search(usual, path)
        )
        if not (found := next(matches, None)):
            return " Say which is which, as in --column question=NAME."
        options.append(f"--column {name}={found}")
        if name == "ambiguous" and re.search("(?<!un)clear", found):
            options.append("--ambiguous-when no")
    return f" Try: {' '.join(options)}" * bool(options)
