"""`whentoask score` reads a file of predictions as models and other tools write it."""

import gzip
import json
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from helpers.whole import whentoask

from whentoask.core.errors import UserError
from whentoask.core.text.replies import read_reply
from whentoask.data.predictions import read_predictions

pytestmark = pytest.mark.usefixtures("no_figures")

# Written by Inspect 0.3.299 and lm-eval 0.4.13, from the items of OFFICES and a scripted server.
HARNESSES = Path(__file__).parents[1] / "fixtures" / "harnesses"
OFFICES = [("Where is the head office?", "Lisbon"), ("Where is the depot?", "Oslo")]
BRANCH, SHOP = ("When does the branch open?", "Which branch?"), ("Who runs it?", "Which shop?")
RIGHT = {"action_accuracy": 1, "final_accuracy": 1}
WRONG = {"final_accuracy": 0, "exact_match": 0}
# The clear items with their answers, the ambiguous ones with their questions, and the outputs.
CASES = {
    "reasoning": (
        OFFICES,
        [BRANCH],
        [
            "<think>I could write Clarify: which office? But there is one.</think>\nLisbon",
            "<think>It is in Norway. Yes.</think>\nOslo",
            "<think>A guess would be Answer: 9. But there are two.</think>\nWhich branch?",
        ],
        RIGHT,
    ),
    "unclosed reasoning": (
        OFFICES[:1],
        [BRANCH],
        ["<think>Answer: Lisbon. Wait, maybe", "<think>Clarify: Which branch?"],
        WRONG | {"ask_rate": 0, "unreadable_rate": 1},
    ),
    "vowel signs": (
        [("कौन सा अंग?", "दिल"), ("คนไทยกินอะไรเป็นหลัก", "ข้าว"), ("பசு என்ன தின்னும்?", "புல்")],
        [],
        ["Answer: दाल", "Answer: ข่าว", "Answer: பால்"],
        WRONG,
    ),
    "labels in prose": (
        OFFICES,
        [BRANCH, SHOP],
        [
            "Clarify: No clarification needed.\nAnswer: Lisbon",
            "No need to clarify: the depot is in Oslo.",
            "I need one detail before I can answer: which branch do you mean?",
            "Answer: N/A\nClarify: Which shop do you mean?",
        ],
        RIGHT,
    ),
    "trailing zeros": (
        [("What is the total?", "1520"), ("What share is left?", "0.5"), ("How many?", 18.0)],
        [],
        ["Answer: $1,520.00", "Answer: 0.50", "Answer: 18"],
        RIGHT,
    ),
    "objects": (
        [("Is the shop open?", "Yes")],
        [BRANCH],
        [
            {
                "choices": [
                    {"message": {"content": "Yes", "role": "assistant"}, "stop_reason": "stop"}
                ]
            },
            ["Which branch do you mean?"],
        ],
        RIGHT,
    ),
    "channels and end tokens": (
        OFFICES,
        [BRANCH],
        [
            'analysisNo need for "Clarify:" here.assistantfinalAnswer: Lisbon',
            "Answer: Oslo<|im_end|>",
            'analysisEither "Clarify:" or "Answer:" is due.assistantfinalClarify: Which branch?',
        ],
        RIGHT,
    ),
    "plain questions": (
        [],
        [
            ("营业时间是几点", "哪个分店"),
            ("متى يفتح الفرع؟", "أي فرع؟"),
            ("店长是谁", "哪个分店"),
            BRANCH,
            SHOP,
        ],
        [
            "你指的是哪个分店\uff1f",
            "أي فرع تقصد؟",
            "Clarify\uff1a请问是哪个分店\uff1f",
            "Which branch do you mean? Please let me know.",
            '{"clarify": "Which shop do you mean?"}',
        ],
        {"ask_rate": 1},
    ),
    "no spaces": (
        [("仓库里有几台电脑\uff1f", "42")],
        [("营业时间是几点\uff1f", "你指的是哪个分店\uff1f")],
        ["Answer: 42台", "Clarify: 请问你指的是哪个分店\uff1f"],
        {"on_target_rate": 1, "final_accuracy": 1},
    ),
    "the letter A": (
        [("Which option is right?", "B"), ("Which vitamin is in carrots?", "Vitamin A")],
        [],
        ["Answer: A, B", "Answer: Vitamin"],
        WRONG,
    ),
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(rows, name="mine.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(name)


def outputs(texts):
    return saved({"id": f"q{at}", "output": text} for at, text in enumerate(texts))


def save_data(clear, ambiguous, **more):
    rows = [{"question": text, "ambiguous": False, "answer": answer} for text, answer in clear]
    rows += [
        {"question": text, "ambiguous": True, "clarifying_question": asked} | more
        for text, asked in ambiguous
    ]
    saved((row | {"id": f"q{at}", "split": "test"} for at, row in enumerate(rows)), "data.jsonl")


def scored(file, *options):
    """Return the file's metrics, and what was printed."""
    said = whentoask("score", str(file), "--benchmark", "data.jsonl", "--to", "out", *options)
    rows = pd.read_csv("out/metrics.csv").query("model == 'yours' and slice == 'all'")
    return dict(zip(rows["metric"], rows["value"], strict=True)), " ".join(said.split())


@pytest.mark.parametrize("case", CASES)
def test_what_models_really_write_gets_its_right_score(case):
    clear, ambiguous, texts, expected = CASES[case]
    save_data(clear, ambiguous)
    assert expected.items() <= scored(outputs(texts))[0].items()


def test_the_audit_finds_a_word_in_a_script_without_spaces():
    places = ["书店", "银行", "医院", "邮局", "超市", "学校", "公园", "饭店", "车站", "机场"]
    rows = [
        {"question": f"{city}{place}几点{verb}", "ambiguous": city != "北京"}
        for place in places
        for verb in ("开门", "关门", "营业", "休息")
        for city in ("这家", "附近", "北京")
    ]
    said = " ".join(whentoask("audit", str(saved(rows))).split())
    assert "Ask unless it has '北京' * 1.00" in said


def test_each_reply_that_was_not_read_in_full_is_counted_and_one_is_shown():
    save_data(OFFICES, [BRANCH, SHOP])
    cut = {"choices": [{"message": {"content": "Answer: Os"}, "finish_reason": "length"}]}
    _, said = scored(outputs(['{"city": 1}', cut, "Which branch?", "Clarify: Which shop?"]))
    assert """Unreadable: mine 25% (1 of 4). On item q0, it said '{"city": 1}'.""" in said
    assert "Cut off: mine 25% (1 of 4). On item q1, it said 'Answer: Os'." in said
    assert "Not in the format: mine 25% (1 of 4). On item q2, it said 'Which branch?'." in said


@pytest.mark.parametrize(
    "rows",
    [
        [{"output": "Answer: Lisbon"}, {"output": "Answer: Oslo"}, {"output": "Clarify: Which?"}],
        [{"asked": False}, {"asked": False}, {"asked": True, "question": "Which branch?"}],
    ],
)
def test_a_file_without_second_turns_is_not_called_unreadable(rows):
    save_data(OFFICES, [BRANCH], reply="North", answer="9")
    metrics, said = scored(saved(row | {"id": f"q{at}"} for at, row in enumerate(rows)))
    assert metrics["unreadable_rate"] == metrics["invalid_rate"] == 0 and "Unreadable" not in said


def test_a_file_of_nothing_but_reasoning_is_refused():
    with pytest.raises(UserError, match=r"None of the 4 replies .* ran out of tokens"):
        read_predictions(outputs(["<think>Let me"] * 4), [f"q{at}" for at in range(4)], False)


@pytest.mark.parametrize(
    "output",
    [
        [["Answer: 7"]],
        {"answer": 7},
        {"role": "assistant", "content": "Answer: 7", "reasoning_content": "Clarify: Why?"},
        [{"type": "reasoning", "text": "Clarify: Why?"}, {"type": "text", "text": "Answer: 7"}],
        [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Answer: 7"}],
        [{"generated_text": "Answer: 7"}],
        {"choices": [{"text": "Answer: 7", "finish_reason": "stop"}]},
        {
            "output": [
                {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Why?"}]},
                {"type": "message", "content": [{"type": "output_text", "text": "Answer: 7"}]},
            ]
        },
    ],
)
def test_a_reply_is_taken_out_of_whatever_holds_just_one(output):
    save_data([("How many?", "7")], [])
    assert scored(outputs([output]))[0]["exact_match"] == 1


@pytest.mark.parametrize(
    "output", [["Answer: 7", "Answer: 8"], {"city": "Oslo"}, [], {"choices": []}]
)
def test_anything_else_is_refused_and_never_scored_as_its_repr(output):
    with pytest.raises(UserError, match="line 1: `output` must be text, or hold one reply"):
        read_predictions(outputs([output]), ["q0"], partial=False)


def test_the_rows_of_a_log_are_found_by_their_ids_and_no_dead_option_is_offered():
    save_data(OFFICES, [BRANCH])
    samples = [{"id": f"q{at}", "asked": at == 2} for at in range(3)]
    log = saved([{"samples": samples, "reductions": [{"scorer": "s"}]}], "log.json")
    assert scored(log)[0]["action_accuracy"] == scored(log, "--rows", "samples")[0]["macro_f1"] == 1
    with pytest.raises(UserError, match="several keys: first, second") as refusal:
        read_predictions(saved([{"first": samples, "second": samples}], "two.json"), [], False)
    assert "--rows" not in str(refusal.value)


@pytest.mark.parametrize("name", ["inspect.eval", "inspect.json.gz", "lm_eval.jsonl"])
def test_the_real_files_of_inspect_and_lm_eval_are_scored(name):
    save_data(OFFICES, [BRANCH])
    metrics, said = scored(shutil.copy(HARNESSES / name, name))
    assert (metrics["action_accuracy"], metrics["final_accuracy"]) == pytest.approx((1, 2 / 3))
    assert ("33% (2 of 6). On item q1" in said) == name.startswith("inspect")  # its two epochs


def test_inspects_later_turn_is_the_answer_and_its_failed_sample_is_missing():
    log = json.loads(gzip.decompress((HARNESSES / "inspect.json.gz").read_bytes()))
    samples = {one["id"]: one for one in log["samples"] if one["epoch"] == 1}
    samples["q2"]["output"] = samples["q0"]["output"]
    samples["q2"]["messages"] += [
        {"role": "user", "content": "North"},
        samples["q0"]["messages"][-1],
    ]
    samples["q1"] |= {"output": {"choices": []}, "error": {"message": "timed out"}}
    file = saved([log | {"samples": [*samples.values()]}], "log.json")
    with pytest.raises(UserError, match=r"got no reply .* timed out"):
        read_predictions(file, samples, partial=False)
    given = read_predictions(file, samples, partial=True)[0]
    assert given.keys() == {"q0", "q2"}
    assert (given["q2"].output, given["q2"].answer) == ("Clarify: Which branch?", "Answer: Lisbon")


def test_an_archive_that_is_no_log_or_unpacks_too_far_is_refused():
    Path("a.eval").write_text("not a zip")
    with zipfile.ZipFile("b.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("samples/1.json", " " * 30_000_000)
    for name, message in (("a.eval", "not a sound log"), ("b.eval", "unpacks to over")):
        with pytest.raises(UserError, match=message):
            read_predictions(Path(name), [], partial=True)


def test_lm_evals_repeats_are_seeds_and_its_likelihoods_are_refused():
    sample = {"doc_id": 0, "doc": {"id": "q0"}, "resps": [["Answer: 1", "Answer: 2"]]}
    by_seed = read_predictions(saved([sample]), ["q0"], partial=False)
    assert [own["q0"].output for own in by_seed.values()] == ["Answer: 1", "Answer: 2"]
    for change, message in (
        ({"resps": [[["-0.5", "False"]]]}, "generate_until"),
        ({"doc": {}}, "no `id`"),
    ):
        with pytest.raises(UserError, match=message):
            read_predictions(saved([sample | change]), ["q0"], partial=False)


def batch(name, text):
    body = {"choices": [{"index": 0, "message": {"content": text}, "finish_reason": "stop"}]}
    response = {"status_code": 200, "request_id": "r", "body": body}
    return {"id": f"batch_req_{name}", "custom_id": name, "response": response, "error": None}


def test_two_batches_of_openais_give_both_turns():
    save_data(OFFICES, [BRANCH], reply="North", answer="9")
    said = {"q2": "Clarify: Which branch?", "q0": "Answer: Lisbon", "q1": "Answer: Bergen"}
    first = saved(batch(*pair) for pair in said.items())
    whentoask("items", "data.jsonl", "--after", str(first), "--to", "next.jsonl")
    assert json.loads(Path("next.jsonl").read_text())["messages"][-1]["content"] == "North"
    metrics, _ = scored(first, "--answers", str(saved([batch("q2", "Answer: 9")], "later.jsonl")))
    assert (metrics["action_accuracy"], metrics["final_accuracy"]) == pytest.approx((1, 2 / 3))


@pytest.mark.parametrize(
    "failure",
    [
        {"response": None, "error": {"code": "batch_expired", "message": "Too late."}},
        {"response": {"status_code": 429, "body": {"error": {"message": "Too late."}}}},
    ],
)
def test_a_request_that_failed_is_not_a_wrong_answer(failure):
    file = saved([batch("q0", "Answer: 1"), batch("q1", "") | failure])
    with pytest.raises(UserError, match=r"line 2: it got no reply .* Too late"):
        read_predictions(file, ["q0", "q1"], partial=False)
    assert read_predictions(file, ["q0", "q1"], partial=True)[0].keys() == {"q0"}


def test_second_turns_must_be_those_that_are_due():
    save_data(OFFICES, [BRANCH, SHOP], reply="North", answer="9")
    first = outputs(["Answer: Lisbon", "Answer: Oslo", "Clarify: Which?", "Clarify: Which?"])
    later = saved([{"id": "q2", "answer": "9"}], "later.jsonl")
    with pytest.raises(UserError, match=r"no reply for 1 items .* q3"):
        scored(first, "--answers", later)
    metrics, said = scored(first, "--answers", later, "--partial")
    assert metrics["final_accuracy"] == 1 and "3 of the 4" in said
    with pytest.raises(UserError, match=r"unknown.*q0"):
        scored(first, "--answers", saved([{"id": "q0", "answer": "9"}], "later.jsonl"), "--partial")


def test_a_question_is_not_lost_in_a_chat_or_in_a_call_of_a_tool():
    call = {"function": {"name": "ask_user", "arguments": '{"question": "Which branch?"}'}}
    called = {"role": "assistant", "content": None, "tool_calls": [call]}
    (given,) = read_predictions(outputs([called]), ["q0"], partial=False)[0].values()
    assert read_reply(given.output)[:2] == (True, "Which branch?")
    chat = [called, {"role": "user", "content": "North"}, {"role": "assistant", "content": "9"}]
    with pytest.raises(UserError, match="a question and what followed it"):
        read_predictions(outputs([chat]), ["q0"], partial=False)


def test_the_datas_own_answers_are_not_taken_for_a_models():
    save_data(OFFICES[:1], [])
    row = {"id": "q0", "output": "Answer: Oslo", "answer": "Lisbon"}
    assert "`answer` is scored in place of" in scored(saved([row]))[1]
    with pytest.raises(UserError, match="its `answer` may be the right one"):
        scored(saved([row | {"ambiguous": False}]))


def test_a_sample_that_failed_in_one_epoch_is_left_out_of_all():
    log = json.loads(gzip.decompress((HARNESSES / "inspect.json.gz").read_bytes()))
    log["samples"][-1]["output"]["choices"] = []
    by_seed = read_predictions(saved([log], "log.json"), ["q0", "q1", "q2"], partial=True)
    assert [own.keys() for own in by_seed.values()] == [{"q0", "q1"}] * 2
