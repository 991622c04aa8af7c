"""What a piece holds of a model that only repeats its prompts, in every role of every study."""

import gzip
import json
import re
from contextlib import chdir
from pathlib import Path

import pytest
from helpers.lock import GOLD_FORM
from helpers.server import chat_response, fair_judge, graded, serving
from helpers.whole import carry_out
from hypothesis import given
from hypothesis import strategies as st

from whentoask.core.layout import EXAMPLES
from whentoask.core.pieces import read_outputs
from whentoask.core.recording import with_copies, without_copies
from whentoask.pipeline.plan import Plan

ECHO = {"models": ["echo"]}
STUDIES = {
    "pacific": ECHO
    | {"methods": ["base"], "user": "echo", "judge": "judge"}
    | {"reply_use": {"file": "demo", "dialogues": 3}},
    "bace": ECHO | {"methods": ["no_instruction", "one_question", "ask_if_unsure", "procot"]},
    "apa": ECHO
    | {"methods": ["direct", "ambig_aware", "sample_rep", "self_ask"], "rewriter": "echo"}
    | {"tests": {"rebuilt": {"file": "demo", "layout": "webquestions", "questions": 2}}},
    "colorgrid": ECHO | {"speaker": "echo"},
    "infogain": ECHO
    | {"methods": ["no_clarifier", "untrained"]}
    | {"episodes": {"methods": None, "agents": ["echo"], "user": "echo", "play": {"max_steps": 3}}},
    "matrix": ECHO | {"methods": ["base", "direct", "self_ask"], "transfer": []},
    "own": ECHO
    | {"methods": ["base", "self_ask"]}
    | {"datasets": {"notices": {"path": str(EXAMPLES / "notices.csv")}}},
}
RUN_OF_WORDS = 7  # up to three words are no copy, and two such stretches may meet


def runs_of_words(text):
    words = re.findall(r"\w+", text)
    return {tuple(words[at : at + RUN_OF_WORDS]) for at in range(len(words) - RUN_OF_WORDS + 1)}


def texts_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)


@pytest.mark.slow
@pytest.mark.parametrize("study", STUDIES)
def test_no_piece_has_a_copy_of_a_prompt(study, tmp_path):
    prompts = set()

    def echo(request):
        contents = [message["content"] or "" for message in request.body["messages"]]
        prompt = "\n".join(text if isinstance(text, str) else text[-1]["text"] for text in contents)
        prompts.update(runs_of_words(prompt))
        if prompt.endswith("Verdict:"):  # on a rewrite
            return chat_response("yes")
        if request.body["model"] == "judge":
            is_check = re.fullmatch(GOLD_FORM, graded(request)[1])
            return fair_judge(request) if is_check else chat_response(f"no\n{prompt}")
        return chat_response(("", "Clarify: ", "Answer: ")[len(prompt) % 3] + prompt)

    with chdir(tmp_path), serving(echo) as url:
        models = {
            one: {"endpoint": {"url": f"{url}/v1", "model": one}} for one in ("echo", "judge")
        }
        config = {"models": models, "studies": {study: STUDIES[study]}}
        Path("echo.yaml").write_text(json.dumps(config))
        jobs = [job for job in carry_out(Plan("demo", [study], Path("echo.yaml"))) if job.models]
        echoed, leaks = set(), {}
        for job in jobs:
            for file in job.folder.glob("*.jsonl"):
                echoed |= runs_of_words(file.read_text()) & prompts
            lines = map(json.loads, gzip.decompress(job.piece.read_bytes()).splitlines())
            kept = set().union(*map(runs_of_words, texts_in(list(lines))))
            if copies := kept & prompts:
                leaks[str(job.step)] = " ".join(min(copies))
            assert all(line["item"] for _, line in read_outputs(job.piece))
    assert echoed and not leaks


def test_a_copy_becomes_its_place_in_the_prompt():
    prompt = "The report says that revenue rose by a tenth in 2019. "
    prompt += "收入在二零一九年增长了十分之一而成本在同一年下降了五分之一所以利润上升"
    said = {"said": ["I think that revenue rose by a tenth, yes", prompt[-34:], "revenue rose"]}
    start = prompt.index("that revenue")
    own = [
        {"copied": ["I think ", [start, prompt.index(" in 2019")], ", yes"]},
        {"copied": [[len(prompt) - 34, len(prompt)]]},
        "revenue rose",
    ]
    assert without_copies(said, prompt) == {"said": own}


WORDS = st.lists(st.sampled_from(["a", "bb", "é", "好", " ", "\n", "a b a b", "."])).map("".join)


@given(WORDS, WORDS)
def test_any_text_comes_back_as_it_was(text, prompt):
    assert with_copies(json.loads(json.dumps(without_copies(text, prompt))), prompt) == text
