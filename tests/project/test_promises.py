"""What worked with a release still works, and what it stored still opens whole.

Each folder of fixtures/releases/ has a release's options and config keys, its scale files, and the
files of its demo run on invented data. Of weights, it has only the names and shapes.
"""

import gzip
import json
import re
import shutil
import typing
from pathlib import Path

import pandas as pd
import pytest
import torch
import typer
from pydantic import BaseModel
from safetensors.torch import save_file

from whentoask.benchmarks.colorgrid.game import FollowUp, GridTranscript, SpeakerReply
from whentoask.benchmarks.colorgrid.literal_listener import LiteralListener
from whentoask.benchmarks.items.environment import ItemTranscript
from whentoask.benchmarks.open_qa.environment import OpenQATranscript
from whentoask.benchmarks.pacific.environment import PacificTranscript
from whentoask.benchmarks.simmc.environment import GameTranscript
from whentoask.benchmarks.taubench.data import ClarifierTurn, EpisodeLog, Gain
from whentoask.cli.app import app
from whentoask.core.errors import UserError
from whentoask.core.stored import Manifest, read_stored
from whentoask.methods.apa.stages import ClarificationRequest, Perception
from whentoask.methods.critics.critic import Critic
from whentoask.models.local.loading import tuning_of
from whentoask.pipeline.cluster.site import Site
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.upkeep import repair
from whentoask.planning.config import Config
from whentoask.report.spreadsheets import read_csv
from whentoask.report.statistics.study_results import read_studies
from whentoask.report.statistics.summary import summarise
from whentoask.studies.registry import STUDIES

KEY = re.compile(r"\{([\w+.-]+(?:/[\w+.-]+){2,})\}")
RECORDS = {
    "pacific": PacificTranscript,
    "quiz": OpenQATranscript,
    "items": ItemTranscript,
    "game": GameTranscript,
    "grids": GridTranscript,
    "grid_replies": SpeakerReply,
    "follow_ups": FollowUp,
    "perceptions": Perception,
    "requests": ClarificationRequest,
    "asked": ClarifierTurn,
    "gains": Gain,
    "episodes": EpisodeLog,
}
# The trainings that a release's users keep. Raising a version that one of them rests on costs those
# users that training, so it must be taken off this list by hand.
TRAININGS_KEPT = {
    "pacific sft",
    "pacific dpo",
    "bace sft",
    "colorgrid literal_listener",
    "infogain sft",
}
# The changelog's step for those who want to keep them.
LAST_STEP = {"snapshots": 0}
AS_BEFORE = {
    "pacific": {"sft": LAST_STEP, "dpo": LAST_STEP | {"likelihood_weight": 0}},
    "bace": {"sft": LAST_STEP, "ask_weight": 1},
    "colorgrid": {"literal_listener": LAST_STEP},
}


@pytest.fixture(
    params=sorted((Path(__file__).parents[1] / "fixtures/releases").iterdir()), ids=lambda p: p.name
)
def release(request, tmp_path, monkeypatch):
    """A copy of a release's files, which is the working directory."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    for study, manifests in json.loads(
        gzip.decompress(Path("manifests.json.gz").read_bytes())
    ).items():
        (folder := Path("outcomes", study, "manifests")).mkdir()
        for name, manifest in manifests.items():
            (folder / name).write_text(json.dumps(manifest))
    return json.loads(Path("surface.json").read_text())


def keys_of(kind, prefix=""):
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield prefix + name
            yield from keys_of(field.annotation, f"{prefix}{name}.")
    for argument in typing.get_args(kind):
        yield from keys_of(argument, prefix)


def holds(whole, part):
    """Whether all that was stored is in what was read."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_its_commands_options_and_config_keys_remain(release):
    commands = typer.main.get_command(app).commands
    for name, options in release["commands"].items():
        assert set(options) <= {flag for option in commands[name].params for flag in option.opts}
    kinds = {name: study.settings_model for name, study in STUDIES.items()}
    for name, keys in release["keys"].items():
        assert set(keys) <= set(keys_of((kinds | {"config": Config, "site": Site})[name])), name


@pytest.mark.parametrize("scale", ["demo", "laptop", "paper"])
def test_its_own_settings_still_make_a_plan(release, scale):
    assert len(Plan(scale, overrides=Path(f"{scale}.yaml")).jobs) >= release["jobs"][scale]


def test_its_outcomes_give_the_same_metrics_claims_and_macros(release):
    summarise(Path(), Path("report"))
    for name in ("metrics.csv", "claims.csv"):
        Path(name).write_bytes(gzip.decompress(Path(f"{name}.gz").read_bytes()))
    then, now = read_csv(Path("metrics.csv")), read_csv(Path("report/metrics.csv"))
    again = then[list(then.columns[:8])].merge(now, "left")
    assert not again.pop("outdated").any()
    pd.testing.assert_frame_equal(again, then, atol=1e-5)
    assert set(read_csv(Path("claims.csv"))) <= set(read_csv(Path("report/claims.csv")))
    macros = gzip.decompress(Path("numbers.tex.gz").read_bytes()).decode()
    assert set(KEY.findall(macros)) <= set(KEY.findall(Path("report/numbers.tex").read_text()))
    assert len(KEY.findall(macros)) > 1000


def test_its_manifests_and_curves_open_whole(release):
    for results in read_studies(Path()):
        assert holds(
            results.index.model_dump(), json.loads((results.folder / "index.json").read_text())
        )
        assert not results.curves().empty
        for run in results.index.runs:
            stored = json.loads((results.folder / "manifests" / run.manifest).read_text())
            assert holds(results.manifest(run).model_dump(), stored)


@pytest.mark.parametrize("name", RECORDS)
def test_its_transcripts_open_whole(release, name):
    lines = Path(f"transcripts/{name}.jsonl").read_text().splitlines()
    assert lines
    for line in lines:
        read = RECORDS[name].model_validate_json(line).model_dump(mode="json")
        assert holds(read, json.loads(line))


def test_its_weights_load(release):
    for file, shapes in release["tensors"].items():
        save_file({name: torch.ones(shape) for name, shape in shapes.items()}, f"weights/{file}")
    networks = [Critic.load(Path("weights/bace")), Critic.load(Path("weights/archer"))]
    for network in [*networks, LiteralListener.load(Path("weights/literal_listener"))]:
        assert all(bool((tensor == 1).all()) for tensor in network.state_dict().values())
    assert tuning_of(Path("weights/archer")) == "lora"


def kind_of(job):
    return f"{job.study} {job.name.partition('-')[0]}"


def test_its_runs_are_adopted_and_no_training_is_redone_without_a_raised_version(release):
    for results in read_studies(Path()):
        for run in results.index.runs:
            (folder := Path("results/demo", run.folder)).mkdir(parents=True)
            shutil.copy(results.folder / "manifests" / run.manifest, folder / "manifest.json")
            (folder / "output").write_text(run.folder)
    with Path("demo.yaml").open("a") as config:  # whose last study is `own`
        config.write("    datasets: {notices: {path: notices.csv}}\n")
    Path("as_before.yaml").write_text(json.dumps({"studies": AS_BEFORE}))
    plan, raised = Plan("demo", overrides=[Path("demo.yaml"), Path("as_before.yaml")]), set()
    for job in plan.jobs.values():
        if (
            job.step.version > 1
            or re.search(r"@(?!1\b)\d+\"", json.dumps(job.identity))
            or raised & {*job.needs}
        ):
            raised.add(job.manifest)

    for _ in range(2):  # before the runs are adopted, and after
        pending = plan.pending()[0]
        trainings = [job for job in plan.jobs.values() if job.stage == "train"]
        assert {kind_of(job) for job in trainings if job not in pending} == TRAININGS_KEPT
        left = [job for job in pending if job.manifest not in raised]
        redone = {kind_of(job) for job in left if job.stage != "score"}
        was_run = {
            f"{results.study} {Path(run.folder).name.partition('-')[0]}"
            for results in read_studies(Path())
            for run in results.index.runs
        }
        # The quiz now records a score for asking, and more questions have their gain measured.
        # A speaker now replies to each seed and fold apart, so that seeds can run apart.
        allowed = r"own (assess|perceive)|apa \w+_test|infogain gains|colorgrid (repl|follow_up).*"
        assert all(re.fullmatch(allowed, name) for name in redone & was_run)
        repair(plan)
    adopted = [job for job in plan.jobs.values() if job.manifest.exists()]
    assert {kind_of(job) for job in adopted if job.stage == "train"} == TRAININGS_KEPT
    for job in adopted:
        manifest = read_stored(job.manifest, Manifest)
        old = Path("results/demo", (job.folder / "output").read_text())
        assert old.name.endswith(manifest.adopted_from) and (old / "output").exists()
        assert job.stage != "train" or old.name.partition("-")[0] == job.name.partition("-")[0]
        assert list(manifest.outputs) == ["output"]


def test_a_later_releases_run_is_refused_and_not_taken_for_damaged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = next(iter((plan := Plan("demo", ["pacific"])).jobs.values()))
    job.folder.mkdir(parents=True)
    job.manifest.write_text('{"format": 3}')
    with pytest.raises(UserError, match="has format 3"):
        repair(plan)
    assert job.manifest.exists()
