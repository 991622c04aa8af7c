"""From a data set's rows to items in three splits, or to a list of all that is wrong with it."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from whentoask.core.errors import UserError, listing, shortened
from whentoask.core.odd_rows import OddRows, is_pinned
from whentoask.core.rows import Entry, look_up
from whentoask.core.sheets import as_heading
from whentoask.core.shuffle import shuffled
from whentoask.core.yes_no import yes_or_no
from whentoask.environments.items.reading.fields import FieldError, Row, hashed, texts_of
from whentoask.environments.items.reading.layout import Layout
from whentoask.environments.items.reading.sources import read_parts
from whentoask.environments.items.records import Item

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
}
TEXTS = ("question", "context", "history", "clarifying_question", "reply", "answer")
IS_HASHED = re.compile("[0-9a-f]{16}")  # as a long group is already
TEST_SHARE, DEV_SHARE = 0.25, 0.15  # of the groups, in a file that names no splits
PROBLEMS_SHOWN, LABELS_SHOWN, MOST_SLICES = 200, 12, 50


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, list[Item]]  # each in a fixed random order, so that its start is a sample
    items: list[Item]  # as the rows came, with any that no split has
    names_its_splits: bool
    remarks: list[str]
    copies: dict[str, str]  # for each test item that repeats one of another group, that group


class _Read(NamedTuple):
    item: Item
    split: str
    wording: str
    entry: Entry


def read_dataset(
    layout: Layout, flattened: Callable[[dict], dict] | None = None, odd: OddRows | None = None
) -> Dataset:
    reader = _Reader(layout)
    for name, split, entries in read_parts(layout, flattened):
        by_row = list(reader.add(entries, split))
        if odd and by_row and is_pinned(Path(name)):
            odd.leave_out(Path(name), "row", list(map("; ".join, by_row)), len(entries))
        elif by_row or not entries:
            problems = [problem for row in by_row for problem in row] or ["it has no rows"]
            raise listing(f"{name} cannot be used yet:", problems, PROBLEMS_SHOWN)
    return reader.finish(name)


def read_own_dataset(layout: Layout) -> Dataset:
    """Read a user's data set. A copy of a test item is no new evidence, so it joins that group."""
    dataset = read_dataset(layout)
    for item in dataset.splits["test"]:
        item.group = dataset.copies.get(item.id, item.group)
    headings = layout.headings()
    if any({*headings["group"]} & {*headings[name]} for name in TEXTS):
        for item in dataset.items:
            item.group = item.group if IS_HASHED.fullmatch(item.group) else hashed(item.group)
    return dataset


class _Reader:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.headings = layout, layout.headings()
        self.read: list[_Read] = []
        self.first_with: dict[str, Entry] = {}  # by id
        self.repeats: Counter[str] = Counter()
        self.unused: set[str] = set()

    def add(self, entries: list[Entry], split: str) -> Iterator[list[str]]:
        """Take the sound rows, and yield what is wrong with each of the others."""
        sound = [entry for entry in entries if not entry.problem]
        labels = [look_up(entry.values, self.headings["ambiguous"][0]) for entry in sound]
        is_ambiguous = _reading_of(Counter(map(_label, labels)), self.layout)
        has = {
            name: any(
                look_up(entry.values, path) for entry in sound for path in self.headings[name]
            )
            for name in ("answer", "split")
        }
        paths = [*(path for paths in self.headings.values() for path in paths), *self.layout.slices]
        known = {part for path in map(as_heading, paths) for part in (path, path.partition(".")[0])}
        self.unused |= {heading for entry in sound for heading in entry.values} - known
        for entry in entries:
            before = len(self.read)
            try:
                problems = (
                    [entry.problem]
                    if entry.problem
                    else list(self._add(entry, split, is_ambiguous, has))
                )
            except FieldError as error:
                problems = [str(error)]
            if problems:
                del self.read[before:]
                yield [f"{entry.place}: {problem}" for problem in problems]

    def _add(
        self,
        entry: Entry,
        split: str,
        is_ambiguous: Callable[[str], bool | None],
        has: dict[str, bool],
    ) -> Iterator[str]:
        row = Row(entry.values, self.headings)
        label, named = row.one("ambiguous"), split or row.one("split")
        ambiguous, wording = is_ambiguous(label.casefold()), row.wording()
        name = row.one("id") or f"row {len(self.read) + 1}"
        if (first := self.first_with.setdefault(name, entry)) is not entry:
            if first.values != entry.values and not split:
                yield f"the id {name!r} is on {first.place} too"
            self.repeats[name] += 1
            name += f"#{self.repeats[name] + 1}"
        item = row.item(name, bool(ambiguous), wording)
        item.decision_only = not has["answer"] and not row.all("answer_after_reply")
        for column in self.layout.slices:
            values = texts_of(look_up(entry.values, as_heading(column)), column)
            item.slices += [
                f"{as_heading(column)}={' '.join(value.split())[:40]}" for value in values
            ]
        self.read.append(_Read(item, SPLITS.get(named.lower(), ""), wording, entry))

        if not item.question:
            yield "`question` is empty"
        if ambiguous is None:
            yield f"`ambiguous` must be yes or no, not {label[:40]!r}"
        if ambiguous is False and has["answer"] and not item.answers:
            yield "`answer` is empty, and the question is not ambiguous"
        if (has["split"] or split) and not self.read[-1].split:
            yield f"`split` must be train, dev or test, not {named[:40]!r}"
        if any(map(str.isdigit, row.all("clarifying_question"))):
            yield "`clarifying_question` is a number. If it is part of the answer, add quotes"

    def finish(self, name: str) -> Dataset:
        items = [read.item for read in self.read]
        if len(values := {part for item in items for part in item.slices}) > MOST_SLICES:
            raise UserError(f"{name} would have {len(values):,} slices. The most is {MOST_SLICES}.")
        names_its_splits = any(read.split for read in self.read)
        drawn = {} if names_its_splits else _drawn({item.group for item in items})
        by_split: dict[str, list[_Read]] = {"test": [], "dev": [], "train": []}
        for read in shuffled(self.read, lambda read: read.item.id):
            by_split[read.split or drawn.get(read.item.group, "train")].append(read)
        if not by_split["test"]:
            raise UserError(
                f"No row of {name} has the split `test`, so there is nothing to test on."
            )

        splits, taken = {}, set[str]()  # an earlier split keeps whatever two of them have
        for split, own in by_split.items():
            splits[split] = [
                read.item for read in own if taken.isdisjoint((read.item.group, read.wording))
            ]
            taken.update(mark for read in own for mark in (read.item.group, read.wording))
        leaks = len(items) - sum(map(len, splits.values()))
        repeats, unused = self.repeats.total(), shortened(", ".join(sorted(self.unused)))
        copies = dict(_copies(by_split["test"]))
        remarks = {
            f"{repeats} rows repeat an earlier id, and are kept under one of their own.": repeats,
            f"{leaks} rows are left out of training and tuning, since their group or their "
            "question and context would leak from another split.": leaks,
            f"{len(copies)} test rows repeat the question and context of a row in another group, "
            "and are counted in that group.": copies,
            f"Not used: {unused}. A column can be mapped to one of ours.": unused,
        }
        splits = {split: splits[split] for split in ("train", "dev", "test")}
        due = [text for text in remarks if remarks[text]]
        return Dataset(splits, items, names_its_splits, due, copies)


def _copies(split: list[_Read]) -> Iterator[tuple[str, str]]:
    group_with: dict[str, str] = {}  # by wording
    for read in split:
        if (group := group_with.setdefault(read.wording, read.item.group)) != read.item.group:
            yield read.item.id, group


def _drawn(groups: set[str]) -> dict[str, str]:
    names = ["test"] * max(round(TEST_SHARE * len(groups)), 1) + ["dev"] * int(
        DEV_SHARE * len(groups)
    )
    return dict(zip(shuffled(groups), names, strict=False))


def _label(value: object) -> str:
    return "" if value is None else str(value).strip().casefold()


def _reading_of(seen: Counter[str], layout: Layout) -> Callable[[str], bool | None]:
    """How to read a label. If these cannot be read, refuse, and say which option would do."""
    wanted = list(map(_label, layout.ambiguous_when))

    def meaning(label: str) -> object:
        return label if (truth := yes_or_no(label)) is None else truth

    counts = ", ".join(
        f"{label[:40]!r} ({count})" for label, count in seen.most_common(LABELS_SHOWN)
    )
    unread = [label for label in seen if label and yes_or_no(label) is None]
    if wanted and seen and set(map(meaning, wanted)).isdisjoint(map(meaning, seen)):
        raise UserError(
            f"No row has the label {' or '.join(map(repr, wanted))}. The labels are {counts}."
        )
    # A few among many are slips, which are named with their lines.
    if not wanted and 2 * sum(seen[label] for label in unread) > seen.total():
        denied = ("no", "un", "clear")
        likely = [one for one in unread if one == "unclear" or not one.startswith(denied)] or unread
        options = " ".join(
            f"--ambiguous-when {shlex.quote(one[:40])}" for one in likely[:LABELS_SHOWN]
        )
        raise UserError(
            f"`ambiguous` has the labels {counts}, and not yes and no. Say which of them call for "
            f"a question, as in: {options}"
        )
    meant = set(map(meaning, wanted))
    return (lambda label: meaning(label) in meant if label else None) if wanted else yes_or_no
