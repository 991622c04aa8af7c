"""Write queries about a financial table by rule."""

import random
import re
from decimal import Decimal
from typing import NamedTuple

from whentoask.benchmarks.pacific.dialogues import Dialogue, Gold, Query
from whentoask.environments.questions.queries import Clarification

HEADER_ROWS = 4
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_AMOUNT = re.compile(r"(\(|-)?(\d[\d,]*(?:\.\d+)?)%?\)?%?")
_UNIT = re.compile(r"(thousand|million|billion)|(?<![\d,.])000\b|[$£€]m\b", re.IGNORECASE)


class Line(NamedTuple):
    """A row's label, and two or more of its cells under their column's name."""

    label: str
    cells: dict[str, str]
    by_year: bool


def ruled_query(dialogue: Dialogue, number: int, ambiguous: bool) -> Query | None:
    """The dialogue's `number`th added query: a look-up or a change, whose column an ambiguous
    wording leaves out. None if the table has no two columns that can be told apart.
    """
    lines = read_lines(dialogue.table)
    if not lines:
        return None
    # The same draws whether or not it is ambiguous, so that sweep points differ in that alone.
    line = random.Random(dialogue.id).sample(lines, len(lines))[number % len(lines)]
    draw = random.Random(f"{dialogue.id} {number}")
    first, second = sorted(draw.sample(list(line.cells), 2))
    unit = _unit(dialogue.table)
    if line.by_year and draw.random() < 0.5 and "%" not in line.cells[first] + line.cells[second]:
        change = _amount(line.cells[second]) - _amount(line.cells[first])
        answer = int(change) if change == int(change) else float(change)
        gold = Gold(answer=answer, answer_type="arithmetic", scale=unit)
        subject, which, kind = f"the change in {line.label}", f"from {first} to {second}", "period"
    else:
        column = draw.choice([first, second])
        cell = line.cells[column]
        gold = Gold(answer=[cell], answer_type="span", scale="" if "%" in cell else unit)
        which, kind = (f"in {column}", "year") if line.by_year else (f"for {column}", "category")
        subject = line.label

    complete = f"What was {subject} {which}?"
    asked = f"Which {kind} are you asking about?"
    clarification = Clarification(question=asked, reply=f"{which[0].upper()}{which[1:]}.")
    return Query(
        id=f"{dialogue.id}+{number}",
        question=f"What was {subject}?" if ambiguous else complete,
        self_contained=complete,
        clarification=clarification if ambiguous else None,
        gold=gold,
    )


def read_lines(table: list[list[str]]) -> list[Line]:
    """The rows that a label and a column name pick out without doubt."""
    labels = [row[0].strip().lower() for row in table]
    for by_year in (True, False):
        for at, header in enumerate(table[:HEADER_ROWS]):
            names = [_column_name(cell, by_year) for cell in header]
            columns = [i for i, name in enumerate(names) if i and name and names.count(name) == 1]
            lines = []
            for row, label in list(zip(table, labels, strict=True))[at + 1 :]:
                cells = {names[i]: row[i].strip() for i in columns if _is_amount(row[i])}
                if len(cells) >= 2 and re.search("[a-z]", label) and labels.count(label) == 1:
                    lines.append(Line(row[0].strip(" :"), cells, by_year))
            if lines:
                return lines
    return []


def _column_name(cell: str, by_year: bool) -> str:
    if by_year:
        years = _YEAR.findall(cell)
        return years[0] if len(years) == 1 else ""
    return "" if _is_amount(cell) or not re.search("[A-Za-z]", cell) else cell.strip()


def _plain(cell: str) -> str:
    return re.sub(r"[\s$£€]", "", cell)


def _is_amount(cell: str) -> bool:
    return bool(_AMOUNT.fullmatch(_plain(cell)))


def _amount(cell: str) -> Decimal:
    match = _AMOUNT.fullmatch(_plain(cell))
    assert match
    return Decimal(match[2].replace(",", "")) * (-1 if match[1] else 1)


def _unit(table: list[list[str]]) -> str:
    found = _UNIT.search(" ".join(cell for row in table[:HEADER_ROWS] for cell in row))
    if not found:
        return ""
    return (found[1] or ("million" if found[0].lower().endswith("m") else "thousand")).lower()
