"""The released data sets that ship as benchmarks: Abg-CoQA, AmbigQA's readings, IGLU and IN3.

Each is read just as a user's own file would be, so it is little more than a `Layout`.
"""

import json
import random
import re
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from whentoask.benchmarks.items.benchmark import ItemBenchmark, ItemSettings, write_split
from whentoask.core.files import write_text
from whentoask.core.plugin_files import reference_to, resolve
from whentoask.core.step import Statistics, Step, Workspace
from whentoask.data.items.dataset import read_dataset
from whentoask.data.items.layout import Layout
from whentoask.data.odd_rows import Odd, OddRows
from whentoask.data.records import Item
from whentoask.data.rows import read_entries
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.benchmark import Feature
from whentoask.planning.config import ON_TWO_CORES
from whentoask.planning.jobs import Job, Planner
from whentoask.planning.workload import Length

DEMO = Step("prepare.released_demo", 1, f"{__name__}:invent")
READ = Step("prepare.released", 1, f"{__name__}:read")
DEMO_ROWS = {"train": 40, "test": 16}
DEV_SHARE = 0.15  # of the training groups, where the data set has a test file and no dev file

READINGS = "clarification_turn.answers"  # where a row of Abg-CoQA has them
ABGCOQA_ITEMS = {  # for estimates
    "abgcoqa/coqa_abg_train.json": 7_600,  # seven times the next
    "abgcoqa/coqa_abg_val.json": 1_092,
    "abgcoqa/coqa_abg_test.json": 1_055,
}
# For the demo's rows.
THINGS, PLACES = ["kite", "scarf", "lamp", "drum", "map"], ["shed", "attic", "van", "porch", "boat"]
CITIES = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid", "Peru": "Lima"}
EVENTS = ["picnic", "concert", "quiz", "hike", "dinner", "fair", "workshop"]


class Released(ItemBenchmark):
    layout: ClassVar[Layout]  # what a user would give as options
    sizes_of: ClassVar[dict[str, int]]  # for estimates, by split or else by file
    tokens: ClassVar[float]  # of an item
    has_readings: ClassVar[bool] = False  # replies, and the answers that follow them
    has_copies: ClassVar[bool] = False  # the same wording in several groups, which is tested once

    def __init__(self, planner: Planner, settings: ItemSettings, name: str) -> None:
        super().__init__(planner, settings, name)
        self.other_files: dict[str, str] = {}  # that the config names in place of its `files`
        if not self.has_readings:
            self.lacks = {Feature.READINGS: Feature.READINGS.value}

    @abstractmethod
    def files(self) -> dict[str, str]:
        """Return its names in config/data.yaml, by split. Under "", one file has all the splits."""

    @staticmethod
    @abstractmethod
    def invented(number: int) -> dict[str, Any]:
        """Return a row of demo data, in the released form."""

    @staticmethod
    def flattened(row: dict[str, Any]) -> dict[str, Any]:
        """Return the row with any fields that have to be computed."""
        return row

    @staticmethod
    def amended(items: list[Item], files: dict[str, Path], odd: OddRows) -> list[Item]:
        """Return the items with whatever no option can express."""
        return items

    def prepare(self, split: str, take: int | None) -> Job:
        identity = [type(self).name, self.layout.model_dump(mode="json")]
        kind = KeyedArgument(reference_to(type(self)), identity)
        if self.planner.invents_data:
            demo = self.planner.job(DEMO, f"{self.name}_demo", kind=kind)
            files = {part: demo.output(f"{part}.jsonl") for part in DEMO_ROWS}
        else:
            names = self.other_files or self.files()
            files = {part: self.planner.data(name) for part, name in names.items()}
        name, once = f"{self.name}_{split}", self.has_copies and split == "test"
        return self.planner.job(
            READ, name, kind=kind, files=files, split=split, take=take, once=once
        )

    def size(self, split: str) -> tuple[int, float]:
        if self.planner.invents_data:
            return DEMO_ROWS.get(split, 6), 30
        if split in self.sizes_of:
            return self.sizes_of[split], self.tokens
        files = self.other_files or self.files()
        shares = {} if "dev" in files else {"train": 1 - DEV_SHARE, "dev": DEV_SHARE}
        whole = self.sizes_of.get(files.get(split) or files["train"], super().size(split)[0])
        return round(shares.get(split, 1) * whole), self.tokens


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
    sizes_of, tokens, ambiguous = ABGCOQA_ITEMS, 410, 0.12
    has_readings = True

    def files(self) -> dict[str, str]:
        """A laptop trains on the validation file, which is a seventh of the training one."""
        test, validation = "abgcoqa/coqa_abg_test.json", "abgcoqa/coqa_abg_val.json"
        if self.planner.scale in ON_TWO_CORES:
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
            "missing_details": details if vague else [],
        }


BENCHMARKS = [AbgCoqa, AmbigQaReadings, Iglu, In3]


def invent(workspace: Workspace, kind: str) -> Statistics:
    start = 0
    for split, count in DEMO_ROWS.items():
        rows = map(resolve(kind).invented, range(start, start := start + count))
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        write_text(workspace.out / f"{split}.jsonl", lines)
    return {"rows": start}


def read(
    workspace: Workspace,
    kind: str,
    files: dict[str, Path],
    split: str,
    take: int | None,
    once: bool = False,
) -> Statistics:
    """Write a split of the benchmark that `kind` names. `once` leaves copies out of the test."""
    benchmark, odd = resolve(kind), OddRows()
    parts = {part: files[part] for part in ("train", "dev", "test") if part in files}
    layout = benchmark.layout.model_copy(update={"splits": parts, "path": files.get("")})
    dataset = read_dataset(layout, benchmark.flattened, odd)
    splits = dataset.splits
    if once:
        splits["test"] = [item for item in splits["test"] if item.id not in dataset.copies]
    if not splits["dev"]:
        groups = list(dict.fromkeys(item.group for item in splits["train"]))
        apart = set(groups[: round(DEV_SHARE * len(groups))])
        splits["dev"] = [item for item in splits["train"] if item.group in apart]
        splits["train"] = [item for item in splits["train"] if item.group not in apart]
    items = benchmark.amended(splits[split], files, odd)
    return write_split(workspace, items, take) | odd.statistics
