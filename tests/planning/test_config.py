"""A wrong config is refused while planning, with a message that leads to the mistake."""

import pytest

from whentoask.core.errors import UserError
from whentoask.core.layout import EXAMPLES
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.readiness import unavailable
from whentoask.planning.config import SCALES, read_sweep
from whentoask.studies.registry import STUDIES


@pytest.fixture
def plan_with(tmp_path):
    def plan(content, scale="laptop"):
        path = tmp_path / "mine.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Plan(scale, overrides=path)

    return plan


def pacific(settings):
    return f"studies: {{pacific: {{{settings}}}}}"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("studies: {pacific: {most_seeds: {'(': 3}}}", "not a regular expression"),
        ("seed: [1]", "unknown key 'seed'. Did you mean 'seeds'"),
        (pacific("sft: {learning_rte: 1}"), "studies.pacific.sft: .*Did you mean 'learning_rate'"),
        (pacific("models: [smollm2-360m]"), "Did you mean 'SmolLM2-360M-Instruct'"),
        (pacific("judge: gpt4o"), "Did you mean 'GPT-4o'"),
        (pacific("methods: [SFT]"), "Did you mean 'sft'"),
        (pacific("methods: [sft, sft]"), "twice"),
        (pacific("methods: []"), "studies.pacific needs `methods`: .*sft"),
        ("studies: {pacfic: {}}", "unknown study 'pacfic'. Did you mean 'pacific'"),
        (pacific("folds: {test: {file: validation.json}}"), "'pacific/validation.json'"),
        (pacific("folds: {test: {dialogues: null}}"), "only the last fold"),
        (pacific("folds: {test: {file: demo}}"), "only for --scale demo"),
        (pacific("sft: {learning_rate: .nan}"), "learning_rate: .*finite"),
        (pacific("dpo: {tuning: full}"), "goes on training the SFT adapter"),
        (pacific("models: [GPT-4o], methods: [sft]"), "cannot be trained"),
        ("models: {m: {repo: a/b}}", "needs a `revision`"),
        ("models: {m: {endpoint: {url: 'https://me:key@host', model: m}}}", "endpoint.url"),
        ("models: {m: {path: nowhere}}\n" + pacific("models: [m]"), "no config.json"),
        ("seeds: [0]\nseeds: [1]", "duplicate key"),
        ("seeds:\n\t- 1", "line 2"),
        ("device:cpu", "space after each colon"),
        ("# caf\xe9\nseeds: [1]".encode("cp1252"), "not valid YAML"),
        ("a: " + "[" * 500 + "]" * 500, "depth"),
        ("a: &a [*a, *a]", "aliases"),
        ("#" * 1_000_001, "too much"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named(plan_with, content, message):
    with pytest.raises(UserError, match=message):
        plan_with(content)


@pytest.mark.parametrize("scale", SCALES)
def test_the_settings_that_a_run_records_can_be_given_as_a_config(scale):
    for name, values in Plan(scale).config.studies.items():
        settings, _ = read_sweep(values, STUDIES[name].read_settings)
        assert STUDIES[name].read_settings(settings.model_dump(mode="json")) == settings


def test_an_unknown_study_or_scale_names_the_nearest():
    with pytest.raises(UserError, match="Did you mean 'pacific'"):
        Plan("demo", ["Pacifik"])
    with pytest.raises(UserError, match="Did you mean 'laptop'"):
        Plan("labtop")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("rate", ["1e-3", "0.001", "'1E-3'"])
def test_files_as_editors_save_them_give_the_same_jobs(plan_with, encoding, rate):
    typed = f"\r\nstudies:\r\n    pacific:\r\n        sft: {{learning_rate: {rate}}}  \r\n\r\n"
    clean = plan_with(pacific("sft: {learning_rate: 1.0e-3}"))
    assert plan_with(typed.encode(encoding)).jobs.keys() == clean.jobs.keys()


@pytest.mark.parametrize("scale", SCALES)
def test_each_scale_plans_with_every_job_after_its_inputs(scale):
    plan = Plan(scale)
    available = set(plan.downloads)
    for path, job in plan.jobs.items():
        assert set(job.needs) <= available
        available.add(path)


def test_the_papers_own_setting_has_both_models_eight_seeds_and_needs_its_key(monkeypatch):
    plan = Plan("paper", ["pacific"], EXAMPLES / "paid.yaml")
    jobs = list(plan.jobs.values())
    main = [j for j in jobs if j.stage == "train" and j.name.startswith("sft-")]
    assert len({(job.labels["model"], job.labels["seed"]) for job in main}) == 16
    assert {job.values["settings"]["tuning"] for job in main} == {"full"}
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    assert list(unavailable(plan, jobs)) == [
        "GPT-4o is not available: set OPENAI_API_KEY to its API key."
    ]


@pytest.mark.parametrize("scale", ["demo", "laptop", "paper"])
def test_every_scale_plans_every_study(scale):
    assert list(Plan(scale).studies) == [name for name in STUDIES if name != "own"]
