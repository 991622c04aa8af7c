"""τ-bench jobs whose served agent writes malformed calls, and servers that cannot parse any."""

import json
import re
import sys

import pytest
from helpers.server import chat_response, serving
from helpers.shoppers import cast
from helpers.whole import supply

from whentoask.benchmarks.taubench.data import EpisodeLog, write_shop
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.stored import Manifest, read_stored
from whentoask.models.tool_calls import PROBE_TOOL
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.execute import execute
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import failing


def tagged(arguments='{"order_id": "kite"}', name='"get_order_details"'):
    return f'<tool_call>\n{{"name": {name}, "arguments": {arguments}}}\n</tool_call>'


GOOD, PROBED = tagged(), tagged("{}", json.dumps(PROBE_TOOL))
# What the agent writes as its first step in one task, and how that episode ends.
MALFORMED = {
    "the second is not JSON": (GOOD + tagged("{order_id: 1}"), "stop"),
    "the second is cut off": (GOOD + GOOD[:40], "stop"),
    "the first is not JSON": (tagged("{order_id: 1}") + GOOD, "crash"),
    "cut off": (f"One moment. {GOOD[:40]}", "crash"),
    "empty": ("<tool_call></tool_call>", "crash"),
    "no arguments": ('<tool_call>{"name": "think"}</tool_call>', "crash"),
    "a list of calls": ('<tool_call>[{"name": "think", "arguments": {}}]</tool_call>', "crash"),
    "arguments in a list": (tagged('["kite"]'), "crash"),
    "arguments in a string": (tagged(json.dumps('{"order_id": "kite"}')), "crash"),
    "null arguments": (tagged("null"), "crash"),
    "half a character": (tagged(r'{"order_id": "\ud83d"}'), "crash"),
    "both are malformed": (tagged(r'{"order_id": "\ud83d"}') + GOOD[:40], "crash"),
}
NO_PARSER = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'


def as_vllm(written):
    """Respond as vLLM 0.35 does with its hermes parser, which reads all the calls or none."""
    try:
        blocks = re.findall(r"<tool_call>(.*?)(?:</tool_call>|\Z)", written, re.DOTALL)
        calls = [
            {"name": call["name"], "arguments": json.dumps(call["arguments"], ensure_ascii=False)}
            for call in map(json.loads, blocks)
        ]
    except (ValueError, LookupError, TypeError):
        return chat_response(written, "stop" if written.endswith(">") else "length")
    status, body = chat_response(None, "tool_calls")
    body["choices"][0]["message"]["tool_calls"] = [{"function": call} for call in calls]
    try:
        return status, json.dumps(body, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        return 400, {"error": {"message": str(error), "code": 400}}


def is_probe(request):
    return PROBE_TOOL in json.dumps(request.body.get("tools"))


@pytest.fixture
def plan_with(tmp_path, monkeypatch):
    """Gives a plan of one job of episodes, whose agent and user have this entry, and that job."""
    monkeypatch.chdir(tmp_path)
    write_shop(tmp_path / "shop")
    files = (tmp_path / "shop").rglob("*.*")
    data = supply(tmp_path, {str(p.relative_to(tmp_path / "shop")): p.read_bytes() for p in files})
    for name in ("tasks_train.py", "tasks_test.py", "tools.tar"):
        converted = f"taubench/retail/{name.partition('.')[0]}.json"
        data[f"taubench/retail/{name}"] = {"repacked": data.pop(converted)}

    def plan(entry):
        episodes = {"agents": ["served"], "user": "served", "tasks": {"airline": 0}, "trials": 1}
        episodes |= {"other_clarifiers": [], "budgets": []}
        study = {"methods": ["no_clarifier"], "episodes": episodes}
        config = {"device": "cpu", "seeds": [0], "studies": {"infogain": study}, "data": data}
        (tmp_path / "mine.yaml").write_text(json.dumps(config | {"models": {"served": entry}}))
        made = Plan("paper", ["infogain"], tmp_path / "mine.yaml", data_dir=tmp_path)
        (job,) = (job for job in made.jobs.values() if job.step.name == "predict.episodes")
        for download in made.downloads.values():
            if download.done in job.needs:
                download.fetch()
        return made, job

    return plan


def served(url, **settings):
    return {"endpoint": {"url": url, "model": "m", "retries": 0, "concurrency": 1, **settings}}


def play(plan, job):
    execute(job, Estimates(plan).of(job))
    logs = list(read_records(job.folder / "episodes.jsonl", EpisodeLog))
    return logs, read_stored(job.manifest, Manifest).statistics


@pytest.mark.parametrize("form", MALFORMED)
def test_a_malformed_call_is_counted_and_ends_no_more_than_its_episode(form, plan_with):
    (written, end), seen = MALFORMED[form], []

    def respond(request):
        messages = request.body["messages"]
        seen.append(request)
        if is_probe(request):
            return as_vllm(PROBED)
        if "tools" not in request.body and len(messages) == 2 and "#W249" in messages[0]["content"]:
            return chat_response("Cancel my own kite.")
        return as_vllm(written) if "my own" in str(messages[-1]) else cast(request)

    with serving(respond) as url:
        plan, job = plan_with(served(url))
        logs, statistics = play(plan, job)
        assert [log.end for log in logs] == [end, "stop", "stop", "stop"]
        assert statistics == {"episodes": 4, "malformed_calls": 2 if "both" in form else 1}
        if end == "stop":
            assert logs[0].messages[2]["content"] == "Error: order not found"
        assert [at for at, request in enumerate(seen) if is_probe(request)] == [0]

        job.manifest.unlink()
        seen.clear()
        assert play(plan, job) == (logs, statistics)
        assert list(map(is_probe, seen)) == [True]  # all else came from the cache


@pytest.mark.parametrize(
    "response",
    [
        (400, {"error": {"message": NO_PARSER}}),
        chat_response(PROBED),
        chat_response(json.dumps({"name": PROBE_TOOL, "parameters": {}})),
    ],
)
def test_a_server_without_a_parser_is_found_before_any_episode(response, plan_with):
    seen = []

    def respond(request):
        seen.append(request)
        return response if "tools" in request.body else cast(request)

    with serving(respond) as url:
        plan, job = plan_with(served(url))
        (problem,) = failing(plan, [job])
        assert "--tool-call-parser" in problem and "tools_in_words: true" in problem
        seen.clear()
        with pytest.raises(UserError, match="tools_in_words: true"):
            play(plan, job)
        assert list(map(is_probe, seen)) == [True]

        plan, job = plan_with(served(url, tools_in_words=True))
        assert not list(failing(plan, [job]))


def test_a_model_that_garbles_the_fixed_request_is_not_taken_for_a_missing_parser(plan_with):
    with serving(lambda r: as_vllm(PROBED + PROBED[:30]) if is_probe(r) else cast(r)) as url:
        plan, job = plan_with(served(url))
        assert not list(failing(plan, [job]))


SERVER = """
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self, status=200):
        self.send_response(status)
        self.end_headers()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET(400)
        self.wfile.write(sys.argv[2].encode())

HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def test_a_server_that_the_job_starts_is_tried_too(plan_with, tmp_path):
    (tmp_path / "weights.gguf").write_bytes(b"GGUF")
    command = [sys.executable, "-c", SERVER, "{port}", NO_PARSER]
    server = {"path": str(tmp_path / "weights.gguf"), "memory_gb": 1, "command": command}
    entry = {"endpoint": {"url_variable": "UNSET_URL", "model": "m"}, "server": server}
    with pytest.raises(UserError, match="`arguments` of its `server`"):
        play(*plan_with(entry))
