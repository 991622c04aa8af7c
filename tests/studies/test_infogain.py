"""The clarifier's paper-scale recipe on a tiny model, with a served agent, user and judge."""

import pytest
from helpers.server import serving
from helpers.shoppers import cast
from helpers.whole import (
    exhibits,
    methods_without_transcripts,
    recipes_not_run,
    run_study,
    stored_text,
    supply,
)

from whentoask.benchmarks.taubench.data import DialogueContext, write_shop
from whentoask.core.files import read_records
from whentoask.report.spreadsheets import read_csv
from whentoask.report.statistics.study_results import StudyResults

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def results(tiny, tmp_path_factory):
    root, shop = tmp_path_factory.mktemp("study"), tmp_path_factory.mktemp("shop")
    write_shop(shop)
    files = {str(path.relative_to(shop)): path.read_bytes() for path in shop.rglob("*.*")}
    data = supply(root, files)
    for name in ("tasks_train.py", "tasks_test.py", "tools.tar"):
        converted = f"taubench/retail/{name.partition('.')[0]}.json"
        data[f"taubench/retail/{name}"] = {"repacked": data.pop(converted)}
    settings = {
        "models": ["tiny"],
        "contexts": {"source": "collected", "dev": 1},
        "lessons": 12,
        "sft": {"tuning": "full", "learning_rate": 8e-3, "epochs": 40, "groups_per_step": 12},
        "dapo": {"rollouts": 3, "max_new_tokens": 48, "updates_per_batch": 2},
        "episodes": {"tasks": {"airline": 0}, "trials": 2, "budgets": [0, 1]},
    }
    with serving(cast) as url:
        served = {"endpoint": {"url": url, "key_variable": None}}
        models = {
            "tiny": {"path": str(tiny("qwen3", "qwen3"))},
            "Qwen3-8B": served,
            "Qwen3-32B": served,
        }
        return run_study(root, "infogain", settings, models=models, data=data)


def test_success_follows_from_who_asks(results):
    rows = read_csv(results / "metrics.csv").query("dataset == 'taubench' and slice == 'all'")
    found = rows.set_index(["metric", "method", "variant"])["value"].sort_index()
    for metric in ("success", "success_by_domain", "success_with_change", "pass_2"):
        assert (
            found[metric, "full_intent", ""]
            == found[metric, "untrained", "clarifier_Qwen3-8B"]
            == 1
        )
        assert found[metric, "no_clarifier", "all_agents"] == found[metric, "do_nothing", ""] == 0
    assert "pass_3" not in found.index
    assert found["wrong_state_rate", "no_clarifier", ""] == 1
    assert (
        found["questions", "infogain", "budget_0"] == 0 < found["questions", "infogain", "budget_1"]
    )


def test_each_reward_has_its_own_range(results):
    curves = StudyResults(results, "infogain").curves().set_index(["method", "quantity"])["value"]
    curves = curves.sort_index()
    assert 0 < curves["llm_judge", "ask_rate"].item() < 1
    assert curves["llm_judge", "reward"].item() == pytest.approx(
        0.5 * curves["llm_judge", "ask_rate"].item()
    )
    assert curves["likelihood_only", "reward"].item() < -1 < curves["infogain", "reward"].item()


def test_dapo_is_scored_on_a_task_that_it_does_not_train_on(results):
    train, dev = (
        {one.task for one in read_records(next(results.glob(pattern)), DialogueContext)}
        for pattern in (f"runs/prepare/*/{fold}-*/contexts.jsonl" for fold in ("train", "dev"))
    )
    assert train and len(dev) == 1 and not train & dev
    curves = StudyResults(results, "infogain").curves().query("quantity == 'development_score'")
    assert set(curves["method"]) == {"infogain", "likelihood_only", "llm_judge"}


def test_the_report_is_whole_and_the_outcomes_hold_no_text(results):
    wanted = {"probes", "held_out_gain", "training", "success", "agents", "budget", "failures"}
    assert wanted | {"reliability", "other_clarifiers", "floor"} <= exhibits(results, "infogain")
    assert "#W" not in stored_text(results)


def test_every_recipe_of_the_paper_scale_has_run(results):
    assert not recipes_not_run("infogain", results)


def test_show_finds_the_transcripts_of_all_that_a_model_said(results):
    assert methods_without_transcripts(results, "infogain") == {"never_ask", "do_nothing"}
