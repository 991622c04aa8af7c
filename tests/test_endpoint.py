import subprocess
import sys
import threading
import time
import urllib.request

import pytest
import torch
from helpers.server import chat_response, refusing, serving
from transformers import AutoModelForCausalLM

from whentoask.core.errors import UserError
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling, say
from whentoask.models.source import Endpoint, ModelSource

CHATS = [[say("user", f"How much was rent in {year}?")] for year in range(2010, 2018)]


def remote(url, cache=None, folder=None, model="m", **settings):
    endpoint = Endpoint(url=f"{url}/v1", model=model, **settings)
    return connect(ModelSource(endpoint=endpoint, response_cache=cache, folder=folder))


def echo(request):
    return chat_response(request.body["messages"][0]["content"])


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


def test_transformers_serve_gives_the_local_models_replies(real_server, tiny):
    served = remote(real_server, model=str(tiny()), concurrency=2).generate(CHATS, Sampling(6))
    local = connect(ModelSource(folder=tiny())).generate(CHATS, Sampling(6))
    assert [(one.text, one.finished) for one in served] == [(o.text, o.finished) for o in local]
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
    assert [one.text for one in replies] == [chat[0]["content"] for chat in CHATS]
    assert max(peaks) == 4


def test_passing_failures_are_retried():
    failures = [429, 503]

    def respond(request):
        return (failures.pop(), {}, {"retry-after-ms": 1}) if failures else echo(request)

    with serving(respond) as url:
        assert remote(url, retries=2).generate(CHATS[:1], Sampling(5))[0].finished
    assert not failures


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
    assert len({one.text for one in replies}) == 3
    assert not any(one.finished for one in replies)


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
