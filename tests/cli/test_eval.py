"""`whentoask eval`: each kind of model, going on after a failure, and what it refuses."""

import re
import shutil
import threading
from pathlib import Path

import pytest
from helpers import scripted
from helpers.server import refusing
from helpers.whole import run_study, whentoask
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from whentoask import UserError, evaluate, items, load, score
from whentoask.core.stopping import Stopped
from whentoask.models.checks import FIRST_REPLIES
from whentoask.planning.config import load_config
from whentoask.planning.downloads import ModelDownload
from whentoask.planning.named_model import model_named
from whentoask.report.spreadsheets import read_csv
from whentoask.standalone.scoring import NO_MODEL

POLICY = """
from pathlib import Path

def reply(chat):
    with open("calls", "a") as calls:
        calls.write(".")
    if "Possible:" in chat[-1]["content"] and Path("broken").exists():
        raise KeyboardInterrupt if Path("broken").read_text() else RuntimeError("Broken.")
    return Path("says").read_text()
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(model, *options, benchmarks="pacific,simmc"):
    usual = "--benchmarks", benchmarks, "--scale", "demo", "--to", "out"
    return whentoask("eval", "--model", model, *usual, *options)


def own(results, metric):
    rows = results.metrics.query("model == method and metric == @metric and slice == 'all'")
    return rows.set_index(["dataset", "variant"])["value"].to_dict()


def test_it_asks_only_about_the_first_items_and_prints_one_table():
    with scripted.endpoint() as (url, bodies):
        printed = run("a/b", "--url", url, "--limit", 4, benchmarks="pacific, ambigqa,iglu,simmc")
    results = load("out")
    rows = results.outcomes.query("method == 'a/b'")
    assert rows.groupby("dataset").size().to_dict() == dict.fromkeys(rows["dataset"], 4)
    assert rows["dataset"].nunique() == 4 and set(results.metrics.query("slice == 'all'")["n"]) <= {
        0,
        1,
        2,
        3,
        4,
    }
    chats = [
        chat for name in rows["dataset"].unique() for chat in results.transcripts(name)["messages"]
    ]
    assert len(chats) == 16 and 16 < len(bodies) - 1 < 32
    assert {body["model"] for body in bodies} == {"a/b"}
    assert printed.count("Method") == 1 and "[4/4] simmc" in printed and "too narrow" in printed
    assert all(words in printed for words in ("PACIFIC: Macro F1", "SIMMC: Reward", "Never ask"))
    assert set(results.differences["dataset"]) == set(rows["dataset"])
    whentoask("table", "--from", "out", "--methods", "a/b,never_ask", "--to", "t.md")
    assert "| a/b |" in Path("t.md").read_text()


def test_a_workflow_s_baselines_are_cut_to_the_same_items(tmp_path, tiny):
    settings, models = {"models": ["m"], "methods": ["base"]}, {"m": {"path": str(tiny())}}
    run_study(tmp_path, "pacific", settings, report=False, scale="demo", models=models)
    assert "The baselines are from results/demo" in run(tiny(), "--name", "mine", "--limit", 7)
    gaps = load("out").differences.query("method == 'base'").dropna(subset="value")
    assert {"ask_auroc", "macro_f1"} <= set(gaps["metric"]) and gaps["n"].max() == 7
    assert not gaps["value"].any()


def test_after_a_failure_it_sends_no_request_twice():
    def fails_for_a_while(request):
        return (401, {"error": {"message": "No."}}) if 20 < len(bodies) < 40 and is_down else None

    is_down = True
    with scripted.endpoint(fails_for_a_while) as (url, bodies):
        with pytest.raises(UserError, match="finished responses are kept"):
            run("m", "--url", url, "--concurrency", 1)
        assert not Path("out/metrics.csv").exists()
        answered, is_down = bodies[1:20], False
        bodies.clear()
        run("m", "--url", url)
        assert not [body for body in bodies if body in answered]
        resumed = load("out").metrics.query("metric != 'latency'")
        bodies.clear()
        assert "has the replies of an earlier call" in run("m", "--url", url)
        assert [body["max_tokens"] for body in bodies] == [1]  # which asks what model it serves
        whole = evaluate("m", "pacific,simmc", url=url, scale="demo").metrics
    assert whole.query("metric != 'latency'").equals(resumed)


def test_another_model_under_the_same_name_is_refused():
    with scripted.endpoint() as (url, _):
        run("m", "--url", url)
    other = 200, {"model": "n", "choices": [{"message": {"content": "A"}, "finish_reason": "stop"}]}
    with scripted.endpoint(lambda _: other) as (url, _):
        with pytest.raises(UserError, match='now reports the model "n"'):
            run("m", "--url", url)
        assert "is running" in run("m", "--url", url, "--name", "new", "--force")


def test_a_function_goes_on_after_an_interruption_and_is_otherwise_asked_afresh():
    Path("policy.py").write_text(POLICY)
    Path("says").write_text("Clarify: When?")
    Path("broken").touch()
    with pytest.raises(RuntimeError, match="Broken"):
        run("policy.py:reply")
    Path("says").write_text("Answer: 1")
    Path("broken").write_text("key")
    with pytest.raises(KeyboardInterrupt):
        evaluate("policy.py:reply", "pacific,simmc", scale="demo", to="out")
    Path("broken").unlink()
    Path("calls").unlink()
    run("policy.py:reply")
    games = load("out").outcomes.query("method == 'reply' and dataset == 'simmc'")
    assert len(Path("calls").read_text()) == len(games)
    assert own(load("out"), "ask_rate") == {("pacific", ""): 0}
    Path("says").write_text("Clarify: When?")
    run("policy.py:reply")
    assert own(load("out"), "ask_rate") == {("pacific", ""): 1}


def test_a_function_s_replies_outlive_a_signal_such_as_a_scheduler_s():
    stops = re.sub("raise .*", "raise Stopped(15)", POLICY)
    Path("policy.py").write_text(f"from whentoask.core.stopping import Stopped\n{stops}")
    Path("says").write_text("Answer: 1")
    Path("broken").touch()
    with pytest.raises(Stopped):
        evaluate("policy.py:reply", "pacific,simmc", scale="demo", to="out")
    Path("broken").unlink()
    assert "pacific has the replies of an earlier call" in run("policy.py:reply")


def test_a_function_in_memory_is_never_taken_for_an_earlier_one():
    for text, rate in {"Answer: 1": 0, "Clarify: When?": 1}.items():
        results = evaluate(lambda chat, text=text: text, "iglu", scale="demo", to="out")
        assert own(results, "ask_rate") == {("iglu", ""): rate}
    assert "Always ask" in str(results) and not Path("out/.eval").exists()


def scores(model):
    results = evaluate(model, "iglu", scale="demo", to="out", force=True)
    return list(results.outcomes.query("model == method")["ask_score"])


def test_a_folder_that_is_saved_to_again_and_an_adapter_give_their_own_results(tiny, tmp_path):
    folder = shutil.copytree(tiny(), tmp_path / "checkpoint")
    before = scores(folder)
    network = AutoModelForCausalLM.from_pretrained(folder)
    config = LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    (adapted := get_peft_model(network, config)).save_pretrained("adapter")
    with_adapter = scores("adapter")
    adapted.merge_and_unload().save_pretrained(folder)
    assert (
        scores(folder) == pytest.approx(with_adapter, abs=1e-4) != pytest.approx(before, abs=1e-4)
    )


def test_other_prompts_are_variants_where_they_fit():
    with scripted.endpoint() as (url, bodies):
        printed = run(
            "m",
            "--url",
            url,
            "--methods",
            "base,ambig_aware,sample_rep",
            benchmarks="ambigqa,simmc",
        )
    assert set(own(load("out"), "invalid_rate")) == {
        *(("ambigqa", variant) for variant in ("", "ambig_aware", "sample_rep")),
        ("simmc", ""),
    }
    assert "It is ambiguous" in str(bodies) and "m, ambig aware" in printed


def test_a_key_is_sent_only_if_it_is_named_and_is_stored_nowhere(monkeypatch):
    keys, key = set(), "sk-0123456789abcdefghij"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with scripted.endpoint(lambda request: keys.add(request.headers["Authorization"])) as (url, _):
        run("m", "--url", url, benchmarks="iglu")
        assert key not in str(keys)
        run("n", "--url", url, "--key-variable", "OPENAI_API_KEY", "--force", benchmarks="iglu")
    assert f"Bearer {key}" in keys
    assert not [
        file for file in Path().rglob("*") if file.is_file() and key.encode() in file.read_bytes()
    ]


def test_a_name_on_the_hub_is_pinned_to_a_commit(monkeypatch):
    monkeypatch.setattr(ModelDownload, "commit", lambda self: self.revision[0] * 40)
    known = load_config("demo").models
    label, entry = model_named("HuggingFaceTB/SmolLM2-135M", known, {})
    assert (entry.revision, entry.plain) == (known[label].revision, True)
    assert model_named("someone/model@beta", known, {})[1].revision == "b" * 40
    assert model_named(f"someone/model@{'12' * 20}", known, {})[1].revision == "12" * 20


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--benchmarks", "pacfic"], "Did you mean 'pacific'"),
        (["--methods", "sft"], "trains a model"),
        (["--methods", "self_ask"], "None of --methods fits simmc"),
        (["--methods", "base,untrained"], "untrained fits none"),
        (["--key-variable", "NO_SUCH_KEY"], "NO_SUCH_KEY"),
        (["--from", "nowhere"], "has no outcomes"),
        (["--name", " "], "needs a name"),
        (["--name", "oracle"], "One of our policies is called oracle"),
        (["--column", "question=q"], "do not apply to pacific"),
    ],
)
def test_a_mistake_is_named_before_any_request(options, words):
    with scripted.endpoint() as (url, bodies), pytest.raises(UserError, match=words):
        run("m", "--url", url, *options)
    assert not bodies


def test_other_results_are_replaced_only_by_force():
    with scripted.endpoint() as (url, bodies):
        run("m", "--url", url, benchmarks="iglu")
        run("m", "--url", url, benchmarks="iglu,pacific")
        bodies.clear()
        for model, benchmarks in {"n": "iglu,pacific", "m": "pacific"}.items():
            with pytest.raises(UserError, match="has the results of m on iglu and pacific"):
                run(model, "--url", url, benchmarks=benchmarks)
        mine = items("iglu", scale="demo").assign(asked=True)
        with pytest.raises(UserError, match="has the results of m on"):
            score(mine, "iglu", scale="demo", to="out")
        assert not bodies
        run("n", "--url", url, "--force", benchmarks="iglu")
    assert load("out").entrant == ("n", "n")


def test_a_batch_does_not_cap_the_requests_in_flight():
    together = threading.Barrier(20, timeout=30)  # the demo's batches have 16 items

    def waits_for_the_others(request):
        if len(bodies) > 1 + FIRST_REPLIES and not has_met.is_set():
            together.wait()
            has_met.set()

    has_met = threading.Event()
    rows = "".join(f"Which {at}?,{at % 2},test\n" for at in range(FIRST_REPLIES + 20))
    Path("mine.csv").write_text(f"question,ambiguous,split\n{rows}")
    with scripted.endpoint(waits_for_the_others, lambda chat: "Answer: 1") as (url, bodies):
        run("m", "--url", url, "--concurrency", 20, benchmarks="mine.csv")
    assert has_met.is_set()


@pytest.mark.parametrize("first", ["answers", NO_MODEL])  # which other rows have as their model
def test_two_evaluations_are_compared(first):
    for name, text in {"asks": "Clarify: When?", first: "Answer: 1"}.items():
        evaluate(lambda chat, text=text: text, "iglu", name=name, scale="demo", to=name)
    assert "No setting" not in whentoask("compare", first, "asks", "--to", "both")
    gaps = read_csv(Path("both/matrix.csv")).set_index(["method", "metric"])["value"]
    assert gaps["asks", "ask_rate"] == 1


@pytest.mark.parametrize(
    ("option", "key"),
    [("--reply-tokens", "max_tokens"), ("--reasoning-tokens", "max_completion_tokens")],
)
def test_a_model_that_thinks_can_be_given_room(option, key):
    with scripted.endpoint() as (url, bodies):
        run("m", "--url", url, option, 5000, "--limit", 2)
    assert min(body[key] for body in bodies[1:]) >= 5000


@pytest.mark.parametrize("name", ["metrics.csv", "transcripts.jsonl", "tables/scores.tex"])
def test_a_file_of_the_user_s_and_missing_data_stop_it_before_the_model_is_asked(tmp_path, name):
    Path("out/tables").mkdir(parents=True)
    Path("out", name).write_text("mine")
    with scripted.endpoint() as (url, bodies):
        with pytest.raises(UserError, match="is not one of them"):
            run("m", "--url", url)
        with pytest.raises(UserError, match="has no pacific/validation"):
            evaluate("m", "pacific", url=url, data=tmp_path)
    assert len(bodies) <= 1 and Path("out", name).read_text() == "mine"


def test_a_model_that_cannot_be_found_or_used_is_named(tiny, tmp_path):
    Path("checkpoints").mkdir()
    Path("policy.py").write_text(POLICY)
    mistakes = {
        "SmolLM2-135M-Instrct": "Did you mean 'SmolLM2-135M-Instruct'",
        "checkpoints/nothing": "There is no model",
        "checkpoints": "has no config.json",
        "policy.py:other": "defines no `other`",
    }
    for model, words in mistakes.items():
        with pytest.raises(UserError, match=words):
            run(model)
    with pytest.raises(UserError, match="cannot call tools"):
        run("policy.py:reply", benchmarks="taubench")
    with pytest.raises(UserError, match="Give its --url"):
        run("policy.py:reply", "--concurrency", 2)
    with pytest.raises(UserError, match="must be an http or https URL"):
        run("m", "--url", "127.0.0.1:8000/v1")
    with refusing() as url, pytest.raises(UserError, match="failed its first request"):
        run("m", "--url", url)
    (bare := shutil.copytree(tiny(), tmp_path / "bare")).joinpath("chat_template.jinja").unlink()
    with pytest.raises(UserError, match="chat template"):
        run(bare)
    assert "bare" in run(bare, "--plain", benchmarks="ambigqa")
