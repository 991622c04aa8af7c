"""The estimates of decoding steps and training tokens, against what models really do."""

import json
import random
import runpy
from pathlib import Path
from statistics import fmean

import pytest
from helpers.whole import run_study

from whentoask.core.errors import UserError
from whentoask.core.files import write_records
from whentoask.core.layout import EXAMPLES, PROJECT
from whentoask.core.settings import read_yaml
from whentoask.core.step import Workspace
from whentoask.data.examples import Demonstration
from whentoask.models import counters
from whentoask.models.chat import format_of
from whentoask.models.interface import Sampling, say
from whentoask.models.local.model import LocalModel
from whentoask.models.source import ModelSource
from whentoask.pipeline.plan import Plan
from whentoask.planning.workload import Batches, Length, PreparedSplit
from whentoask.training import sft
from whentoask.training.settings import TrainingConfig

SCRIPT = runpy.run_path(PROJECT / "benchmarks" / "counts.py")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(study, scale="gpu", **settings):
    Path("mine.yaml").write_text(json.dumps({"studies": {study: settings}}))
    return Plan(scale, [study], Path("mine.yaml"))


def usage_of(plan, start, **labels):
    jobs = [job for job in plan.jobs.values() if f"{job.stage} {job.name}".startswith(start)]
    return next(job for job in jobs if labels.items() <= job.labels.items()).workload["model"]


def test_a_batch_takes_the_steps_of_its_longest_reply():
    draw = random.Random(0)

    def reply():  # 4 tokens, and then 10 more on average
        return 4 + next(more for more in range(10_000) if draw.random() < 1 / 11)

    longest = [min(max(reply() for _ in range(16)), 64) for _ in range(500)]
    batch = Batches(times=1, groups=16, replies=1, length=Length(4, 14), cap=64, tokens=100)
    assert batch.steps(10_000) == pytest.approx(fmean(longest), rel=0.05)
    assert batch.written == pytest.approx(16 * 14, rel=0.01)


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_the_count_is_of_what_was_written(tiny, share_prefixes):
    model = LocalModel.load(ModelSource(folder=tiny(), share_prefixes=share_prefixes))
    chats = [[say("user", f"Question {number}?")] for number in range(3)]
    with counters.counting() as done:
        lengths = [len(reply.logprobs) for reply in model.generate(chats, Sampling(5))]
    assert (done[counters.STEPS], done[counters.WRITTEN]) == (max(lengths), sum(lengths))
    assert counters.LEARNT not in done
    with counters.counting() as later:
        pass
    assert later == {}


@pytest.mark.parametrize("cache_tokens", [100_000, 1_000, 400])
def test_a_batch_that_outgrows_the_cache_waits_for_room(tiny, monkeypatch, cache_tokens):
    monkeypatch.setattr(LocalModel, "cache_budget", cache_tokens)
    model, draw = LocalModel.load(ModelSource(folder=tiny())), random.Random(0)
    shared, *own = (tuple(draw.choices(range(10, 200), k=size)) for size in [40] + [100] * 24)
    with counters.counting() as done:
        model.generate_tokens([shared + prompt for prompt in own], Sampling(6))
    batch = Batches(1, 24, 1, Length(6, 6), cap=6, tokens=100, shared=40)
    assert batch.steps(cache_tokens) == pytest.approx(done[counters.STEPS], rel=0.25)
    encoded = batch.read(cache_tokens) + batch.written
    assert encoded == pytest.approx(done[counters.ENCODED], rel=0.05)


def test_training_tokens_count_a_shared_prefix_once_in_each_pass(tiny, tmp_path):
    source, draw = ModelSource(folder=tiny()), random.Random(0)
    instruction = say("system", "Answer questions about the report below. " * 12)
    examples = [
        Demonstration(
            group=str(number),
            chat=[instruction, say("user", " ".join(draw.choices("abcdefgh", k=60)))],
            reply="yes",
        )
        for number in range(16)
    ]
    write_records(tmp_path / "examples.jsonl", examples)
    settings = TrainingConfig(learning_rate=1e-3, groups_per_step=8)
    with counters.counting() as done:
        sft.train(Workspace(tmp_path, tmp_path), source, tmp_path / "examples.jsonl", settings, 0)

    prompt = format_of(source).prompt
    shared = len(prompt([instruction]))
    own = fmean(len(prompt(example.chat)) for example in examples) - shared
    data = PreparedSplit(None, len(examples), own, Length(2, 2), shared=shared)
    assert data.learnt(8, data.exchange_tokens) == pytest.approx(done[counters.LEARNT], rel=0.1)


def test_a_run_s_counts_are_the_plan_s(tiny, tmp_path):
    """A random model writes up to the cap, as one that is too small to keep to a form does."""
    settings = {
        "models": ["tiny"],
        "methods": ["base", "sft", "grpo"],
        "methods_on_dev": [],
        "folds": {"test": {"dialogues": 5}, "dev": {"dialogues": 1}, "train": {"dialogues": 3}},
        "max_new_tokens": 6,
        "dialogues_per_batch": 2,
        "sft": {"epochs": 1},
        "grpo": {"groups_per_step": 2, "rollouts": 2, "max_new_tokens": 4},
        "sweeps": None,
        "reply_use": None,
    }
    models = {"tiny": {"path": str(tiny()), "parameters": 1e5, "studies": []}}
    run_study(tmp_path, "pacific", settings, report=False, scale="demo", models=models)
    jobs = SCRIPT["by_job"](Plan("demo", ["pacific"], tmp_path / "mine.yaml"))
    assert jobs["compared"].all()
    assert list(jobs["decoding_steps_planned"]) == pytest.approx(
        list(jobs["decoding_steps_counted"]), rel=0.25
    )
    assert SCRIPT["misses"](SCRIPT["by_study"](jobs)) == []

    jobs["tokens_learnt_counted"] *= 2
    (miss,) = SCRIPT["misses"](SCRIPT["by_study"](jobs))
    assert miss.startswith("tokens_learnt")


def test_pacific_s_test_job_takes_about_the_steps_of_its_gold_replies():
    """The gold replies alone take 1,540 in batches of 16, on a card that caches 16,276."""
    plan = planned("pacific", dialogues_per_batch=16, max_new_tokens=64, thresholds=False)
    assert 1_540 <= usage_of(plan, "predict dpo_test").steps_within(16_276) < 2_000


def test_abg_coqa_s_training_set_is_counted_by_the_file_that_is_read():
    def lessons(scale, **changes):
        sft = {"groups_per_step": 1, "epochs": 1}
        plan = planned(
            "matrix", scale, methods=["sft"], most_items={"train": 0}, sft=sft, **changes
        )
        return usage_of(plan, "train sft", source="abgcoqa").lessons

    files = {"train": "abgcoqa/coqa_abg_val.json", "test": "abgcoqa/coqa_abg_test.json"}
    assert lessons("gpu") > 7_000
    assert lessons("laptop") == lessons("gpu", datasets={"abgcoqa": {"files": files}}) < 1_092


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"benchmark": "in3", "files": {"test": "in3/test.jsonl"}}, "needs `train` and `test`"),
        ({"path": "mine.csv", "files": {"test": "in3/test.jsonl"}}, "for a shipped `benchmark`"),
        ({"benchmark": "in3", "files": {"train": "in3/a", "test": "in3/b"}}, "data file"),
    ],
)
def test_a_mistake_in_a_benchmark_s_files_is_named(source, message):
    with pytest.raises(UserError, match=message):
        planned("matrix", datasets={"mine": source})


def test_the_gpu_scale_on_a_cpu_changes_only_models_and_data():
    def leaves(mapping):
        for key, value in mapping.items():
            yield from leaves(value) if isinstance(value, dict) else [key]

    example = EXAMPLES / "gpu-on-cpu.yaml"
    roles = {"models", "user", "judge", "generator", "strict_user", "agents"}
    data = {"file", "dialogues", "scenes", "questions", "games", "rounds", "subset", "retail"}
    data |= {"airline", "train", "test", "held_out", "grpo_dialogues", "episodes_per_depth"}
    data |= {"later_episodes", "later_items", "episodes_per_round", "replayed"}
    assert set(leaves(read_yaml(example)["studies"])) <= roles | data

    def steps(plan):
        return {(job.study, job.step.name) for job in plan.jobs.values()}

    lost = steps(Plan("gpu")) - steps(Plan("gpu", overrides=example))
    assert lost == {("colorgrid", "prepare.colorgrid_subset")}
