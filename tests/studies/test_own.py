"""Every method on a user's data, with a local model and an endpoint, as far as `show`."""

import csv
import html
import json

import pandas as pd
import pytest
from helpers.browser import opened
from helpers.latex import compiled, text_of
from helpers.server import chat_response, serving
from helpers.tiny import taught
from helpers.whole import exhibits, run_study, shown, stored_text

from whentoask.benchmarks.items.environment import ItemEnv
from whentoask.core.errors import UserError
from whentoask.environments.qa.cues import chat
from whentoask.methods.apa.stages import DISAMBIGUATE
from whentoask.models.interface import say
from whentoask.report.spreadsheets import read_csv

pytestmark = pytest.mark.slow

DIRECT = ItemEnv().prompt("must_answer")
PROMPTED = ("direct", "ambig_aware", "sample_rep", "self_ask")
TRAINED = ("sft", "dpo", "grpo", "apa_fixed")
ODD = "=1+1 a_b & 5% #x $y$ <script>"
TOWNS = ["Ash", "Bell", "Cove", "Dale", "Elm", "Ford", "Glen", "Hill", "Isle", "Kirk"]


def rows():
    yield ["Prompt", "ambiguous", "answer", "clarifying question", "reply", "group", "split"]
    for at, town in enumerate(TOWNS):
        where = [town, "test" if at < 4 else "train"]
        yield [f"Rent in {town} in 2019?", "no", "12", "", "", *where]
        yield [f"Rent in {town}?", "yes", "12", "When?", "2019.", *where]
        if at < 4:
            yield [f"Cell of {town} in 2019?", "no", ODD, "", "", *where]


def served(request):
    """It asks exactly where there is no year, and knows only the rent."""
    first, *_, last = (message["content"] for message in request.body["messages"])
    if "In one word" in last:
        return chat_response("unambiguous")
    return chat_response("Answer: 12" if first == DIRECT or "2019" in last else "Clarify: When?")


@pytest.fixture(scope="module")
def results(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    with (root / "rents.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows())
    lessons = [([say("system", DIRECT), say("user", row[0])], "Answer: 12") for row in rows()]
    lessons += [
        (chat(DISAMBIGUATE, question=f"Rent in {town}?"), "Rewritten: Rent in 2019?")
        for town in TOWNS[:2]
    ]
    few = {"learning_rate": 1e-4, "groups_per_step": 2}
    own = {
        "datasets": {"rents": {"path": "rents.csv", "columns": {"question": "prompt"}}},
        "models": [ODD],
        "max_new_tokens": 8,
        "threshold": -99,
        "sft": {"learning_rate": 1e-2, "epochs": 20, "groups_per_step": 4},
        "dpo": few,
        "grpo": {**few, "rollouts": 2, "max_new_tokens": 8},
        "later_items": 4,
    }
    with serving(served) as url:
        models = {
            ODD: {"path": str(taught(tiny(), root, lessons, epochs=30))},
            "served": {"endpoint": {"url": url, "model": "m"}},
        }
        return run_study(root, "own", own, models=models)


def test_every_method_is_scored_and_an_endpoint_only_prompted(results):
    rows = read_csv(results / "metrics.csv").query("slice == 'all' and variant == ''")
    methods = rows.groupby("model")["method"].agg(set)
    trivial = {"always_ask", "random_ask", "shortcut", "oracle"}
    assert methods[ODD] == {*PROMPTED, *TRAINED, *trivial}
    assert methods["served"] == {*PROMPTED, *trivial}

    value = rows.set_index(["model", "method", "metric"])["value"].sort_index()
    # Of each town's three test items, one is ambiguous and one cannot be answered.
    expected = {
        "macro_f1": 1,
        "final_accuracy": 2 / 3,
        "deciding_error": 0,
        "answering_error": 1 / 3,
    }
    assert dict(value["served", "ambig_aware"][list(expected)]) == pytest.approx(expected, abs=1e-5)
    assert value["served", "always_ask", "deciding_error"] == pytest.approx(1 / 3, abs=1e-5)
    assert value[ODD, "sft", "macro_f1"] > value[ODD, "direct", "macro_f1"] + 0.2


def test_it_gets_a_section_but_no_verdict_and_its_text_is_not_stored(results):
    wanted = {f"rents_{name}" for name in ("overview", "deciding", "errors", "failures")}
    assert wanted <= exhibits(results, "own")
    assert read_csv(results / "claims.csv").empty
    assert "Rent in" not in stored_text(results)


def test_a_name_and_an_answer_stay_text_in_every_output(results, tmp_path):
    assert f"The first items that {ODD} (SFT)" in text_of(results / "supplement.pdf")
    assert f"<td>{html.escape(ODD)}</td>" in (results / "report.html").read_text()
    answers, names = results / "figures/own/rents_failures", results / "tables/own/rents_deciding"
    assert f"'{ODD}" in set(pd.read_csv(answers.with_suffix(".csv"))["Reference"])
    for file in results.rglob("*.csv"):
        assert not any(cell.startswith("=") for row in csv.reader(file.open()) for cell in row)
    assert r"a\_b \& 5% #x \$y\$ \<script\>" in names.with_suffix(".md").read_text()

    key = "own/rents/+3D1+2B1+20a_b+20+26+205+25+20+23x+20+24y+24+20+3Cscript+3E/oracle/macro_f1"
    for table in (answers, names):
        files = [results / "numbers.tex", table.with_suffix(".tex")]
        text, _ = compiled(tmp_path, files, rf"Oracle \result{{{key}}}")
        assert "&5%#x$y$<script>" in text.replace(" ", "")
        assert "Oracle 1.00" in text


@pytest.mark.parametrize("width", [1200, 375])
def test_on_the_page_a_number_leads_to_its_items_and_their_text_stays_text(results, width):
    with opened(results / "report.html", width) as page:
        cell = json.dumps(["rents", "served", "ambig_aware", "", "all"])
        page.locator(f"button[data-cell='{cell}']").first.click()
        dialog = page.locator("dialog")
        assert dialog.locator(".count").inner_text() == "12 items, of which 4 went wrong."
        dialog.get_by_label("Only errors").check()
        errors = dialog.locator("details:visible")
        assert errors.count() == 4
        errors.first.locator("summary").click()
        assert ODD in errors.first.inner_text()
        assert page.locator("script").count() == 2  # the page's own, and its data
        assert dialog.bounding_box()["width"] <= width


def test_show_leads_to_transcripts_settings_and_logs(results):
    options = ["--model", "served", "--method", "ambig_aware"]
    text = shown(results, "own", *options, "--slice", "ambiguous", "--limit", "1")
    for expected in (
        "4 items, of which 0",
        "system: If the",
        "Clarify: When?",
        "user: 2019.",
        "3 more",
    ):
        assert expected in text
    failures = shown(results, "own", *options, "--failures")
    assert failures.count("user: Cell of") == failures.count(f"reference: {ODD}") == 4
    assert "Rent" not in failures

    trained = shown(results, "own", "--method", "dpo")
    assert trained.count("Trained in") == 2
    assert "learning_rate=0.01" in trained
    assert f"Log: {results}/logs/predict/own/dpo_rents-" in trained
    assert "sample_rep" in shown(results, "own")
    with pytest.raises(UserError, match="Did you mean 'ambiguous'"):
        shown(results, "own", "--method", "sft", "--slice", "ambigous")


def test_apa_is_left_out_for_a_model_that_gets_nothing_right(tiny, tmp_path):
    with (tmp_path / "rents.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows())
    source = {"path": "rents.csv", "columns": {"question": "prompt"}}
    own = {
        "datasets": {"rents": source},
        "models": ["m"],
        "methods": ["apa_fixed"],
        "max_new_tokens": 2,
    }
    results = run_study(tmp_path, "own", own, models={"m": {"path": str(tiny())}})
    assert "apa_fixed" not in set(read_csv(results / "metrics.csv")["method"])
    assert "APA-Fixed was left out: it needs training items that m" in text_of(
        results / "paper.pdf"
    )
