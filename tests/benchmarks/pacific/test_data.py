"""Folds, training examples and added turns."""

import json
import re

import pytest
from helpers.server import chat_response, serving

from whentoask.benchmarks.pacific.augment import augment, read_lines, ruled_query
from whentoask.benchmarks.pacific.data import Dialogue, demo_dialogue, fold, read_dialogues
from whentoask.benchmarks.pacific.environment import pose
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records
from whentoask.environments.qa.clarify_then_answer import _demonstrations, _preferences
from whentoask.models.source import Endpoint, ModelSource
from whentoask.pipeline.plan import Plan

TABLE = [
    ["", "Year to 31 March", "", ""],
    ["(in $'000)", "FY 2021", "FY 2020", "Change"],
    ["Costs:", "", "", ""],
    ["Flour", "$ 1,200.5", "(300)", "9%"],
    ["Other", "1", "2", ""],
    ["Other", "3", "4", ""],
]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "demo.json"
    path.write_text(json.dumps([demo_dialogue(number) for number in range(30)]))
    return path


@pytest.fixture
def dialogues(file):
    return read_dialogues(file)[0]


@pytest.fixture
def added(dialogues, workspace, tmp_path):
    """Gives the queries that augmentation adds to each dialogue, and its statistics."""

    def add(turns, rate, generator=None):
        run = workspace()
        write_records(tmp_path / "plain.jsonl", dialogues)
        statistics = augment(run, tmp_path / "plain.jsonl", generator, turns, rate)
        longer = read_records(run.out / "dialogues.jsonl", Dialogue)
        return [dialogue.queries[3:] for dialogue in longer], statistics

    return add


def test_the_real_file_has_its_known_counts(shared):
    dialogues, left_out = read_dialogues(shared / "data/pacific/validation.json")
    queries = [query for dialogue in dialogues for query in dialogue.queries]
    ambiguous = sum(query.clarification is not None for query in queries)
    assert (len(dialogues), len(queries), ambiguous, left_out) == (277, 1662, 320, 0)


def test_the_laptop_folds_share_no_dialogue(shared, workspace, tmp_path):
    folds = {}
    (mine := tmp_path / "mine.yaml").write_text("studies: {pacific: {methods_on_dev: [sft]}}")
    for job in Plan("laptop", ["pacific"], mine).jobs.values():
        if job.step.name == "prepare.pacific" and job.name.startswith(("train", "dev", "test")):
            run, where = workspace(), {"file": shared / "data/pacific/validation.json"}
            fold(run, **job.values | where)
            ids = {dialogue.id for dialogue in read_records(run.out / "dialogues.jsonl", Dialogue)}
            folds.setdefault(job.name.partition("-")[0], set()).update(ids)
    assert folds.keys() == {"train", "dev", "test"}
    assert sum(map(len, folds.values())) == len(set.union(*folds.values())) == 277


def test_folds_that_do_not_fit_and_malformed_files_are_errors(file, workspace):
    with pytest.raises(UserError, match="need 31 dialogues"):
        fold(workspace(), file, skip=20, take=11)
    broken = demo_dialogue(0)
    del broken["questions"][2]["answer"]
    file.write_text(json.dumps([demo_dialogue(1), broken]))
    with pytest.raises(UserError, match=r"(?s)demo\.json.*dialogue 2: questions\.2\.answer"):
        read_dialogues(file)


def test_a_prompt_holds_neither_its_answer_nor_the_self_contained_wording(dialogues):
    dialogue = dialogues[0]
    vague = next(query for query in dialogue.queries if query.clarification)
    examples = list(_demonstrations(pose([dialogue]), action_weight=4, ask_weight=2))
    assert sorted(example.first_token_weight for example in examples) == [1, 4, 4, 8]
    for example in examples:
        assert example.chat[-1]["role"] == "user"
        said = [turn["content"] for turn in example.chat]
        assert example.reply not in said
        assert vague.self_contained not in said
        assert example.reply.startswith("Clarify:") == (example.first_token_weight == 8)


def test_pairs_contrast_the_two_actions(dialogues):
    pairs = _preferences(pose(dialogues), clear_per_ambiguous=1)
    assert len(pairs) == 2 * len(dialogues)
    for pair in pairs:
        has_year = bool(re.search(r"\d", pair.chat[-1]["content"]))
        actions = [side.partition(":")[0] for side in (pair.chosen, pair.rejected)]
        assert actions == (["Answer", "Clarify"] if has_year else ["Clarify", "Answer"])


def test_ruled_queries_are_right_about_their_table():
    dialogue = Dialogue(id="d", table=TABLE, paragraphs=[], queries=[])
    queries = [ruled_query(dialogue, number, ambiguous=True) for number in range(30)]
    assert {
        (q.question, q.clarification.reply, str(q.gold.answer), q.gold.scale) for q in queries
    } == {
        ("What was Flour?", "In 2021.", "['$ 1,200.5']", "thousand"),
        ("What was Flour?", "In 2020.", "['(300)']", "thousand"),
        ("What was the change in Flour?", "From 2020 to 2021.", "1500.5", "thousand"),
    }
    assert ruled_query(dialogue.model_copy(update={"table": [["a", "b"]]}), 0, False) is None


def test_the_rules_can_read_most_real_tables(shared):
    dialogues, _ = read_dialogues(shared / "data/pacific/validation.json")
    written = [
        ruled_query(dialogue, n, n > 1)
        for dialogue in dialogues
        if read_lines(dialogue.table)
        for n in range(3)
    ]
    assert all(written)
    assert len(written) > 0.85 * 3 * len(dialogues)


def test_sweep_points_differ_only_in_what_is_swept(added):
    (one, _), (three, _), (often, statistics) = added(1, 0.2), added(3, 0.2), added(3, 0.9)
    assert [queries[:1] for queries in three] == one
    assert [[q.gold for q in qs] for qs in often] == [[q.gold for q in qs] for qs in three]
    assert statistics["ambiguous"] / statistics["added"] == pytest.approx(0.9, abs=0.1)


def test_a_model_writes_turns_and_what_it_cannot_write_is_counted(added):
    def respond(request):
        prompt = request.body["messages"][0]["content"]
        if "number 2" in prompt or request.body["seed"] < 1000:  # and every first attempt
            return chat_response("Sorry, no.")
        turn = {"question": "Rent?", "clarifying_question": "When?", "reply": "2019", "answer": [7]}
        return chat_response(f"```json\n{json.dumps(turn)}\n```")

    with serving(respond) as url:
        queries, statistics = added(2, 1.0, ModelSource(endpoint=Endpoint(url=url, model="m")))
    assert (queries[0][0].clarification.reply, queries[0][0].gold.answer) == ("2019", ["7"])
    expected = {"added": 30, "ambiguous": 30, "could_not_be_written": 30}
    assert statistics == expected | {"labels": "model-labelled"}
