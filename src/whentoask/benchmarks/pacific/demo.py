"""Small invented reports in PACIFIC's format, so that the demo needs no benchmark."""

import json
import random
from typing import Any

from whentoask.core.files import write_text
from whentoask.core.step import Statistics, Workspace

DIALOGUES = 100
BUSINESSES = ["bakery", "ferry line", "orchard", "print shop", "cinema", "brickworks", "nursery"]
ITEMS = ["revenue", "rent", "wages", "freight", "interest", "repairs", "insurance", "dividends"]


def write(workspace: Workspace) -> Statistics:
    dialogues = [demo_dialogue(number) for number in range(DIALOGUES)]
    write_text(workspace.out / "demo.json", json.dumps(dialogues, indent=1))
    return {"dialogues": len(dialogues)}


def demo_dialogue(number: int) -> dict[str, Any]:
    """Invent a dialogue with a look-up, a change, and a look-up that leaves out the year."""
    draw = random.Random(number)
    last = draw.randint(2015, 2024)
    years = [last, last - 1]
    unit = draw.choice(["thousand", "million"])
    amounts = {
        item: {year: draw.randint(11, 99) for year in years} for item in draw.sample(ITEMS, 3)
    }
    plain, changed, vague = draw.sample(list(amounts), 3)
    year, meant = draw.choice(years), draw.choice(years)

    def turn(question: str, answer: Any, kind: str, complete: str | None = None) -> dict[str, Any]:
        return {
            "question": question,
            "original_question": complete or question,
            "req_clari": kind == "question",
            "answer": answer,
            "answer_type": kind,
            "scale": "" if kind == "question" else unit,
        }

    change = amounts[changed][last] - amounts[changed][last - 1]
    complete = f"How much was {vague} in {meant}?"
    queries = [
        [turn(f"How much was {plain} in {year}?", [str(amounts[plain][year])], "span")],
        [turn(f"By how much did {changed} change in {last}?", change, "arithmetic")],
        [
            turn(f"How much was {vague}?", ["For which year?"], "question"),
            turn(f"{meant}.", [str(amounts[vague][meant])], "span", complete),
        ],
    ]
    turns = [turn for query in draw.sample(queries, len(queries)) for turn in query]
    rows = [[item, *(str(by_year[year]) for year in years)] for item, by_year in amounts.items()]
    return {
        "table": {"uid": f"demo-{number}", "table": [[f"{unit}s", *map(str, years)], *rows]},
        "paragraphs": [{"text": f"Accounts of a {draw.choice(BUSINESSES)}."}],
        "questions": [{"uid": f"demo-{number}-{at}", **turn} for at, turn in enumerate(turns)],
    }
