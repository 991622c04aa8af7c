"""What each benchmark chooses on its development fold: snapshots and thresholds. SFT's balance."""

import csv
import json
import math
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from helpers.shop import episode
from helpers.tiny import write_adapter
from helpers.whole import run_study, whentoask
from sklearn.metrics import f1_score

from whentoask.analysis.decisions import threshold_of
from whentoask.analysis.shortcuts import fit_shortcuts
from whentoask.benchmarks.open_qa.environment import STOCK_REQUESTS, OpenQAEnv
from whentoask.benchmarks.simmc import methods as game
from whentoask.benchmarks.simmc.environment import GameTranscript
from whentoask.benchmarks.simmc.game import ASK, PromptConfig, RewardConfig
from whentoask.cli.chat import ChatSession
from whentoask.core.files import read_records, write_records
from whentoask.core.layout import EXAMPLES
from whentoask.core.outcomes import read_outcomes
from whentoask.data.examples import Demonstration
from whentoask.methods.critics import Proposals
from whentoask.models.source import ModelSource
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.execute import execute
from whentoask.pipeline.plan import Plan
from whentoask.planning.rehearsal import Rehearsal

TOWNS = [f"{start}{end}" for start in ("Ash", "Bell", "Cove", "Dale") for end in ("by", "ton", "a")]
SPLITS = dict(zip(TOWNS, ["train", "dev", "test"] * 4, strict=True))


def planned(study, scale="demo", config=None, **settings):
    Path("mine.yaml").write_text(json.dumps({"studies": {study: settings}} | (config or {})))
    return Plan(scale, [study], Path("mine.yaml"))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "notices.csv", tmp_path)


def trainings(plan):
    return [job for job in plan.jobs.values() if job.stage == "train"]


NOTICES = {"datasets": {"notices": {"path": "notices.csv"}}}
WITH_A_FOLD = {
    "pacific": {},
    "bace": {},
    "apa": {},
    "colorgrid": {},
    "infogain": {"contexts": {"dev": 2}},
    "matrix": {"most_items": {"dev": 4}},
    "own": NOTICES,
}


@pytest.mark.parametrize("study", WITH_A_FOLD)
def test_every_training_is_scored_on_a_fold_that_is_neither_trained_nor_tested_on(study):
    plan = planned(study, **WITH_A_FOLD[study])
    makers = {str(job.folder): job for job in plan.jobs.values()}
    # The clarifier's SFT teaches only the form of a reply.
    scored = [
        job for job in trainings(plan) if (study, job.labels["method"]) != ("infogain", "sft")
    ]
    assert scored
    for job in scored:
        fold = job.values["development"]
        maker = makers[str(Path(fold["records"] if isinstance(fold, dict) else fold).parent)]
        assert ("held_out-" if study == "apa" else "dev-") in maker.name


def test_a_plug_in_s_snapshots_are_scored_by_its_own_reward():
    source = "from whentoask.plugins import reward\n@reward\ndef terse(episode): return 1"
    Path("plug.py").write_text(source)
    plan = planned("pacific", config={"plugins": ["plug.py"]}, methods=["terse"])
    (job,) = (job for job in trainings(plan) if job.labels["method"] == "terse")
    assert job.values["development"] and job.values["reward"].endswith("terse")


def test_without_a_fold_the_clarifier_keeps_its_last_step():
    jobs = trainings(planned("infogain", contexts={"dev": None}))
    assert jobs and not any("development" in job.values for job in jobs)


@pytest.mark.parametrize(("study", "more"), [("pacific", {}), ("own", NOTICES)])
def test_settings_of_0_reach_the_trainer(study, more):
    plan = planned(study, dpo={"snapshots": 0, "likelihood_weight": 0}, **more)
    job = next(job for job in trainings(plan) if job.step.name == "train.dpo")
    reached = type(job.settings).model_validate(job.values["settings"])
    assert (reached.snapshots, reached.likelihood_weight) == (0, 0)
    assert "development" not in job.values


@pytest.mark.parametrize(
    ("study", "method", "settings"),
    [
        ("pacific", "sft", {}),
        ("bace", "sft", {}),
        ("apa", "sft", {}),
        ("apa", "full_set", {}),
        ("matrix", "sft", {"datasets": {"abgcoqa": {"benchmark": "abgcoqa"}}, "pacific": False}),
        ("own", "sft", NOTICES),
        ("own", "full_set", NOTICES),
    ],
)
def test_in_sft_asking_weighs_as_much_as_not_asking(tiny, study, method, settings):
    config = {"models": {"tiny": {"path": str(tiny()), "studies": []}}, "seeds": [0]}
    settings = settings | {"models": ["tiny"], "methods": [method], "ask_weight": None}
    settings |= {} if study in ("bace", "apa") else {"action_weight": 1}
    plan = planned(study, config=config, max_new_tokens=2, **settings)
    sft = next(job for job in trainings(plan) if not job.labels["variant"])
    file = Path(sft.values["examples"])
    (maker,) = (job for job in plan.jobs.values() if job.folder == file.parent)
    for job in plan.studies[study].jobs:
        if job.stage == "prepare" or job.labels.get("step") == "assess":
            execute(job, Estimates(plan).of(job), Rehearsal.REAL)
        if job.key == maker.key:
            break
    weights, counts = Counter(), Counter()
    for one in read_records(file, Demonstration):
        is_reply = len(one.chat) > 2 and one.chat[-2]["content"].startswith("Clarify:")
        if study == "bace" or not is_reply:  # after a reply, only the game decides again
            asks = one.reply.startswith(("Clarify:", ASK)) or one.reply in STOCK_REQUESTS
            weights[asks] += one.first_token_weight
            counts[asks] += 1
    assert counts[True] != counts[False]
    assert weights[True] == pytest.approx(weights[False]) == pytest.approx(counts.total() / 2)


def rents(lie_in_test=False):
    yield ["question", "ambiguous", "answer", "group", "split"]
    for town, split in SPLITS.items():
        asked = [(f"Rent in {town}?", True), (f"Rent in {town} in 2019?", False)]
        for question, is_vague in [*asked, (f"Was {town} dear in 2018?", False)]:
            yield [question, is_vague != (lie_in_test and split == "test"), "12", town, split]


def run_on_rents(root, model, **changes):
    with (root / "rents.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rents(**changes))
    own = {"datasets": {"rents": {"path": "rents.csv"}}, "models": ["m"], "max_new_tokens": 6}
    sft = {"learning_rate": 1e-2, "epochs": 30, "groups_per_step": 12}
    own |= {"methods": ["sft"], "sft": sft | {"snapshots": 1}}
    return run_study(root, "own", own, report=False, models={"m": {"path": str(model)}})


@pytest.fixture(scope="module")
def results(tiny, tmp_path_factory):
    return run_on_rents(tmp_path_factory.mktemp("rents"), tiny())


def rows_of(results, dataset, variant):
    rows = read_outcomes(results / "outcomes/own/outcomes.parquet")
    return rows.query("method == 'sft' and dataset == @dataset and variant == @variant")


def exported(results, folder):
    whentoask("export", "own", "--method", "sft", "--from", results, "--to", folder)
    return json.loads((folder / "policy.json").read_text())["threshold"]


def assert_is_the_best(threshold, scores, labels):
    def quality(at):
        return f1_score(labels, [score > at for score in scores], average="macro")

    assert quality(threshold) == pytest.approx(max(map(quality, [-1e9, *scores])))


def test_the_exported_threshold_is_the_best_on_dev_and_decides_in_the_test(results, tmp_path):
    threshold, dev = exported(results, tmp_path / "mine"), rows_of(results, "rents_dev", "")
    assert_is_the_best(threshold, list(dev["ask_score"]), list(dev["should_ask"]))
    test = rows_of(results, "rents", "calibrated")
    assert list(test["asked"]) == list(test["ask_score"] > threshold)
    assert set(test["asked"]) == {False, True}
    assert f"above {threshold:.4f}" in (tmp_path / "mine/README.md").read_text()


def chatting(folder, **changes):
    """Return each test question's score and decision, with these changes to the policy."""
    policy = json.loads((folder / "policy.json").read_text())
    (folder / "policy.json").write_text(json.dumps(policy | changes))
    session, said = ChatSession(folder), []
    for question, *_ in (row for row in rents() if row[-1] == "test"):
        session.chat = session.start
        text, score = session.reply_to(question)
        said.append((float(score.split()[3].strip(",")), text.startswith("Clarify:")))
    return sorted(said)


def test_chat_asks_where_the_calibrated_policy_did(results, tmp_path):
    exported(results, folder := tmp_path / "mine")
    test = rows_of(results, "rents", "calibrated").sort_values("ask_score")
    scores, asked = zip(*chatting(folder), strict=True)
    assert scores == pytest.approx(list(test["ask_score"]), abs=0.01)
    assert list(asked) == list(test["asked"])
    assert all(asks for _, asks in chatting(folder, threshold=-99))
    assert not any(asks for _, asks in chatting(folder, threshold=99))
    # The threshold of a critic that is not there to be consulted says nothing about the model.
    alone = chatting(folder, threshold=None)
    assert any(asks for _, asks in alone)
    assert chatting(folder, threshold=99, critic_reads_a_game=True) == alone


def test_chat_forces_no_question_on_the_reply_to_one(results, tmp_path):
    exported(results, folder := tmp_path / "mine")
    session = ChatSession(folder)
    session.policy.threshold = -99
    text, score = session.reply_to("What was the rent?")
    assert text.startswith("Clarify:") and "it asks above" in score
    assert "it asks above" not in session.reply_to("In 2019.")[1]


def test_chat_reads_a_quiz_s_threshold_as_a_log_probability(results, tmp_path):
    exported(results, folder := tmp_path / "mine")
    policy = json.loads((folder / "policy.json").read_text())
    quiz = {"manner": OpenQAEnv().prompt_format.model_dump(), "threshold": math.log(0.2)}
    (folder / "policy.json").write_text(json.dumps(policy | quiz))
    _, score = ChatSession(folder).reply_to("Who won?")
    assert score.endswith(f"it asks above {math.log(0.2 / 0.8):+.2f}")


def shortcuts_of(results):
    (file,) = results.glob("runs/prepare/*/audit-*/audit.parquet")
    return pd.read_parquet(file).groupby("shortcut")["threshold"].first().to_dict()


def test_no_threshold_depends_on_a_test_label(results, tiny, tmp_path):
    other = run_on_rents(tmp_path, tiny(), lie_in_test=True)
    labels = [set(rows_of(one, "rents", "")["should_ask"].items()) for one in (results, other)]
    assert labels[0] != labels[1]
    assert exported(other, tmp_path / "theirs") == exported(results, tmp_path / "ours")
    assert shortcuts_of(other) == shortcuts_of(results)


def test_a_shortcut_gets_its_threshold_by_the_same_rule(results):
    columns = ["text", "should_ask", "answer", "group", "split"]
    rows = pd.DataFrame(list(rents())[1:], columns=columns)
    dev = rows.query("split == 'dev'")
    for name, threshold in shortcuts_of(results).items():
        fitted = fit_shortcuts(rows.query("split == 'train'"))[name].fitted
        scores = list(fitted.score(list(dev["text"])))
        assert threshold == pytest.approx(threshold_of(zip(scores, dev["should_ask"], strict=True)))


@pytest.fixture
def a_game(tiny, tmp_path):
    shops = [episode(brands, name=brands) for brands in ("a", "ab", "abc", "b", "cab")]
    write_records(file := tmp_path / "episodes.jsonl", shops)
    view = PromptConfig(history=0, described=0, instruction="Choose.")
    model = ModelSource(folder=tiny(), tuned=(write_adapter(tiny(), tmp_path / "sft"),))
    common = {"rules": RewardConfig(max_questions=1).rules, "view": view, "episodes_per_batch": 3}
    return {"model": model, "episodes": file, "max_new_tokens": 5, **common}


def turns_in(space):
    transcripts = read_records(space.out / "transcripts.jsonl", GameTranscript)
    return [[(turn.said, turn.ask_score) for turn in one.turns] for one in transcripts]


def test_in_the_game_the_threshold_decides_each_turn_that_may_ask(a_game, workspace):
    space = workspace()
    threshold = game.predict(space, baseline=None, tuning=a_game["episodes"], **a_game)["threshold"]
    firsts = [turns[0] for turns in turns_in(space)]
    needed = [False, True, True, False, True]
    assert_is_the_best(threshold, [score for _, score in firsts], needed)
    assert [said.startswith(ASK) for said, _ in firsts] == [one > threshold for _, one in firsts]


def test_in_the_game_a_critic_that_kept_its_start_plays_as_its_model(a_game, workspace):
    alone, chosen, start = workspace(), workspace(), workspace()
    game.predict(alone, baseline=None, **a_game)
    critic = {"actor": None, "critic": start.out, "proposals": Proposals(max_new_tokens=2)}
    game.predict_with_critic(chosen, seed=0, cache=start.scratch, **critic, **a_game)
    assert turns_in(chosen) == turns_in(alone)
