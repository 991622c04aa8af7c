"""A few odd rows are left out of a pinned file, and counted. More, or another file's, are not."""

import csv
import io
import json
import random
import shutil
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from whentoask.benchmarks.colorgrid import data
from whentoask.benchmarks.colorgrid import data as games
from whentoask.benchmarks.items import released
from whentoask.benchmarks.items.released import AbgCoqa, AmbigQaReadings, Iglu, In3
from whentoask.benchmarks.open_qa.data import sample
from whentoask.benchmarks.pacific import data as pacific
from whentoask.benchmarks.pacific.data import demo_dialogue
from whentoask.benchmarks.simmc import data as simmc
from whentoask.benchmarks.taubench import data as contexts
from whentoask.core.errors import UserError
from whentoask.core.layout import REFERENCE
from whentoask.core.plugin_files import reference_to
from whentoask.planning.config import load_config
from whentoask.planning.downloads import DataDownload
from whentoask.report.documents import content
from whentoask.report.statistics.study_results import StudyResults

ROWS, MOST = 40, 2


@pytest.fixture
def pinned(tmp_path, monkeypatch):
    """The folder in which a fetch puts a file."""
    monkeypatch.chdir(tmp_path)
    file = next(iter(load_config("demo").data.values()))
    folder = DataDownload("file", file, None).done.parent
    folder.mkdir(parents=True)
    return folder


def rows_of(invent, odd, *path, value=None):
    """Invent rows, and in the first `odd` put a wrong value at this path."""
    rows = list(map(invent, range(ROWS)))
    for row in rows[:odd]:
        for key in path[:-1]:
            row = row[key]
        row[path[-1]] = value
    return rows


def write(file, rows):
    if file.suffix == ".csv":
        with file.open("w") as opened:
            csv.writer(opened).writerows([rows[0].keys(), *(row.values() for row in rows)])
    else:
        lines = file.suffix == ".jsonl"
        file.write_text("\n".join(map(json.dumps, rows)) if lines else json.dumps(rows))
    return file


# Each reader takes a workspace, a folder and how many rows to spoil. It returns the step's
# statistics, and how many of the ROWS came through.
def of_pacific(*path, value=None):
    def read(space, folder, odd):
        file = write(folder / "a.json", rows_of(demo_dialogue, odd, *path, value=value))
        found = pacific.fold(space, file, 0, None)
        return found, found["dialogues"]

    return read


def of_questions(layout, invent, *path, under=None, suffix=".json", per_row=1, value=None):
    def read(space, folder, odd):
        rows = rows_of(invent, odd, *path, value=value)
        file = write(folder / f"a{suffix}", {under: rows} if under else rows)
        found = sample(space, file, layout, 0, None)
        return found, (found["ambiguous"] + found["unambiguous"]) // per_row

    return read


def of_released(kind, suffix, *path, value=None):
    def read(space, folder, odd):
        test = write(folder / f"a{suffix}", rows_of(kind.invented, odd, *path, value=value))
        train = write(folder / f"b{suffix}", list(map(kind.invented, range(ROWS, ROWS + 12))))
        files = {"train": train, "test": test}
        found = released.read(space, reference_to(kind), files, "test", None)
        return found, found["items"]

    return read


def of_simmc(part):
    def read(space, folder, odd):
        simmc.write_shop(folder, range(ROWS))
        dialogues, scenes = folder / "dialogues.json", folder / "scenes.zip"
        catalogues = list(folder.glob("*_all.json"))
        if part == "dialogue":
            rows = rows_of(simmc._demo_dialogue, odd, "dialogue", 0, "transcript")
            write(dialogues, {"dialogue_data": rows})
        elif part == "scene":
            with zipfile.ZipFile(scenes, "w") as archive:
                for at, scene in enumerate(rows_of(simmc._demo_scene, odd, "objects", 0, "bbox")):
                    archive.writestr(f"shop_{at}_scene.json", json.dumps({"scenes": [scene]}))
        else:
            unused = rows_of(lambda _: {"brand": "Elm"}, odd, "brand")
            catalogues.append(write(folder / "more.json", dict(enumerate(unused))))
        found = simmc.fold(space, dialogues, scenes, catalogues, 0, None)
        return found, found["scenes"] - (odd if part == "product" else 0)

    return read


def of_grids(*path):
    def game(number):
        record = data._record(1, random.Random(number))
        return {"gameid": f"demo-{number}", "records": [record]}

    def read(space, folder, odd):
        with tarfile.open(folder / "games.tar", "w") as archive:
            for at, row in enumerate(rows_of(game, odd, *path)):
                member, text = tarfile.TarInfo(f"raw/1/{at}"), json.dumps(row).encode()
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text))
        found = games.fold(space, folder / "games.tar", 0, None, None)
        return found, found["rounds"]

    return read


def of_logs(space, folder, odd):
    def logged(number):
        goal = {"ground_truth": f"Goal {number}", "ground_truth_clean": "Goal"}
        return {"prompt": [{"content": "Context:\nHello.\n\nYour task:"}], "reward_model": goal}

    rows = rows_of(logged, odd, "prompt", 0, "content", value="Nothing.")
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet")
    found = contexts.fold(space, folder / "a.parquet", None, None, 100, None)
    return found, found["contexts"]


def situated(n):
    return {"id": n, "question": f"Who is {n}?", "edited_question": "Now?", "answer": ["Ada"]}


def web(n):
    return {"qId": str(n), "qText": "Who?", "answers": ["Ada"]}


def trivia(n):
    return {"QuestionId": str(n), "Question": "Who?", "Answer": {"Value": "Ada", "Aliases": []}}


def freebase(n):
    parses = [{"Answers": [{"AnswersName": ["Ada"]}]}]
    return {"Question-ID": str(n), "RawQuestion": "Who?", "Parses": parses}


UNCOUNTED = demo_dialogue(0)["questions"][0] | {"answer_type": "count", "answer": "a few"}
UNASKED = demo_dialogue(0)["questions"][0] | {"req_clari": True, "answer": []}
READERS = {
    "pacific": of_pacific("questions", 0, "scale"),
    "pacific, a ragged table": of_pacific("table", "table", 1, value=["rent"]),
    "pacific, a count in words": of_pacific("questions", 0, value=UNCOUNTED),
    "pacific, no clarifying question": of_pacific("questions", 0, value=UNASKED),
    "ambigqa": of_questions("ambigqa", AmbigQaReadings.invented, "annotations"),
    "situatedqa": of_questions("situatedqa", situated, "answer", suffix=".jsonl", per_row=2),
    "webquestions": of_questions("webquestions", web, "answers"),
    "a repeated id": of_questions("webquestions", web, "qId", value=str(ROWS - 1)),
    "triviaqa": of_questions("triviaqa", trivia, "Answer", under="Data"),
    "freebaseqa": of_questions("freebaseqa", freebase, "Parses", under="Questions"),
    "abgcoqa": of_released(AbgCoqa, ".json", "target_turn", "question", value=""),
    "ambigqa_readings": of_released(AmbigQaReadings, ".json", "annotations"),
    "iglu": of_released(Iglu, ".csv", "InputInstruction", value=""),
    "in3": of_released(In3, ".jsonl", "vague", value="perhaps"),
    "simmc's dialogues": of_simmc("dialogue"),
    "simmc's scenes": of_simmc("scene"),
    "simmc's catalogue": of_simmc("product"),
    "a game of grids": of_grids("gameid"),
    "a round of grids": of_grids("records", 0, "events", 1, "state", "target"),
    "logged contexts": of_logs,
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_reader_follows_the_rule(read, pinned, tmp_path, workspace, caplog):
    statistics, kept = read(workspace(), pinned, 0)
    assert kept == ROWS and not any(name.startswith("odd ") for name in statistics)

    statistics, kept = read(workspace(), pinned, MOST)
    (name,) = (name.removeprefix("odd ") for name in statistics if name.startswith("odd "))
    assert (kept, statistics[f"odd {name}"], statistics[f"all {name}"]) == (ROWS - MOST, MOST, ROWS)
    assert f"Of the {ROWS} {name}, we left out {MOST}" in caplog.text

    with pytest.raises(UserError, match=f"{MOST + 1} of the {ROWS} .* at most 5%"):
        read(workspace(), pinned, MOST + 1)
    with pytest.raises(UserError, match=r"is not valid|cannot be used yet"):
        read(workspace(), tmp_path, 1)


def test_a_training_file_may_have_one_annotation_and_its_clear_rows_first(pinned, workspace):
    clear, ambiguous = AbgCoqa.invented(100), AbgCoqa.invented(102)
    answers = ambiguous["clarification_turn"]["answers"]
    for row in (clear, ambiguous):
        del row["clarification_turn_2"]
    for answer in answers:
        del answer["org_ans_2"], answer["org_ans_3"]
    files = {
        "train": write(pinned / "train.json", {"data": [clear] * 2_001 + [ambiguous]}),
        "dev": write(pinned / "dev.json", {"data": [AbgCoqa.invented(3)]}),
        "test": write(pinned / "test.json", {"data": [AbgCoqa.invented(0)]}),
    }
    found = released.read(workspace(), reference_to(AbgCoqa), files, "train", None)
    assert (found["items"], found["with_a_reply"]) == (2_002, 1)


def test_the_report_tells_once_of_each_file(pinned, tmp_path, workspace):
    statistics, _ = READERS["pacific"](workspace(), pinned, 1)
    stored = shutil.copytree(REFERENCE / "outcomes/pacific", tmp_path / "outcomes/pacific")
    for file in stored.glob("manifests/prepare-*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"statistics": statistics}))
    setting = content._setting(StudyResults(tmp_path, "pacific"))
    assert setting.count("Of the 40 dialogues in a.json, we left out 1 that could not") == 1
