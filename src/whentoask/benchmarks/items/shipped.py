"""The released data sets that ship as benchmarks: Abg-CoQA, AmbigQA's readings, IGLU and IN3."""

import random
import re
from pathlib import Path
from typing import Any

from whentoask.benchmarks.items.released import Released
from whentoask.data.items.layout import Layout
from whentoask.data.odd_rows import Odd, OddRows
from whentoask.data.records import Item
from whentoask.data.rows import read_entries
from whentoask.planning.workload import Length

READINGS = "clarification_turn.answers"
THINGS, PLACES = ["kite", "scarf", "lamp", "drum", "map"], ["shed", "attic", "van", "porch", "boat"]
ITEMS_IN = {
    "abgcoqa/coqa_abg_train.json": 7_600,  # seven times the next
    "abgcoqa/coqa_abg_val.json": 1_092,
    "abgcoqa/coqa_abg_test.json": 1_055,
}

CITIES = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid", "Peru": "Lima"}

EVENTS = ["picnic", "concert", "quiz", "hike", "dinner", "fair", "workshop"]


class AbgCoqa(Released):
    name = "abgcoqa"
    layout = Layout(
        columns={
            "question": "target_turn.question",
            "ambiguous": "ambiguity",
            "answer": "target_turn.answer",
            "context": "story",
            "history": "history_turns",
            "clarifying_question": ["clarification_turn.question", "clarification_turn_2.question"],
            "reply": f"{READINGS}.clr_ans",
            "answer_after_reply": [f"{READINGS}.org_ans{end}" for end in ("", "_2", "_3")],
            "group": "story",
        },
        ambiguous_when=["ambiguous"],
        slices=["source"],
    )
    sizes_of, tokens, ambiguous = ITEMS_IN, 410, 0.12
    has_readings = True

    def files(self) -> dict[str, str]:
        """A laptop trains on the validation file, which is a seventh of the training one."""
        test, validation = "abgcoqa/coqa_abg_test.json", "abgcoqa/coqa_abg_val.json"
        if self.planner.scale == "laptop":
            return {"train": validation, "test": test}
        return {"train": "abgcoqa/coqa_abg_train.json", "dev": validation, "test": test}

    @staticmethod
    def invented(number: int) -> dict[str, Any]:
        draw = random.Random(number)
        kept = dict(zip(draw.sample(THINGS, 2), draw.sample(PLACES, 2), strict=True))
        (first, second), ambiguous = kept, number % 3 == 0
        answers = [
            {"clr_ans": f"The {thing}.", **{f"org_ans{end}": place for end in ("", "_2", "_3")}}
            for thing, place in kept.items()
        ]
        asked = {"question": f"Do you mean the {first} or the {second}?", "answers": answers}
        story = " ".join(f"The {thing} is in the {place}." for thing, place in kept.items())
        return {
            "id": f"house{number}|2|0",
            "source": "invented",
            "story": f"House {number} has a {first} and a {second}. {story}",
            "history_turns": [{"question": "What has it?", "answer": f"a {first} and a {second}"}],
            "target_turn": {
                "question": "Where is it?" if ambiguous else f"Where is the {first}?",
                "answer": kept[first],
            },
            "ambiguity": "ambiguous" if ambiguous else "non_ambiguous",
            "clarification_turn": asked if ambiguous else {},
            "clarification_turn_2": {"question": "Which thing?"} if ambiguous else {},
        }


class AmbigQaReadings(Released):
    name = "ambigqa_readings"
    layout = Layout(columns={"reply": "readings.question", "answer_after_reply": "readings.answer"})
    sizes_of, tokens, ambiguous = {"train": 8_500, "dev": 1_500, "test": 2_002}, 18, 0.5
    has_readings = True

    def files(self) -> dict[str, str]:
        return {"train": "ambigqa/train_light.json", "test": "ambigqa/dev_light.json"}

    @staticmethod
    def flattened(row: dict[str, Any]) -> dict[str, Any]:
        """As in the `apa` study, it is ambiguous if any annotator found several readings."""
        notes = row["annotations"]
        several = [note["qapairs"] for note in notes if note["type"] == "multipleQAs"]
        answers = [answer for note in notes for answer in note.get("answer", ()) if not several]
        pairs = several[0] if several else []
        readings = [pair | {"question": pair["question"].partition("|")[0]} for pair in pairs]
        return row | {"ambiguous": bool(several), "answer": answers, "readings": readings}

    @staticmethod
    def invented(number: int) -> dict[str, Any]:
        pairs = [
            {"question": f"Where was summit {number} in {country}?", "answer": [city]}
            for country, city in [*CITIES.items()][number % 4 :][:2]
        ]
        if number % 2:
            notes = {"type": "multipleQAs", "qaPairs": pairs}
            question = f"Where was summit {number}?"
        else:
            notes = {"type": "singleAnswer", "answer": pairs[0]["answer"]}
            question = str(pairs[0]["question"])
        return {"id": f"summit-{number}", "question": question, "annotations": [notes]}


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


class In3(Released):
    name = "in3"
    layout = Layout(
        columns={
            "question": "task",
            "ambiguous": "vague",
            "clarifying_question": "missing_details.inquiry",
        }
    )
    sizes_of, tokens, ambiguous = {"train": 1_036, "dev": 183, "test": 108}, 22, 0.8
    reply = Length(10, 20)

    def files(self) -> dict[str, str]:
        return {"train": "in3/train.jsonl", "test": "in3/test.jsonl"}

    @staticmethod
    def invented(number: int) -> dict[str, Any]:
        task, vague = f"Plan the {EVENTS[number % len(EVENTS)]} of club {number}", number % 4 > 0
        details = [{"inquiry": "On which day is it?"}, {"inquiry": "How many guests will come?"}]
        return {
            "task": task + ("." if vague else f" for {number + 8} guests on Friday."),
            "vague": vague,
            "missing_details": details * vague,
        }


BENCHMARKS = [AbgCoqa, AmbigQaReadings, Iglu, In3]
