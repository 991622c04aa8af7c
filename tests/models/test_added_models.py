"""One entry takes a model through every study that suits it, and it is tried before any job."""

import json
import shutil
import sys

import pytest
import torch
from helpers.tiny import CHATML, write_adapter, write_tiny_vision_model
from peft import PeftModel
from transformers import AutoModelForCausalLM

from whentoask.core.errors import UserError
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import fetch, obstacles, try_models
from whentoask.planning.downloads import ModelDownload

ENDPOINT = {"url": "http://127.0.0.1:1/v1", "model": "m"}
TEXT = ["pacific", "bace", "apa", "infogain", "matrix", "controls"]


@pytest.fixture
def plan_with(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan(entry, scale="demo", **config):
        text = json.dumps({"models": {"mine": entry}, **config}, default=str)
        (tmp_path / "mine.yaml").write_text(text)
        return Plan(scale, overrides=tmp_path / "mine.yaml")

    return plan


def joined(plan):
    return [name for name, study in plan.studies.items() if "mine" in study.settings.models]


def its_jobs(plan):
    return [job for job in plan.jobs.values() if job.labels.get("model") == "mine"]


def test_a_new_entry_joins_what_suits_it_and_changes_no_other_job(plan_with, tiny):
    plan = plan_with({"path": tiny()})
    assert joined(plan) == TEXT
    assert {job.study for job in its_jobs(plan) if job.stage == "train"} == set(TEXT)
    assert {job.stage for path, job in Plan("demo").jobs.items() if path not in plan.jobs} == {
        "score"
    }
    assert all(study.as_shipped for study in plan.studies.values())

    assert joined(plan_with({"path": tiny(), "studies": "bace"})) == ["bace"]
    assert joined(plan_with({"path": tiny(), "vision": {}})) == ["colorgrid"]
    served = plan_with({"endpoint": ENDPOINT, "vision": {}}, "laptop")
    assert sorted(joined(served)) == sorted([*TEXT, "colorgrid"])
    assert {job.stage for job in its_jobs(served)} == {"predict"}
    assert joined(plan_with({"endpoint": ENDPOINT}, studies={"pacific": {"judge": "mine"}})) == []


def test_a_wrong_entry_is_named(plan_with, tiny, tmp_path):
    adapter = write_adapter(tiny(), tmp_path / "adapter")
    pickled = shutil.copytree(tiny(), tmp_path / "old", ignore=shutil.ignore_patterns("*.safet*"))
    for entry, message in [
        ({"path": adapter}, "Give it as `adapter`"),
        ({"adapter": adapter}, "of the model that it adapts"),
        ({"path": tiny(), "adapter": tiny()}, "no adapter_config.json"),
        ({"path": pickled}, "pickles are not loaded"),
        ({"path": tiny(), "studies": ["pacfic"]}, "Did you mean 'pacific'"),
        ({"path": tiny(), "studies": ["colorgrid"]}, "with `vision`"),
    ]:
        with pytest.raises(UserError, match=message):
            plan_with(entry)


def test_a_merged_adapter_computes_what_peft_does(plan_with, tiny, tmp_path):
    adapter = write_adapter(tiny(), tmp_path / "adapter")
    plan = plan_with({"path": tiny(), "adapter": adapter})
    (merge,) = (download for download in plan.downloads.values() if hasattr(download, "adapter"))
    merge.fetch()
    try_models(plan, [job for job in its_jobs(plan) if job.study == "pacific"])

    tokens = torch.arange(20)[None]
    plain = AutoModelForCausalLM.from_pretrained(tiny())
    before = plain(tokens).logits
    expected = PeftModel.from_pretrained(plain, adapter)(tokens).logits
    merged = AutoModelForCausalLM.from_pretrained(merge.done.parent)(tokens).logits
    torch.testing.assert_close(merged, expected, atol=1e-4, rtol=0)
    assert not torch.allclose(merged, before, atol=1e-2)


@pytest.mark.parametrize("change", [{"num_hidden_layers": 3}, {"intermediate_size": 32}])
def test_another_models_adapter_is_refused(plan_with, tiny, tmp_path, change):
    config = AutoModelForCausalLM.from_pretrained(tiny()).config
    config.update(change)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "other")
    plan = plan_with({"path": tiny(), "adapter": write_adapter(tmp_path / "other", tmp_path / "a")})
    (merge,) = (download for download in plan.downloads.values() if hasattr(download, "adapter"))
    with pytest.raises(UserError, match="Is it an adapter of that model"):
        merge.fetch()
    assert not merge.done.parent.exists()


def edited(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def templated(text):
    return lambda folder: (folder / "chat_template.jinja").write_text(text)


def without_stops(folder):
    templated("{% for m in messages %}{{ m.content }} {% endfor %}")(folder)
    edited(folder / "tokenizer_config.json", eos_token=None)


REFUSES = "{{ raise_exception('No system role') if messages[0].role == 'system' else '' }}"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "chat_template.jinja").unlink(), "has no chat template"),
        (templated(REFUSES + CHATML), "cannot write this study's messages .No system role"),
        (templated(CHATML.replace("in messages", "in messages if m.role != 'system'")), "system's"),
        (without_stops, "no stop token"),
        (lambda folder: edited(folder / "config.json", max_position_embeddings=256), "has 256"),
        (lambda folder: edited(folder / "config.json", model_type="t5"), "not a causal model"),
        (lambda folder: edited(folder / "config.json", model_type="novel"), "cannot be loaded"),
    ],
)
def test_a_model_that_cannot_serve_is_found_before_any_job(
    plan_with, tiny, tmp_path, spoil, message
):
    spoil(shutil.copytree(tiny(), tmp_path / "model"))
    plan = plan_with({"path": "model", "studies": "pacific"})
    with pytest.raises(UserError, match=f"mine in pacific: .*{message}"):
        try_models(plan, its_jobs(plan))


def test_a_borrowed_job_is_tried_without_the_study_that_lends_it(plan_with, tiny, tmp_path):
    without_stops(shutil.copytree(tiny(), tmp_path / "model"))
    models = {"models": ["mine"]}
    plan_with({"path": "model"}, "laptop", studies={"pacific": models, "matrix": models})
    plan = Plan("laptop", ["matrix"], tmp_path / "mine.yaml")
    borrowed = [job for job in its_jobs(plan) if job.study == "pacific"]
    with pytest.raises(UserError, match=r"mine in matrix: .*no stop token"):
        try_models(plan, borrowed)


@pytest.mark.parametrize("has_template", [True, False])
def test_a_model_is_tried_before_its_weights_are_fetched(
    plan_with, tiny, monkeypatch, has_template
):
    fetched = []

    def copy_from_hub(download):
        fetched.append("weights" if download.weights else "small files")
        left_out = [] if download.weights else ["*.safetensors"]
        left_out += [] if has_template else ["*.jinja"]
        shutil.copytree(tiny(), download.done.parent, ignore=shutil.ignore_patterns(*left_out))

    monkeypatch.setattr(ModelDownload, "check_access", lambda _: None)
    monkeypatch.setattr(ModelDownload, "fetch", copy_from_hub)
    plan = plan_with({"repo": "a/mine", "revision": "0" * 40, "studies": "pacific"})
    downloads = [download for download in plan.pending()[1] if "mine" in str(download)]
    if has_template:
        fetch(plan, downloads)
        assert fetched == ["small files", "weights"]
    else:
        with pytest.raises(UserError, match="has no chat template"):
            fetch(plan, downloads)
        assert fetched == ["small files"]


@pytest.mark.parametrize("package", ["tokenizers", "peft", "bitsandbytes", "datasets"])
def test_a_missing_package_is_named(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, package, None)
    plan = Plan("paper", ["apa"])
    assert f"needs {package}." in " ".join(obstacles(plan, list(plan.jobs.values())))


def test_a_package_that_transformers_hides_behind_its_own_error_is_named(
    plan_with, tiny, monkeypatch
):
    def fail(_):
        cause = ModuleNotFoundError("No module named 'tiktoken.load'", name="tiktoken.load")
        raise ModuleNotFoundError("Could not import module 'AutoTokenizer'.") from cause

    monkeypatch.setattr("whentoask.models.chat.AutoTokenizer.from_pretrained", fail)
    plan = plan_with({"path": tiny(), "studies": "pacific"})
    with pytest.raises(UserError, match="mine in pacific: It needs the package `tiktoken`"):
        try_models(plan, its_jobs(plan))


def test_a_vision_model_is_tried_as_one(plan_with, tiny, tmp_path):
    seeing = write_tiny_vision_model(tmp_path / "seeing", "idefics3", tiny())
    for entry, message in [
        ({"path": seeing}, "`vision: {}`"),
        ({"path": tiny(), "vision": {}}, "no images"),
    ]:
        plan = plan_with(entry)
        with pytest.raises(UserError, match=message):
            try_models(plan, its_jobs(plan))


def test_a_model_that_gets_no_job_is_named(plan_with, tiny, tmp_path):
    assert list(plan_with({"path": tiny()}).notices()) == []
    assert "no job in bace" in next(plan_with({"endpoint": ENDPOINT}).notices())
    models = {"sft": {"path": str(tiny())}, "Qwen3-1.7B": {"thinking": False}}
    plan = plan_with(None, models=models)
    assert "sft" in plan.studies["pacific"].settings.models
    assert list(plan.notices()) == [
        "Qwen3-1.7B has no job in this run. To compare it, give it `studies: all`."
    ]
