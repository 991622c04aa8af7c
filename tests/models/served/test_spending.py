"""What paid endpoints will cost, what they did cost, and the cap."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.project import Project
from helpers.server import chat_response, serving

from whentoask.cli.plan import print_plan
from whentoask.core.errors import UserError
from whentoask.core.layout import EXAMPLES
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling, say
from whentoask.models.served import spending
from whentoask.models.source import Endpoint, ModelSource
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import failing, unavailable

PRICE = {"input": 200, "output": 1000}


class Till:
    """A server that keeps its own account of what it has billed."""

    def __init__(self):
        self.bills, self.requests = [], []

    def __call__(self, request):
        used = {"prompt_tokens": len(str(request.body["messages"])) // 4, "completion_tokens": 1}
        self.bills.append((used["prompt_tokens"] * PRICE["input"] + PRICE["output"]) / 1e6)
        self.requests.append(json.dumps(request.body))
        return 200, chat_response("Answer: 12")[1] | {"usage": used}


def paid(tmp_path, url, **changes):
    endpoint = {"url": url, "model": "dear", "price": PRICE} | changes
    entry = {"endpoint": endpoint, "reply_tokens": 1}  # at this price, 1,024 would pass any cap
    pacific = {"models": ["paid"], "methods": ["base"]}
    config = {"models": {"paid": entry}, "studies": {"pacific": pacific}}
    (tmp_path / "paid.yaml").write_text(json.dumps(config))
    return tmp_path / "paid.yaml"


@pytest.mark.slow
def test_a_cap_of_one_dollar_stops_the_run_under_it_and_nothing_is_paid_twice(tiny, tmp_path):
    project, till = Project(tmp_path, tiny()), Till()
    with serving(till) as url:
        run = ["whentoask", "run", "--config", paid(tmp_path, url), "--max-cost"]
        output = project.call(*run, "1", "--", "experiments", succeeds=False)
        assert "Stopped before the cap of $1.00" in output
        assert "with a higher --max-cost" in output
        assert 0.5 < sum(till.bills) < 1
        status = project.call("whentoask", "status", *run[2:4])
        assert f"Spent at this scale: ${sum(till.bills):.2f}, under a cap of $1.00" in status
        project.call(*run, "20", "--", "experiments")
    assert sum(till.bills) > 1
    questions = [request for request in till.requests if "Say OK" not in request]
    assert len(questions) == len(set(questions)) >= 18


def test_requests_in_flight_cannot_pass_the_cap_together(tmp_path, monkeypatch):
    monkeypatch.setenv(spending.CAP_VARIABLE, "0.5")
    till = Till()

    def job(number):
        endpoint = Endpoint(url=url, model="dear", price=PRICE, concurrency=8)
        model = connect(ModelSource(endpoint=endpoint, response_cache=tmp_path / "responses"))
        with pytest.raises(UserError, match="Stopped before the cap"):
            model.generate([[say("user", f"{number} {at}")] for at in range(200)], Sampling(4))

    with serving(till) as url, ThreadPoolExecutor(3) as jobs:
        list(jobs.map(job, range(3)))
    assert 0.4 < sum(till.bills) <= 0.5
    assert spending.read_spending(tmp_path / spending.FILE).dollars == pytest.approx(
        sum(till.bills)
    )


def test_the_plan_gives_dollars_and_counts_growing_histories(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    print_plan(Plan("paper", ["infogain"], EXAMPLES / "paid.yaml"))
    pattern = r"calls to gpt-4o-\S+: ([\d,.]+)M tokens in and ([\d,.]+)M out, \$([\d,.]+)\."
    found = re.search(pattern, capsys.readouterr().out).groups()
    read, written, dollars = (float(number.replace(",", "")) for number in found)
    # Two baselines and three seeds play 165 tasks three times. Each of 16 steps sends 5,000 tokens.
    assert read > 5 * 165 * 3 * 16 * 5_000 / 1e6
    assert dollars == pytest.approx(2.5 * read + 10 * written, rel=0.1)
    print_plan(Plan("paper"))
    assert "$" not in capsys.readouterr().out


def test_a_retired_model_is_found_by_one_request_before_any_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asked = []
    with serving(lambda r: asked.append(r.body) or (404, {"error": "model_not_found"})) as url:
        plan = Plan("demo", ["pacific"], paid(tmp_path, url))
        (problem,) = failing(plan, plan.pending()[0])
    assert re.search("(?s)paid failed its first request.*model_not_found.*--without paid", problem)
    assert [request["max_tokens"] for request in asked] == [1]


def test_a_cap_needs_a_price_and_a_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(spending.CAP_VARIABLE, "5")
    monkeypatch.setenv("OUR_KEY", "secret")
    config = paid(tmp_path, "http://127.0.0.1:1", price=None, key_variable="OUR_KEY")
    plan = Plan("demo", ["pacific"], config)
    assert "has a `price`" in next(unavailable(plan, plan.pending()[0]))
    for dollars in (-1, float("nan")):
        with pytest.raises(UserError, match="must be dollars"):
            spending.set_cap(dollars)
