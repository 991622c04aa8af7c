"""A model behind an endpoint, against scripted servers and a real one."""

import json
import subprocess
import sys
import threading
import time
import urllib.request
from email.utils import formatdate

import pytest
import torch
from helpers.server import chat_response, fake_clock, refusing, serving
from transformers import AutoModelForCausalLM

from whentoask.core.errors import UserError
from whentoask.core.text.replies import FILTERED
from whentoask.models.connect import connect
from whentoask.models.interface import PromptTooLongError, Sampling, generate_where_it_fits, say
from whentoask.models.served import reported
from whentoask.models.source import Endpoint, ModelSource

CHATS = [[say("user", f"How much was rent in {year}?")] for year in range(2010, 2018)]


def remote(url, cache=None, folder=None, model="m", scratch=None, **settings):
    endpoint = Endpoint(url=f"{url}/v1", model=model, **settings)
    return connect(
        ModelSource(endpoint=endpoint, response_cache=cache, folder=folder, scratch=scratch)
    )


def echo(request):
    return chat_response(request.body["messages"][0]["content"])


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    return fake_clock(monkeypatch)


@pytest.fixture
def real_server(tiny, tmp_path):
    with refusing() as url:
        port = url.rpartition(":")[2]
    serve = [sys.executable, "-m", "transformers.cli.transformers", "serve", str(tiny())]
    with (tmp_path / "server.log").open("w") as log:
        address = ["--host", "127.0.0.1", "--port", port, "--device", "cpu", "--dtype", "float32"]
        server = subprocess.Popen([*serve, *address], stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert server.poll() is None, (tmp_path / "server.log").read_text()
            try:
                urllib.request.urlopen(f"{url}/health", timeout=5).close()
                break
            except OSError:
                time.sleep(0.3)
        yield url
    finally:
        server.kill()
        server.wait()


@pytest.mark.slow
def test_transformers_serve_gives_the_local_models_replies(real_server, tiny):
    served = remote(real_server, model=str(tiny()), concurrency=2).generate(CHATS, Sampling(6))
    local = connect(ModelSource(folder=tiny())).generate(CHATS, Sampling(6))
    assert [(reply.text, reply.finished) for reply in served] == [
        (o.text, o.finished) for o in local
    ]
    with pytest.raises(UserError):  # it has no way to score, and we do not pretend that it does
        remote(real_server, folder=tiny(), model=str(tiny())).score(CHATS[:1], ["Answer"])


def test_scores_through_an_echoing_server_equal_local_ones(tiny):
    network = AutoModelForCausalLM.from_pretrained(tiny())

    def respond(request):
        tokens = request.body["prompt"]
        logprobs = network(torch.tensor([tokens])).logits[0].log_softmax(1)
        echoed = [None, *logprobs[range(len(tokens) - 1), tokens[1:]].tolist(), -1.0]
        return 200, {"choices": [{"text": "", "logprobs": {"token_logprobs": echoed}}]}

    replies = ["Answer: 12", "Clarify: which year?"]
    with serving(respond) as url:
        served = remote(url, folder=tiny()).score(CHATS[:2], replies)
    local = connect(ModelSource(folder=tiny())).score(CHATS[:2], replies)
    assert served == [pytest.approx(row, abs=1e-4) for row in local]


def test_concurrency_is_reached_but_not_exceeded_and_order_is_kept():
    barrier, active, peaks = threading.Barrier(4, timeout=30), [], []

    def respond(request):
        active.append(request)
        peaks.append(len(active))
        barrier.wait()
        active.remove(request)
        return echo(request)

    with serving(respond) as url:
        replies = remote(url, concurrency=4).generate(CHATS, Sampling(5))
    assert [reply.text for reply in replies] == [chat[0]["content"] for chat in CHATS]
    assert max(peaks) == 4


def test_two_minutes_of_429s_lose_nothing(waits, tmp_path):
    def respond(request):
        limited = request.body["messages"] == CHATS[3] and sum(waits) < 120
        return (429, {}) if limited else echo(request)

    with serving(respond) as url:
        replies = remote(url, tmp_path).generate(CHATS, Sampling(5))
    assert [reply.text for reply in replies] == [chat[0]["content"] for chat in CHATS]
    assert sum(waits) >= 120
    assert len(waits) < 12  # it backs off


@pytest.mark.parametrize(
    "header",
    [
        lambda: {"Retry-After": 90},
        lambda: {"retry-after-ms": 90_000},
        lambda: {"Retry-After": formatdate(time.time() + 90, usegmt=True)},
    ],
)
def test_retry_after_is_honoured(waits, header):
    with serving(lambda request: echo(request) if waits else (429, {}, header())) as url:
        remote(url, retries=0).generate(CHATS[:1], Sampling(5))
    assert waits == [pytest.approx(90, abs=20)]


@pytest.mark.parametrize(
    ("response", "least", "most"),
    [
        ((429, {}, {"Retry-After": "soon"}), 29 * 60, 30 * 60),
        ((429, {}, {"Retry-After": 86_400}), 0, 0),
        ((429, {"error": {"code": "insufficient_quota"}}), 0, 0),
        ((502, {}), 31, 63),
        ((404, {"error": {"code": "model_not_found"}}), 0, 0),
    ],
)
def test_waiting_ends_and_only_what_may_pass_is_waited_for(waits, response, least, most):
    with serving(lambda _: response) as url, pytest.raises(UserError, match=str(response[0])):
        remote(url).generate(CHATS[:1], Sampling(5))
    assert least <= sum(waits) <= most


UNUSABLE = {
    "error": chat_response(None, "error"),
    "abort": chat_response("Answer: 1", "abort"),
    "no reason": chat_response(None, None),
    "cut body": (200, b'{"choices": [{"mess'),
    "cut connection": (200, b'{"choices": [{"mess', {"Content-Length": 99}),
    "web page": (200, b"<html>Sign in</html>", {"Content-Type": "text/html"}),
    "no message": (200, {"choices": [{"finish_reason": "stop"}]}),
    "no choice": (200, {"choices": []}),
    "error body": (200, {"error": {"message": "overloaded"}}),
    "list": (200, [1]),
    "number": chat_response(12),
    "lone surrogate": chat_response("\ud83d"),
    "not UTF-8": (200, b'{"choices": [{"message": {"content": "\xff"}}]}'),
    "nameless call": (200, {"choices": [{"message": {"tool_calls": [{"function": {}}]}}]}),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_unusable_response_is_retried_and_never_kept_or_scored(kind, waits, tmp_path):
    with serving(lambda _: UNUSABLE[kind]) as url, pytest.raises(UserError, match=url) as failure:
        remote(url, tmp_path, retries=2).generate(CHATS[:1], Sampling(5))
    assert len(waits) == 2
    assert "it sent" in str(failure.value) or kind == "cut connection"
    assert not list(tmp_path.iterdir())
    with serving(lambda request: UNUSABLE[kind] if len(waits) < 3 else echo(request)) as url:
        (reply,) = remote(url, tmp_path).generate(CHATS[:1], Sampling(5))
    assert reply.text == CHATS[0][0]["content"]


def test_a_failure_that_an_earlier_version_cached_is_asked_again(tmp_path):
    with serving(echo) as url:
        before = remote(url, tmp_path).generate(CHATS[:1], Sampling(5))
        (entry,) = tmp_path.glob("*/*.json")
        entry.write_text(json.dumps(UNUSABLE["error"][1]["choices"][0]))
        assert remote(url, tmp_path).generate(CHATS[:1], Sampling(5)) == before


def test_content_in_parts_is_read_without_its_thoughts():
    parts = [{"type": "thinking", "text": "Hm. "}, {"type": "text", "text": "Answer"}, ": 12"]
    with serving(lambda _: chat_response(parts)) as url:
        assert remote(url).generate(CHATS[:1], Sampling(5))[0].text == "Answer: 12"


@pytest.mark.parametrize(
    "withheld",
    [chat_response(None, "content_filter"), (400, {"error": {"code": "content_filter"}})],
)
def test_a_filtered_reply_is_marked_and_counted_once(withheld, waits, tmp_path):
    def respond(request):
        return withheld if request.body["messages"] in CHATS[:2] else echo(request)

    with serving(respond) as url:
        model = remote(url, tmp_path / "cache", scratch=tmp_path)
        model.generate(CHATS, Sampling(5))
    replies = model.generate(CHATS, Sampling(5))  # as a resumed job would, from the cache
    assert [reply.text == FILTERED for reply in replies] == [True] * 2 + [False] * 6
    assert reported.totals(tmp_path) == {"filtered_replies": 2}
    assert not waits


@pytest.mark.parametrize(
    "error",
    [
        {"code": "context_length_exceeded"},
        {"message": "This model's maximum context length is 8192 tokens. However, you requested"},
    ],
)
def test_an_overlong_prompt_costs_the_others_nothing(error, tmp_path):
    answered = []

    def respond(request):
        if request.body["messages"] == CHATS[2]:
            return 400, {"error": error}
        answered.append(request)
        return echo(request)

    with serving(respond) as url:
        with pytest.raises(PromptTooLongError, match="max-model-len"):
            remote(url, tmp_path).generate(CHATS, Sampling(5))
        replies = generate_where_it_fits(remote(url, tmp_path), CHATS, Sampling(5))
    assert [at for at, reply in enumerate(replies) if reply is None] == [2]
    assert len(answered) == 7


def test_a_local_model_too_leaves_out_only_the_overlong_prompt(tiny):
    model, chats = connect(ModelSource(folder=tiny())), [CHATS[0], [say("user", "1 " * 2000)]]
    fitting, overlong = generate_where_it_fits(model, chats, Sampling(3))
    assert (fitting.text, overlong) == (model.generate(chats[:1], Sampling(3))[0].text, None)


def test_a_failed_run_resumes_from_the_cache_on_another_port(tmp_path):
    answered = []

    def respond(request, limit):
        if len(answered) >= limit:
            return 500, {}
        answered.append(request.body["messages"])
        return echo(request)

    with serving(lambda r: respond(r, 3)) as url, pytest.raises(UserError, match="run again"):
        remote(url, tmp_path, concurrency=1, retries=0).generate(CHATS, Sampling(5))
    with serving(lambda r: respond(r, 99)) as url:
        assert len(remote(url, tmp_path, concurrency=1).generate(CHATS, Sampling(5))) == len(CHATS)
    assert answered == CHATS


def test_repeats_of_a_chat_are_separate_samples(tmp_path):
    with serving(lambda request: chat_response(str(request.body["seed"]), "length")) as url:
        replies = remote(url, tmp_path).generate(CHATS[:1] * 3, Sampling(5, temperature=1))
    assert len({reply.text for reply in replies}) == 3
    assert not any(reply.finished for reply in replies)


def test_each_item_has_a_seed_of_its_own_whatever_its_batch():
    def seeds(chats, seed=0):
        return [reply.text for reply in model.generate(chats, Sampling(5, 1, seed))]

    with serving(lambda request: chat_response(str(request.body["seed"]))) as url:
        model = remote(url)
        assert len({*seeds(CHATS * 3), *seeds(CHATS * 3, seed=1)}) == 48
        assert seeds(CHATS[4:]) == seeds(CHATS)[4:]


def test_a_key_goes_only_to_its_own_server_and_into_no_message(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-other")
    monkeypatch.setenv("MY_KEY", "sk-secret")
    seen = []

    def respond(request):
        seen.append(request.headers["Authorization"])
        return 401, {"error": {"message": f"bad key {seen[-1]}"}}

    with serving(respond) as url:
        for variable in ("MY_KEY", None):
            with pytest.raises(UserError) as failure:
                remote(url, key_variable=variable).generate(CHATS[:1], Sampling(5))
            assert "sk-" not in str(failure.value)
        with pytest.raises(UserError, match="Set UNSET_KEY"):
            remote(url, key_variable="UNSET_KEY")
    assert seen == ["Bearer sk-secret", "Bearer none"]


def test_a_server_that_is_down_is_named():
    with refusing() as url, pytest.raises(UserError, match=url):
        remote(url, retries=0).generate(CHATS[:1], Sampling(5))


def test_a_call_that_the_server_leaves_as_text_is_read_from_the_text():
    written = '\n<tool_call>\n{"name": "get_order", "arguments": {"id": "W1"}}\n</tool_call>'
    sampling = Sampling(40, tools=({"type": "function", "function": {"name": "get_order"}},))
    chat, requests = [say("system", "Serve."), say("user", "Where is W1?")], []
    with serving(lambda request: requests.append(request.body) or chat_response(written)) as url:
        (left,) = remote(url).generate([chat], sampling)
        (reply,) = remote(url, tools_in_words=True).generate([chat], sampling)
    assert left == reply
    assert (reply.call.name, reply.call.arguments) == ("get_order", '{"id": "W1"}')
    assert "tools" not in requests[-1]
    assert "get_order" in requests[-1]["messages"][0]["content"]
