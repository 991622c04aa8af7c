"""A server that comes to run another model, and says so, is never taken for the old one."""

import json
import shutil
from pathlib import Path

import pytest
from helpers.server import chat_response, refusing, serving

from whentoask.core.errors import UserError
from whentoask.core.outcomes import read_outcomes
from whentoask.models.served import spending
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.collect import collect
from whentoask.pipeline.execute import execute
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import failing, unavailable

OLD, NEW = "m-2026-01-01", "m-2026-06-01"
DIRECT_REQUESTS = 6  # two for each item
RESULTS = Path("results/demo")


class Server:
    """It is asked for "m". The old model answers 1, and any other 2."""

    def __init__(self):
        self.model, self.requests, self.changes_after, self.url = OLD, 0, None, ""

    def __call__(self, request):
        self.requests += 1
        if self.changes_after and self.requests > self.changes_after:
            self.model = NEW
        status, body = chat_response("Answer: 1" if self.model in (OLD, None) else "Answer: 2")
        return status, body | {"model": self.model}

    def plan(self, methods=("direct",), **endpoint):
        endpoint = {"url": self.url, "model": "m", "concurrency": 1} | endpoint
        own = {"models": ["mine"], "methods": methods, "datasets": {"rows": {"path": "rows.jsonl"}}}
        config = {"models": {"mine": {"endpoint": endpoint}}, "studies": {"own": own}}
        Path("mine.yaml").write_text(json.dumps(config))
        return Plan("demo", ["own"], Path("mine.yaml"))


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"question": f"Q{at}?", "ambiguous": False, "answer": 1 + at // 2} for at in range(3)]
    Path("rows.jsonl").write_text("\n".join(json.dumps(row | {"split": "test"}) for row in rows))
    with serving(server := Server()) as server.url:
        yield server


def run(plan, checks=True):
    """Return the accuracy that a run shows."""
    jobs = plan.pending()[0]
    if checks and (problems := [*unavailable(plan, jobs), *failing(plan, jobs)]):
        raise UserError("\n".join(problems))
    for job in jobs:
        execute(job, Estimates(plan).of(job))
    if not plan.studies["own"].is_collected():
        collect(plan, "own")
    outcomes = read_outcomes(RESULTS / "outcomes/own/outcomes.parquet")
    return round(outcomes.query("method == 'direct'")["correct"].mean(), 2)


def stored():
    return {path: path.read_bytes() for path in RESULTS.rglob("*") if path.is_file()}


def test_a_dated_name_for_an_alias_is_recorded_and_accepted(server):
    assert run(server.plan()) == run(server.plan(["direct", "base"])) == 0.67
    for manifest in RESULTS.glob("runs/predict/own/*/manifest.json"):
        assert OLD in json.loads(manifest.read_text())["statistics"].values()
    cached = [json.loads(path.read_text()) for path in RESULTS.glob("responses/*/*.json")]
    assert {response["model"] for response in cached} == {OLD}


@pytest.mark.parametrize(
    ("methods", "deleted"), [(["direct"], []), (["direct", "base"], ["responses"])]
)
def test_another_model_is_refused_until_it_has_a_label_and_nothing_is_lost(
    server, methods, deleted
):
    assert run(server.plan()) == 0.67
    for name in deleted:
        shutil.rmtree(RESULTS / name)
    server.model, before = NEW, stored()
    with pytest.raises(UserError, match=f'(?s)mine has changed.*{NEW}.*{OLD}.*weights: "{NEW}"'):
        run(server.plan(methods))
    assert before.items() <= stored().items()
    assert run(server.plan(methods, weights=NEW)) == 0.33
    server.model = OLD
    assert run(server.plan()) == 0.67


def test_the_copies_among_the_outcomes_are_enough_to_tell(server):
    run(server.plan())
    for name in ("responses", "runs"):
        shutil.rmtree(RESULTS / name)
    server.model = NEW
    with pytest.raises(UserError, match="mine has changed"):
        run(server.plan())


def test_a_change_in_the_middle_of_a_job_stops_it_and_keeps_only_the_old_replies(server):
    server.changes_after = 2
    with pytest.raises(UserError, match="Nothing was mixed"):
        run(server.plan(), checks=False)
    assert len(list(RESULTS.glob("responses/*/*.json"))) == 2
    server.model, server.changes_after, server.requests = OLD, None, 0
    assert (run(server.plan(), checks=False), server.requests) == (0.67, DIRECT_REQUESTS - 2)


def test_a_change_between_two_jobs_stops_the_second(server):
    server.changes_after = DIRECT_REQUESTS
    with pytest.raises(UserError, match="Nothing was mixed"):
        run(server.plan(["direct", "base"]), checks=False)
    (finished,) = RESULTS.glob("runs/predict/own/*/manifest.json")
    assert OLD in finished.read_text()


def test_aliases_let_one_model_have_two_names_and_change_no_key(server):
    run(server.plan())
    server.model = "deployment-7"
    assert run(server.plan(["direct", "base"], aliases=[OLD, "deployment-7"])) == 0.67
    server.model = NEW
    with pytest.raises(UserError, match="mine has changed"):
        run(server.plan(aliases=[OLD, "deployment-7"]))


def test_a_finished_run_needs_no_server_no_key_and_no_money(server, monkeypatch, capsys):
    run(server.plan())
    asked = server.requests
    with refusing() as off:
        assert run(server.plan(url=off)) == 0.67
    assert run(server.plan(key_variable="UNSET_KEY")) == 0.67
    monkeypatch.setenv(spending.CAP_VARIABLE, "0")
    assert run(server.plan(price={"input": 1, "output": 1})) == 0.67
    assert server.requests == asked
    assert capsys.readouterr().out.count(f"which came from '{OLD}'") == 3


def test_a_finished_entry_without_an_address_may_stand_beside_the_new_model(server):
    run(server.plan())
    server.model, config = NEW, json.loads(Path("mine.yaml").read_text())
    endpoint = config["models"]["mine"]["endpoint"]
    config["models"]["new"] = {"endpoint": endpoint | {"weights": 2}}
    endpoint |= {"url": None, "url_variable": "UNSET_URL"}
    Path("mine.yaml").write_text(json.dumps(config))
    assert run(Plan("demo", ["own"], Path("mine.yaml"))) == 0.5  # the mean of the two


def test_a_plan_sends_no_request(server):
    run(server.plan())
    server.requests, plan = 0, server.plan(["direct", "base"])
    assert (list(unavailable(plan, plan.pending()[0])), server.requests) == ([], 0)


def test_results_that_name_no_model_are_kept_and_guarded_from_then_on(server):
    server.model = None
    run(server.plan())
    server.model, server.requests = OLD, 0
    assert (run(server.plan()), server.requests) == (0.67, 1)
    server.model = NEW
    with pytest.raises(UserError, match="mine has changed"):
        run(server.plan())


def test_a_model_that_gave_no_stored_reply_may_be_swapped(server):
    plan = server.plan()
    assert not list(failing(plan, plan.pending()[0]))
    server.model = NEW
    assert run(plan) == 0.33
