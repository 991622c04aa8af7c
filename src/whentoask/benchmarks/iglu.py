"""IGLU (Mohanty et al., 2022): instructions for building with blocks, without the worlds."""

import random
import re
from pathlib import Path
from typing import Any

from whentoask.core.odd_rows import Odd, OddRows
from whentoask.core.rows import read_entries
from whentoask.environments.items.reading.layout import Layout
from whentoask.environments.items.records import Item
from whentoask.environments.items.released import Released


class Iglu(Released):
    name = "iglu"
    layout = Layout(
        columns={
            "id": "GameId",
            "question": "InputInstruction",
            "ambiguous": "IsInstructionClear",
            "clarifying_question": "ClarifyingQuestion",
            "group": "InitializedWorldPath",
        },
        ambiguous_when=["no"],
    )
    sizes_of, tokens, ambiguous = {"train": 3_588, "dev": 1_020, "test": 1_546}, 28, 0.1
    has_copies = True  # some writers gave one instruction for many worlds

    def files(self) -> dict[str, str]:
        return {"": "iglu/clarifying_questions_train.csv", "bank": "iglu/question_bank.csv"}

    @staticmethod
    def amended(items: list[Item], files: dict[str, Path], odd: OddRows) -> list[Item]:
        """Give each unclear instruction the questions that its own is to be ranked against."""
        if "bank" not in files:
            return items
        lines = {
            entry.line: Odd(entry.problem) if entry.problem else entry.values
            for entry in read_entries(files["bank"], ["qrel"], [])
        }
        questions = odd.sift(files["bank"], "line", lines).values()
        bank = {row["qrel"]: row["clarifyingquestion"] for row in questions}
        rows = {
            entry.values["gameid"]: entry.values for entry in read_entries(files[""], ["qbank"], [])
        }
        for item in (item for item in items if item.clarification):
            row = rows[item.id.partition("#")[0]]
            rivals = (name for name in re.findall(r"q_\d+", row["qbank"]) if name != row["qrel"])
            item.rival_questions = [bank[name] for name in rivals if name in bank]
        return items

    @staticmethod
    def invented(number: int) -> dict[str, Any]:
        draw, lacks = random.Random(number), {0: "colour", 3: "count"}.get(number % 6)
        count = "some" if lacks == "count" else draw.randint(2, 6)
        colour = "" if lacks == "colour" else draw.choice(["red ", "blue ", "green "])
        asked = {"colour": "Which colour should they be?", "count": "How many blocks?", None: ""}
        return {
            "GameId": f"game-{number}",
            "InputInstruction": f"Stack {count} {colour}blocks on square {number}.",
            "IsInstructionClear": "No" if lacks else "Yes",
            "ClarifyingQuestion": asked[lacks],
            "InitializedWorldPath": f"world-{number // 2}",
        }


BENCHMARKS = [Iglu]
