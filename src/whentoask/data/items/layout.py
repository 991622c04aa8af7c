"""Where a data set is, what its columns mean, and which of its labels call for a question."""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field

from whentoask.core.errors import UserError, unknown
from whentoask.core.settings import Settings
from whentoask.core.text.verdicts import yes_or_no
from whentoask.data.rows import WHOLE_LIST, Entry, look_up
from whentoask.data.sheets import Required, as_heading
from whentoask.planning.config import Word

Split = Literal["train", "dev", "test"]
Headings = dict[str, list[str]]  # for each of our columns, the dotted paths at which a row has it
REQUIRED = ("question", "ambiguous")
OPTIONAL = ("answer", "id", "context", "history", "clarifying_question", "reply")
OPTIONAL += ("answer_after_reply", "group", "split")  # type: ignore[assignment]
CLEAR = "clear_question"  # which stands in for the label
COLUMNS = (*REQUIRED, CLEAR, *OPTIONAL)
# These stand in for `question`.
CHATS = ("messages", "conversations", "conversation", "dialogue", "dialog", "chat")

LABELS_SHOWN = 12
Reading = Callable[[str], bool | None]  # None for a label that cannot be read


class LayoutError(UserError):
    """The rows may well be sound, but the options do not say how to read them."""


class Layout(Settings):
    """The options that say where a data set's rows are, and how to read them."""

    path: Path | None = None
    splits: dict[Split, Path] = Field(default_factory=dict)  # or a file for each
    hub: str | None = None  # or a data set on the Hugging Face Hub, perhaps with a `subset`
    subset: str | None = None
    revision: Word | None = None
    function: str | None = None  # or a plug-in that yields rows

    rows: str | None = None  # the key under which a JSON file has them
    columns: dict[str, Word | list[Word]] = Field(default_factory=dict)  # their names for ours
    ambiguous_when: list[Word | bool] = Field(default_factory=list)  # by default, yes
    # Job keys hold a benchmark's layout, so this is left out of it while it is false.
    all_ambiguous: bool = Field(False, exclude_if=operator.not_)
    slices: list[Word] = Field(default_factory=list)

    @property
    def origins(self) -> list[object]:
        return [given for given in (self.path, self.splits, self.hub, self.function) if given]

    def mapped(self) -> Headings:
        """The columns that the options name."""
        for name in self.columns:
            if name not in COLUMNS:
                raise UserError(unknown("column", name, COLUMNS))
        if self.all_ambiguous and (self.ambiguous_when or {"ambiguous", CLEAR} & {*self.columns}):
            raise UserError(
                "--all-ambiguous is for a file without labels or clear wordings, so it cannot go "
                f"with --ambiguous-when, or with a column for `ambiguous` or `{CLEAR}`."
            )
        return {name: list(map(as_heading, self.as_typed(name))) for name in self.columns}

    def as_typed(self, name: str) -> list[str]:
        given = self.columns.get(name, [])
        return [given] if isinstance(given, str) else given

    def required(self) -> Required:
        """The columns by which a header or a row is known, each with those that may stand in."""
        mapped = self.mapped()
        required = [tuple(mapped.get("question", [])[:1]) or ("question", *CHATS)]
        required += [
            tuple(paths[:1]) for name, paths in mapped.items() if name in ("ambiguous", CLEAR)
        ]
        if len(required) == 1 and not self.all_ambiguous:
            required.append(("ambiguous", CLEAR))
        return required

    def headings(self, present: Collection[str]) -> Headings:
        """Find our columns in a file that has these. One without a label has no `ambiguous`."""
        mapped = self.mapped()
        # A group may be read off any other column. No other meaning is shared.
        used = [(name, path) for name, paths in mapped.items() for path in paths if name != "group"]
        taken = {path.removesuffix(f".{WHOLE_LIST}") for _, path in used}
        free = set(present) - taken

        headings: Headings = {name: [] if name in taken else [name] for name in OPTIONAL}
        question = next((name for name in ("question", *CHATS) if name in free), "question")
        headings |= {"question": [question], "ambiguous": ["ambiguous"], CLEAR: []}
        if "ambiguous" not in free and "ambiguous" not in mapped and not self.ambiguous_when:
            if self.all_ambiguous:
                headings["ambiguous"] = []
            elif CLEAR in mapped or CLEAR in free:
                headings |= {"ambiguous": [], CLEAR: [CLEAR]}
        headings |= mapped

        for name, path in used:
            for other, paths in headings.items():
                if other not in (name, "group") and path in paths:
                    raise UserError(f"The column {path!r} would be both `{name}` and `{other}`.")
        return headings


def labels_in(entries: Iterable[Entry], path: str) -> Counter[str]:
    return Counter(label_of(look_up(entry.values, path)) for entry in entries if not entry.problem)


def label_of(value: object) -> str:
    return "" if value is None else str(value).strip().casefold()


def reading_of(seen: Counter[str], layout: Layout) -> Reading:
    """Return how to read the labels of a whole data set, or refuse if the options do not say."""
    counts = ", ".join(
        f"{label[:40]!r} ({count})" for label, count in seen.most_common(LABELS_SHOWN)
    )
    wanted = list(map(label_of, layout.ambiguous_when))
    if not wanted:
        # A few among many are slips, which are named with their lines.
        unread = sum(count for label, count in seen.items() if label and yes_or_no(label) is None)
        if 2 * unread > seen.total():
            raise LayoutError(
                f"`ambiguous` has the labels {counts}, and not yes and no. Say which of them call "
                "for a question, with --ambiguous-when LABEL for each."
            )
        return yes_or_no
    meant, present = set(map(_meaning, wanted)), set(map(_meaning, seen))
    if seen and (absent := [label for label in wanted if _meaning(label) not in present]):
        raise UserError(
            f"No row has the label {' or '.join(map(repr, absent))}. The labels are {counts}."
        )
    return lambda label: _meaning(label) in meant if label else None


def _meaning(label: str) -> object:
    return label if (truth := yes_or_no(label)) is None else truth
