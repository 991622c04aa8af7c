"""From a user's file to items in three splits, or to a list of all that is wrong with it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whentoask.benchmarks.user_file.rows import Entry, read_entries
from whentoask.core.errors import UserError, listing, unknown
from whentoask.core.sheets import as_heading
from whentoask.core.shuffle import shuffled
from whentoask.core.yes_no import yes_or_no
from whentoask.environments.items.records import Item
from whentoask.environments.questions.queries import STOCK_QUESTION, Clarification, plain

REQUIRED = ("question", "ambiguous", "answer")
OPTIONAL = ("id", "context", "clarifying_question", "reply", "group", "split")
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
}
TEST_SHARE, DEV_SHARE = 0.25, 0.15  # of the groups, in a file that names no splits
PROBLEMS_SHOWN = 200
_UNWRITABLE = re.compile(r"[\x00\ud800-\udfff]")


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, list[Item]]  # each in a fixed random order, so that its start is a sample
    names_its_splits: bool
    ignored: list[str]  # headings

    @property
    def items(self) -> list[Item]:
        return [item for split in self.splits.values() for item in split]


def read_dataset(path: Path, columns: Mapping[str, str]) -> Dataset:
    """Read and check a user's file. `columns` gives the file's own name for any of our columns."""
    headings = _headings(columns)
    required = [headings[name] for name in REQUIRED]
    entries = read_entries(path.expanduser(), required, set(headings.values()) - {""})
    present = {heading for entry in entries for heading in entry.values}
    for name in (*REQUIRED, *columns) if present else ():
        if headings[name] not in present:
            raise UserError(f"{path}: {unknown('column', headings[name], present)}")
    reader = _Reader(
        headings, has_splits=any(entry.values.get(headings["split"]) for entry in entries)
    )
    problems = [
        f"line {entry.line}: {problem}" for entry in entries for problem in reader.add(entry)
    ]
    if problems or not entries:
        raise listing(f"{path} cannot be used yet:", problems or ["it has no rows"], PROBLEMS_SHOWN)
    splits = reader.splits()
    if not splits["test"]:
        raise UserError(f"No row of {path} has the split `test`, so there is nothing to test on.")
    return Dataset(splits, reader.has_splits, sorted(present - set(headings.values())))


def _headings(columns: Mapping[str, str]) -> dict[str, str]:
    for name in columns.keys() - {*REQUIRED, *OPTIONAL}:
        raise UserError(unknown("column", name, REQUIRED + OPTIONAL))
    theirs = {name: as_heading(heading) for name, heading in columns.items()}
    # A column that has been given one meaning does not keep another by its name.
    free = {name: "" if name in theirs.values() else name for name in OPTIONAL}
    headings = {name: name for name in REQUIRED} | free | theirs
    for name, heading in theirs.items():
        for other in (ours for ours in headings if ours != name and headings[ours] == heading):
            raise UserError(f"The column {heading!r} would be both `{name}` and `{other}`.")
    return headings


class _Reader:
    def __init__(self, headings: dict[str, str], has_splits: bool) -> None:
        self.headings, self.has_splits = headings, has_splits
        self.items: list[tuple[Item, str]] = []
        self.ids: dict[str, int] = {}  # each with its line
        self.first_seen: dict[tuple[str, str], tuple[str, int]] = {}  # in which split, and line

    def add(self, entry: Entry) -> Iterator[str]:
        """Take a row, and say what is wrong with it."""
        if entry.problem:
            yield entry.problem
            return
        values = {name: _texts(entry.values.get(theirs)) for name, theirs in self.headings.items()}
        for name, texts in values.items():
            if texts is None or (len(texts) > 1 and name != "answer"):
                several = ", or a list of such" * (name == "answer")
                yield f"`{name}` must be text without NUL characters{several}"
                return
        row = {name: texts[0] if texts else "" for name, texts in values.items()}
        ambiguous, split = yes_or_no(row["ambiguous"]), SPLITS.get(row["split"].lower(), "")
        if not row["question"]:
            yield "`question` is empty"
        if ambiguous is None:
            yield f"`ambiguous` must be yes or no, not {row['ambiguous'][:40]!r}"
        if ambiguous is False and not row["answer"]:
            yield "`answer` is empty, and the question is not ambiguous"
        if self.has_splits and not split:
            yield f"`split` must be train, dev or test, not {row['split'][:40]!r}"
        if row["clarifying_question"].isdigit():
            yield "`clarifying_question` is a number. If it is part of the answer, add quotes"
        item = _item(row, values["answer"] or [], bool(ambiguous), len(self.items) + 1)
        if item.id in self.ids:
            yield f"the id {item.id!r} is on line {self.ids[item.id]} too"
        self.ids.setdefault(item.id, entry.line)
        self.items.append((item, split))
        yield from self._leaks(row, split, entry.line)

    def splits(self) -> dict[str, list[Item]]:
        groups = shuffled({item.group for item, _ in self.items})
        tested = max(round(TEST_SHARE * len(groups)), 1)
        names = ["test"] * tested + ["dev"] * int(DEV_SHARE * len(groups))
        drawn = dict(zip(groups, names, strict=False))
        found: dict[str, list[Item]] = {"train": [], "dev": [], "test": []}
        for item, split in shuffled(self.items, lambda pair: pair[0].id):
            found[split or drawn.get(item.group, "train")].append(item)
        return found

    def _leaks(self, row: dict[str, str], split: str, line: int) -> Iterator[str]:
        wording = ("the same question and context", _wording(row))
        if self.has_splits:
            group = [(f"the group {row['group']!r}", "")] * bool(row["group"])
            for key in [*group, wording] if split else ():
                earlier, at = self.first_seen.setdefault(key, (split, line))
                if earlier != split:
                    yield f"{key[0]} leaks: it is in {split} here, and in {earlier} on line {at}"
                    return
        else:
            earlier, at = self.first_seen.setdefault(wording, (row["group"], line))
            if earlier != row["group"]:
                yield f"line {at} has {wording[0]} in another group, so it could leak"


def _item(row: dict[str, str], answers: list[str], ambiguous: bool, number: int) -> Item:
    reply = row["reply"] if ambiguous and row["reply"] and answers else None
    clarification = Clarification(
        question=row["clarifying_question"] or STOCK_QUESTION, reply=reply
    )
    return Item(
        id=row["id"] or f"row {number}",
        question=row["question"],
        self_contained=f"{row['question']} {reply or ''}".strip(),
        clarification=clarification if ambiguous else None,
        group=row["group"] or _wording(row),
        context=row["context"],
        answers=answers,
    )


def _wording(row: dict[str, str]) -> str:
    """Hash a question's wording, which may stand for its group in the text-free outcomes."""
    text = f"{plain(row['context'])}\n{plain(row['question'])}"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _texts(value: Any) -> list[str] | None:
    """A cell or a JSON value as texts that are not empty, or None if it is something else."""
    texts = []
    for part in value if isinstance(value, list) else [value]:
        text = str(part).lower() if isinstance(part, bool) else "" if part is None else part
        if not isinstance(text, str) or _UNWRITABLE.search(text):
            return None
        texts += [text.strip()] * bool(text.strip())
    return texts
