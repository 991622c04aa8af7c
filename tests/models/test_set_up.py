"""A broken set-up stops at its first replies, and a model gets the room that it needs."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers.server import chat_response, fair_judge, graded, serving

from whentoask.benchmarks.taubench.data import DialogueContext
from whentoask.benchmarks.taubench.reward import ContextQA, JudgeReward
from whentoask.core.errors import UserError
from whentoask.core.outcomes import read_outcomes
from whentoask.models.connect import as_model, connect
from whentoask.models.interface import Sampling, say
from whentoask.models.source import Endpoint, ModelSource
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.collect import collect
from whentoask.pipeline.execute import execute
from whentoask.pipeline.plan import Plan
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.terminal import print_faults

CHATS = [[say("user", f"Where is branch {number}?")] for number in range(40)]
SHELVES = "The shelves are dusted on each weekday morning. "


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def response(content, ending="stop", prompt_tokens=10, **more):
    choice = {"message": {"role": "assistant", "content": content, **more}, "finish_reason": ending}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 4}
    return 200, {"choices": [choice], "usage": usage}


def remote(url, **options):
    endpoint = Endpoint(url=url, model="m", concurrency=2)
    return connect(ModelSource(endpoint=endpoint, response_cache=Path("cache"), **options))


def planned(models, scale="demo", context="", **own):
    rows = [
        {"question": f"Where is the {kind}branch? ({number})", "ambiguous": not kind}
        | {"split": "test" if number < 4 else "train", "context": context, "answer": "Lisbon"}
        for number in range(8)
        for kind in ("north ", "")
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    own = {"datasets": {"mine": {"path": "rows.jsonl"}}, "models": ["pupil"], **own}
    Path("mine.yaml").write_text(json.dumps({"models": models, "studies": {"own": own}}))
    return Plan(scale, ["own"], Path("mine.yaml"))


def run(respond, methods=("direct",), **own):
    with serving(respond) as url:
        names = ["pupil", *filter(None, [own.get("judge")])]
        models = {name: {"endpoint": {"url": url, "model": name}} for name in names}
        plan = planned(models, methods=list(methods), **own)
        for job in plan.pending()[0]:
            execute(job, Estimates(plan).of(job))
    collect(plan, "own")
    return read_outcomes(plan.report / "outcomes/own/outcomes.parquet")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (response(None, "length", reasoning_content="Let me compare the two"), "reasoning_tokens"),
        (response("Let me compare the two"), "gave no verdict.* 'Let me compare the two'"),
    ],
)
def test_a_judge_without_verdicts_stops_the_run(reply, cause):
    with pytest.raises(UserError, match=f"first 4 replies of .*{cause}"):
        run(lambda r: reply if r.body["model"] == "grader" else response("Lisbon"), judge="grader")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (response(None, reasoning_content="Answer: Lisbon"), "all of each reply in the reasoning"),
        (response("", reasoning="Answer: Lisbon"), "all of each reply in the reasoning"),
        (response("<think>Well", "length"), "used up its 1,024 tokens"),
        (response(""), "sends no text"),
    ],
)
def test_empty_replies_stop_the_run_and_are_not_kept_once_the_server_is_mended(reply, cause):
    with pytest.raises(UserError, match=f"were empty.*{cause}"):
        run(lambda _: reply)
    outcomes = run(lambda _: response("Answer: Lisbon")).query("method == 'direct'")
    assert outcomes["correct"].sum() == 4 and not outcomes["unreadable"].any()


def test_only_the_first_few_requests_are_sent_and_a_later_blank_is_the_models_own():
    sent = []
    with serving(lambda request: sent.append(request) or response("")) as url:
        with pytest.raises(UserError, match="were empty"):
            remote(url).generate(CHATS, Sampling(8))
        assert len(sent) == 4
    with serving(lambda request: response("Oslo" * ("branch 0" in str(request.body)))) as url:
        model = remote(url)
        model.generate(CHATS[:1], Sampling(8))
        assert [reply.text for reply in model.generate(CHATS, Sampling(8))] == ["Oslo"] + [""] * 39


def test_a_function_and_a_local_model_that_only_reason_are_stopped(tiny):
    with pytest.raises(UserError, match="only reasoning"):
        as_model(lambda _: "<think>Well").generate(CHATS, Sampling(8))
    model = connect(ModelSource(folder=tiny()))
    thought = SimpleNamespace(tokens=model.format.tokenizer.encode("<think>Well"), logprobs=[])
    model.generate_tokens = lambda prompts, _: [thought] * len(prompts)
    with pytest.raises(UserError, match=r"still reasoning.*`thinking: true`"):
        model.generate(CHATS, Sampling(8))


def test_a_judge_that_gives_no_rating_is_stopped():
    asked = [ContextQA(DialogueContext(id="", task="", dialogue="", goal=""), "Which order?")] * 4
    assert JudgeReward(as_model(lambda _: "Rating: 0.5"))(asked) == [0.5] * 4
    with pytest.raises(UserError, match=r"gave no rating.*'Helpful'"):
        JudgeReward(as_model(lambda _: "Helpful"))(asked)


def test_self_ask_reads_a_denial():
    def respond(request):
        turns = request.body["messages"]
        if "ambiguous" not in turns[-1]["content"]:
            return response("Answer: Lisbon")
        return response("It wasn't ambiguous." if "north" in turns[1]["content"] else "Ambiguous.")

    outcomes = run(respond, ["direct", "self_ask"]).query("method == 'self_ask'")
    assert len(outcomes) == 8 and (outcomes["asked"] == outcomes["should_ask"]).all()


def counting(window, cached=0):
    """A server that reads a prompt's last tokens, and does not count a prefix that it has seen."""

    def respond(request):
        text = "".join(turn["content"] for turn in request.body["messages"])
        tokens = len(text) // 4 - cached * text.startswith(SHELVES)
        return response("Answer: Lisbon", prompt_tokens=min(tokens, window))

    return respond


@pytest.mark.parametrize(("window", "sentences"), [(2048, 940), (2048, 175), (3000, 940)])
def test_a_server_that_cuts_prompts_stops_the_run(window, sentences):
    with pytest.raises(UserError, match=f"truncates prompts.* only {window:,} tokens"):
        run(counting(window), context=SHELVES * sentences)
    assert not list(Path("results/demo/responses").glob("*/*.json"))


@pytest.mark.parametrize("cached", [0, 1500])
def test_a_count_that_only_looks_like_a_cut_is_let_pass(cached):
    sent = []
    with serving(lambda request: sent.append(0) or counting(10**6, cached)(request)) as url:
        (reply,) = remote(url).generate([[say("user", (SHELVES * 200)[: 4 * 2048])]], Sampling(8))
    assert (reply.text, len(sent)) == ("Answer: Lisbon", 3)


def test_a_server_that_drops_a_chats_early_turns_is_found_by_a_few_more_requests():
    def respond(request):
        sent.append(0)
        system, *turns = (len(turn["content"]) // 4 for turn in request.body["messages"])
        while system + sum(turns) > 4096:
            del turns[0]
        return response("Answer: Lisbon", prompt_tokens=system + sum(turns))

    def chat(turns, question):
        earlier = [say(role, SHELVES * 21) for role in ("user", "assistant") * turns]
        return [say("system", SHELVES), *earlier, say("user", f"Where is branch {question}?")]

    sent = []
    with serving(respond) as url:
        model = remote(url)
        model.generate([chat(7, number) for number in range(20)], Sampling(8))
        assert len(sent) == 22
        with pytest.raises(UserError, match="truncates prompts"):
            model.generate([chat(9, 0)], Sampling(8))


def test_run_prints_the_shares_that_were_not_read_in_full_with_an_example(capsys):
    def respond(request):
        if request.body["model"] == "grader":
            return (
                chat_response("Hard to say")
                if graded(request)[1] == "Porto"
                else fair_judge(request)
            )
        asked = request.body["messages"][-1]["content"]
        odd = {"(1)": response('{"a": 1}'), "(2)": response("Answer: Porto", "length")}
        return (
            odd.get(asked[-3:], response("Answer: Lisbon"))
            if "north" in asked
            else response("Answer: 1")
        )

    run(respond, judge="grader")
    print_faults(StudyResults(Path("results/demo"), "own"))
    said = " ".join(capsys.readouterr().out.split())
    for fault, words in (
        ("Unreadable", '{"a": 1}'),
        ("Cut off", "Answer: Porto"),
        ("Unjudged", "Answer: Porto"),
    ):
        part = said.partition(f"{fault} in own.")[2].partition(" in own.")[0]
        assert "mine, pupil: direct 12% (1 of 8)" in part and f"it said {words!r}" in part


HUB = {"repo": "someone/model", "revision": "0" * 40}


@pytest.mark.parametrize(
    ("entry", "room"),
    [
        ({"endpoint": {"url": "http://127.0.0.1/v1", "model": "m"}}, 1024),
        ({"endpoint": {"url": "http://127.0.0.1/v1", "model": "m"}, "reply_tokens": 64}, 64),
        (HUB | {"parameters": 3e9}, 256),
        (HUB | {"parameters": 1e8}, None),
        (HUB | {"parameters": 1e8, "thinking": True}, 1024),
        (HUB | {"parameters": 3e9, "plain": True}, None),
    ],
)
def test_a_models_cap_suits_it_and_retrains_nothing(entry, room):
    jobs = planned({"pupil": entry}, methods=["direct", "sft"]).jobs.values()
    rooms = {
        (job.stage, job.labels.get("method")): job.values["model"].get("reply_tokens")
        for job in jobs
        if job.models
    }
    assert rooms.pop(("predict", "direct")) == room
    assert rooms.get(("train", "sft")) is None
    assert rooms.get(("predict", "sft")) == (room if entry.get("thinking") else None)


def test_the_room_is_given_as_far_as_the_window_allows(tiny):
    def respond(request):
        if (cap := request.body["max_tokens"]) > 300:
            said = "maximum context length is 320" if cap > 2000 else "`max_tokens` must be <= 300"
            return 400, {"error": {"message": said}}
        return response(str(cap))

    with serving(respond) as url:
        for room, cap in ((100, "100"), (4096, "256"), (2, "8")):
            assert remote(url, reply_tokens=room).generate(CHATS[:1], Sampling(8))[0].text == cap
    model = connect(ModelSource(folder=tiny(), reply_tokens=5000))
    model.format.window, model.format.stops = 60, set()
    (reply,) = model.generate(CHATS[:1], Sampling(2))
    assert len(reply.logprobs) == (60 - reply.prompt_tokens) // 2 > 2
