"""From a data set's rows to items in three splits, or to a list of all that is wrong with it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from whentoask.core.collector import without_collecting
from whentoask.core.errors import UserError, listing, shortened
from whentoask.data.folds import shuffled
from whentoask.data.items.fields import FieldError, ItemRow, Wording, hashed
from whentoask.data.items.hints import Hints
from whentoask.data.items.layout import (
    CLEAR,
    Headings,
    Layout,
    LayoutError,
    Reading,
    labels_in,
    reading_of,
)
from whentoask.data.items.sources import MappedPart, Part, read_parts
from whentoask.data.odd_rows import OddRows, is_pinned
from whentoask.data.records import Item
from whentoask.data.rows import Entry, look_up

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
}
TEXTS = ("question", CLEAR, "context", "history", "clarifying_question", "reply", "answer")
IS_HASHED = re.compile("[0-9a-f]{16}")  # as a long group is already
TEST_SHARE, DEV_SHARE = 0.25, 0.15  # of the groups, in a file that names no splits
PROBLEMS_SHOWN, MOST_SLICES = 200, 50


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, list[Item]]  # each in a fixed random order, so that its start is a sample
    items: list[Item]  # as the rows came, with any that no split has
    names_its_splits: bool
    remarks: list[str]
    copies: dict[str, str]  # for each test item that repeats one of another group, that group
    groups_are_texts: bool  # of the data's own, such as its questions


@dataclass(slots=True)
class _Read:
    """A row. If it has two wordings, its two items stay together wherever it goes."""

    name: str
    group: str
    split: str
    items: list[Item]
    wordings: tuple[str, ...]  # their digests


@without_collecting()
def read_dataset(
    layout: Layout, flattened: Callable[[dict], dict] | None = None, odd: OddRows | None = None
) -> Dataset:
    parts = read_parts(layout, flattened)
    hints = Hints(parts, _read)
    try:
        dataset = _read(parts, layout, odd)
    except LayoutError as error:
        raise UserError(f"{error}{hints.for_refusal(layout)}") from None
    dataset.remarks.extend(hints.remarks(layout))
    return dataset


def read_own_dataset(layout: Layout) -> Dataset:
    """Read a user's data set. A copy of a test item is no new evidence, so it joins that group."""
    dataset = read_dataset(layout)
    for item in dataset.splits["test"]:
        if item.id in dataset.copies:
            item.group = dataset.copies[item.id]
    if dataset.groups_are_texts:
        for item in dataset.items:
            item.group = item.group if IS_HASHED.fullmatch(item.group) else hashed(item.group)
    return dataset


def _read(parts: list[Part], layout: Layout, odd: OddRows | None = None) -> Dataset:
    tables = [MappedPart(part, layout) for part in parts]
    labels: Counter[str] = Counter()
    for table in tables:
        table.check()
        for path in table.headings["ambiguous"][:1]:
            labels += labels_in(table.entries, path)
    reader = _Reader(layout, cache(reading_of(labels, layout)))
    for table in tables:
        name, by_row = table.part.name, list(reader.add(table))
        if odd and by_row and is_pinned(Path(name)):
            odd.leave_out(Path(name), "row", list(map("; ".join, by_row)), len(table.entries))
        elif by_row or not table.entries:
            problems = [problem for row in by_row for problem in row] or ["it has no rows"]
            raise listing(f"{name} cannot be used yet:", problems, PROBLEMS_SHOWN)
    return reader.finish(name)


class _Reader:
    def __init__(self, layout: Layout, is_ambiguous: Reading) -> None:
        self.layout, self.is_ambiguous = layout, is_ambiguous
        self.read: list[_Read] = []
        self.first_with: dict[str, Entry] = {}  # by id
        self.repeats: Counter[str] = Counter()
        self.unused: set[str] = set()
        self.groups_are_texts = False
        self.rows = self.unpaired = self.follow_ups = 0

    def add(self, table: MappedPart) -> Iterator[list[str]]:
        """Take the sound rows, and yield what is wrong with each of the others."""
        headings = table.filled()
        sound = [entry.values for entry in table.entries if not entry.problem]
        has_answers, has_splits = (
            any(look_up(values, path) for path in headings[name] for values in sound)
            for name in ("answer", "split")
        )
        self.unused |= table.unused()
        self.groups_are_texts |= _groups_are_texts(table.headings)
        for entry in table.entries:
            self.rows += 1
            problems = [entry.problem]
            if not entry.problem:
                try:
                    row = ItemRow(entry.values, headings, self.layout.slices, has_answers)
                    problems = self._add(entry, row, table.part.split, has_answers, has_splits)
                except FieldError as error:
                    problems = [str(error)]
            if problems:
                yield [f"{entry.place}: {problem}" for problem in problems]

    def _add(
        self, entry: Entry, row: ItemRow, split: str, has_answers: bool, has_splits: bool
    ) -> list[str]:
        problems = []
        label, named = row.one("ambiguous"), split or row.one("split")
        ambiguous = self.is_ambiguous(label.casefold()) if row.headings["ambiguous"] else True
        wording = row.wording("question")
        name = row.one("id") or f"row {self.rows}"
        if (first := self.first_with.setdefault(name, entry)) is not entry:
            if first.values != entry.values and not split:
                problems.append(f"the id {name!r} is on {first.place} too")
            self.repeats[name] += 1
            name += f"#{self.repeats[name] + 1}"
        if row.headings[CLEAR]:
            items, wordings = self._twins(row, name, wording, bool(ambiguous))
        else:
            items, wordings = [row.item(name, wording, bool(ambiguous))], (wording.digest,)
        self.follow_ups += wording.follows_up

        if not items[0].question:
            problems.append("`question` is empty")
        if ambiguous is None:
            problems.append(f"`ambiguous` must be yes or no, not {label[:40]!r}")
        elif has_answers and not items[0].clarification and not items[0].answers:
            problems.append("`answer` is empty, and the question is not ambiguous")
        if (has_splits or split) and named.lower() not in SPLITS:
            problems.append(f"`split` must be train, dev or test, not {named[:40]!r}")
        if (asked := row.all("clarifying_question")) and any(map(str.isdigit, asked)):
            problems.append(
                "`clarifying_question` is a number. If it is part of the answer, add quotes"
            )
        if not problems:
            split = SPLITS.get(named.lower(), "")
            self.read.append(_Read(name, items[0].group, split, items, wordings))
        return problems

    def _twins(
        self, row: ItemRow, name: str, wording: Wording, ambiguous: bool
    ) -> tuple[list[Item], tuple[str, ...]]:
        """Return a row's items, the clear one first, and their wordings."""
        clear = row.wording(CLEAR)
        if not wording.question and not clear.question:
            raise FieldError(f"`question` and `{CLEAR}` are both empty")
        pair: tuple[Wording | None, Wording | None] = wording, clear
        if not wording.question:
            pair = None, clear
        elif not ambiguous or wording.digest == clear.digest:
            pair = None, wording
        elif not clear.question:
            pair = wording, None
        self.unpaired += None in pair
        return row.twins(name, *pair), tuple(one.digest for one in pair if one)

    def finish(self, name: str) -> Dataset:
        items = [item for read in self.read for item in read.items]
        if len(values := {part for item in items for part in item.slices}) > MOST_SLICES:
            raise UserError(f"{name} would have {len(values):,} slices. The most is {MOST_SLICES}.")
        names_its_splits = any(read.split for read in self.read)
        drawn = {} if names_its_splits else _drawn({read.group for read in self.read})
        by_split: dict[str, list[_Read]] = {"test": [], "dev": [], "train": []}
        for read in shuffled(self.read, lambda read: read.name):
            by_split[read.split or drawn.get(read.group, "train")].append(read)
        if not by_split["test"]:
            raise UserError(
                f"No row of {name} has the split `test`, so there is nothing to test on."
            )

        kept, taken = {}, set[str]()  # an earlier split keeps whatever two of them have
        for split, own in by_split.items():
            kept[split] = [
                read for read in own if read.group not in taken and taken.isdisjoint(read.wordings)
            ]
            if split != "train":
                taken.update(mark for read in own for mark in (read.group, *read.wordings))
        leaks = len(self.read) - sum(map(len, kept.values()))
        repeats, unused = self.repeats.total(), shortened(", ".join(sorted(self.unused)))
        copied = list(_copies(by_split["test"]))
        remarks = {
            f"{repeats} rows repeat an earlier id, and are kept under one of their own.": repeats,
            f"{leaks} rows are left out of training and tuning, since their group or their "
            "question and context would leak from another split.": leaks,
            f"{len(copied)} test rows repeat the question and context of a row in another group, "
            "and are counted in that group.": copied,
            f"{self.unpaired} rows give one item and not two, since a wording is empty, both are "
            "the same, or the label says that `question` is clear.": self.unpaired,
            f"{self.follow_ups} chats have several turns of the user, and the last is the "
            "question. If the label is about the first, pick that by its position, with a path "
            "such as messages.0.content.": self.follow_ups,
            f"Not used: {unused}. A column can be mapped to one of ours.": unused,
        }
        splits = {
            split: [item for read in kept[split] for item in read.items]
            for split in ("train", "dev", "test")
        }
        due = [text for text in remarks if remarks[text]]
        copies = {item.id: group for read, group in copied for item in read.items}
        return Dataset(splits, items, names_its_splits, due, copies, self.groups_are_texts)


def _groups_are_texts(headings: Headings) -> bool:
    texts = {path for name in TEXTS for path in headings[name]}
    chats = tuple(f"{path}." for name in ("question", CLEAR) for path in headings[name])
    return any(path in texts or path.startswith(chats) for path in headings["group"])


def _copies(split: list[_Read]) -> Iterator[tuple[_Read, str]]:
    group_with: dict[str, str] = {}  # by wording
    for read in split:
        group = next(filter(None, map(group_with.get, read.wordings)), read.group)
        for wording in read.wordings:
            group_with.setdefault(wording, group)
        if group != read.group:
            yield read, group


def _drawn(groups: set[str]) -> dict[str, str]:
    test, dev = max(round(TEST_SHARE * len(groups)), 1), int(DEV_SHARE * len(groups))
    return dict(zip(shuffled(groups), ["test"] * test + ["dev"] * dev, strict=False))
