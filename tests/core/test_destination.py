"""We replace or delete only files that we wrote, and that are unchanged."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
import typer
from helpers.own_files import OTHERS, contents, fill, keeps_to_the_rule, names_in, refused
from helpers.whole import run_study, whentoask
from rich.console import Console

from whentoask.cli.app import app
from whentoask.core import checksums, destination
from whentoask.core.destination import Destination
from whentoask.core.errors import UserError
from whentoask.core.layout import EXAMPLES
from whentoask.core.terminal import say
from whentoask.pipeline.collect import collect
from whentoask.pipeline.experiments import FORCE, destination_of, migrate_report_checksums
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.upkeep import note_start, prepare_to_redo_all, repair
from whentoask.report.folder import DOCUMENTS, SUMMARIES

pytestmark = pytest.mark.usefixtures("one_size")

DEMO = ["--scale", "demo"]
COMMANDS = {
    "items": (["pacific", *DEMO], "items.jsonl"),
    "audit": (["notices.csv"], "audit.csv"),
    "score": (["mine.jsonl", "--benchmark", "pacific", *DEMO], ""),
    "eval": (["--model", "helpers.scripted:reply", "--benchmarks", "pacific", *DEMO], ""),
    "table": (["--from", "results/demo"], "table.tex"),
    "figure": (["--from", "results/demo"], "figure.svg"),
    "compare": (["default", "default"], ""),
    "export": (["pacific", "--method", "sft"], ""),
}
ELSEWHERE = {"report", "merge", "requests"}  # below, in test_outdated.py and test_colorgrid.py


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    settings = {"models": ["m"], "methods": ["sft"], "max_new_tokens": 4}
    models = {"m": {"path": str(tiny())}}
    run_study(root, "pacific", settings, report=False, scale="demo", models=models)
    shutil.copy(EXAMPLES / "notices.csv", root)
    whentoask("items", "pacific", *DEMO, "--to", root / "items.jsonl")
    ids = [json.loads(line)["id"] for line in (root / "items.jsonl").open()]
    lines = (json.dumps({"id": name, "asked": at % 2}) for at, name in enumerate(ids))
    (root / "mine.jsonl").write_text("\n".join(lines))
    return root


@pytest.fixture
def here(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "here"))
    monkeypatch.setenv(FORCE, "")  # so that a test's --force ends with it
    monkeypatch.delenv(FORCE)
    return Path()


def test_every_command_with_a_destination_is_tried():
    commands = typer.main.get_command(app).commands.items()
    options = {name: {one.opts[0] for one in command.params} for name, command in commands}
    assert {name for name in options if "--to" in options[name]} == COMMANDS.keys() | ELSEWHERE
    assert all("--force" in options[name] for name in [*COMMANDS, *ELSEWHERE, "run", "rehearse"])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_users_files_stay_and_a_command_may_replace_its_own(here, tmp_path, command):
    arguments, file = COMMANDS[command]
    keeps_to_the_rule(tmp_path, [command, *arguments], file)


@pytest.mark.parametrize("name", [*SUMMARIES, *DOCUMENTS])
@pytest.mark.parametrize(
    ("command", "folder"),
    [
        (["report", "--to", "talk"], "talk"),
        (["merge", "results/demo", "--to", "talk"], "talk"),
        (["run", "--config", "mine.yaml", "pacific"], "results/demo"),
        (["run", "--config", "mine.yaml", "pacific", "--name", "a"], "results/demo/named/a"),
    ],
)
def test_a_report_is_refused_before_any_work(here, command, folder, name):
    fill(Path(folder), [name, *OTHERS])
    before = contents(Path(folder))
    with pytest.raises(UserError, match=f"{name} is not one of them"):
        whentoask(*command)
    after = contents(Path(folder))
    after.pop(".lock", None)
    assert after == before


def test_a_figure_redrawn_alone_keeps_to_the_rule(here):
    fill(Path("talk"), ["figures/pacific/slide/figure_1.png", *OTHERS])
    only = "report", "--from", "results/demo", "--only", "pacific/figure_1", "--to", "talk"
    refused(Path("talk"), *only, match="slide/figure_1.png is not one of them")


def test_a_rehearsal_deletes_no_file_of_the_users(here):
    for name in ("paper.pdf", "outcomes/pacific/notes.txt"):
        fill(folder := Path("results/demo-rehearsal"), [name])
        with pytest.raises(UserError, match=name):
            whentoask("rehearse", "pacific", "--stand-ins")
        assert (folder / name).read_text().startswith("The user's")
        (folder / name).unlink()


@pytest.mark.parametrize(
    "command",
    [
        "items notices.csv --to notices.csv",
        "items notices.csv --to link.csv",
        "audit notices.csv --to ./notices.csv",
        "items pacific --scale demo --after mine.jsonl --to mine.jsonl",
        "items pacific --scale demo --config mine.yaml --to mine.yaml",
        "items pacific --scale demo --data data --to data/file.json",
        "items notices --scale demo --config own.yaml --to notices.csv",
        "score metrics.csv --benchmark pacific --scale demo --to .",
        "table --from scored --to scored/metrics.csv",
        "table spec.md --to spec.md",
        "export pacific --method sft --base base --to base",
    ],
)
def test_not_even_force_replaces_an_input(here, tiny, command):
    fill(here, ["data/file.json", "metrics.csv", "scored/metrics.csv", "spec.md"])
    Path("link.csv").symlink_to("notices.csv")
    Path("own.yaml").write_text("studies: {own: {datasets: {notices: {path: notices.csv}}}}")
    shutil.copytree(tiny(), "base")
    whentoask("plan", "own", "--config", "own.yaml")  # which parses the file into resources/
    whentoask("items", "notices.csv", "--to", "parsed.jsonl")
    refused(here, *command.split(), "--force", match="This command reads")


def test_no_other_results_go_over_a_runs_own(here):
    refused(here, "report", "--to", "results/demo", "--force", match="outcomes of its own")
    scoring = "score", *COMMANDS["score"][0], "--to", "results/demo", "--force"
    refused(here, *scoring, match="a run's results")


def test_files_are_delivered_before_anything_is_printed(tmp_path, monkeypatch):
    def closed(*_, **__):
        raise BrokenPipeError

    monkeypatch.setattr(Console, "print", closed)
    with pytest.raises(BrokenPipeError), Destination(tmp_path, "test").staging() as draft:
        say("A table")
        fill(draft, ["new"])
    assert (tmp_path / "new").exists()


def test_a_merged_export_takes_the_place_of_an_adapter(here):
    exporting = "export", *COMMANDS["export"][0], "--to", "model"
    whentoask(*exporting)
    whentoask(*exporting, "--merge")
    assert not [name for name in names_in(Path("model")) if "adapter" in name]
    fill(Path("other"), ["adapter_config.json"])  # which a loader would prefer to our weights
    refused(here, *exporting[:-1], "other", "--merge")


@pytest.mark.parametrize("forced", [False, True])
def test_a_runs_own_folders_lose_nothing_that_was_put_there(here, forced):
    plan = Plan("demo", ["pacific"], Path("mine.yaml"), Path())
    job = next(job for job in plan.jobs.values() if job.stage == "predict")
    fill(job.folder, ["transcripts.jsonl", "notes.txt"])
    fill(plan.studies["pacific"].outcomes, ["notes.md"])
    if forced:
        prepare_to_redo_all(plan)
        plan.studies["pacific"].stamp.unlink()  # as Snakemake does
    collect(plan, "pacific")
    repair(plan)
    assert plan.pending()[0] == [job]
    kept = contents(plan.results / "set-aside")
    saved = {
        content.decode().removeprefix("The user's own ") for content in kept.values() if content
    }
    assert saved == {"transcripts.jsonl", "notes.txt", "notes.md"}


def test_the_last_releases_report_is_known_by_its_seals(here):
    fill(results := Path("results/demo"), ["paper.pdf", "metrics.csv"])
    checksums.write_checksums_of(
        results / "logs/seals/paper.pdf.json", results, [results / "paper.pdf"]
    )
    migrate_report_checksums(results)
    with pytest.raises(UserError) as refusal:
        destination_of(results).check()
    assert "metrics.csv" in str(refusal.value) and "paper.pdf" not in str(refusal.value)


def interrupted(name, rate, *options):
    """The folders of a run with its own config that has one job finished and one checkpoint."""
    config = json.loads(Path("mine.yaml").read_text())
    config["studies"]["pacific"] |= {"methods": ["dpo"], "sft": {"learning_rate": rate}}
    Path(f"{name}.yaml").write_text(json.dumps(config))
    plan = Plan("demo", ["pacific"], Path(f"{name}.yaml"), name=options[0] if options else None)
    sft, dpo = (job for job in plan.jobs.values() if job.stage == "train")
    shutil.copytree(min(plan.results.glob("runs/train/pacific/sft-*")), sft.folder)
    fill(dpo.scratch, ["step-1/state.pt"])
    return plan, [sft.folder, dpo.scratch]


FORMS = [[], ["pacific"], ["--force"], ["--name", "b"], ["--config", "mine.yaml"]]


def test_no_form_of_prune_deletes_a_started_run_until_it_is_dropped(here):
    first, work = interrupted("a", 0.1)
    second, others = interrupted("b", 0.2, "second")
    for plan in (first, second):
        note_start(plan)
    Path("a.yaml").write_text("seeds: [7]")  # so that not even its own config leads to it
    for form in [*FORMS, ["--config", "a.yaml"]]:
        printed = whentoask("prune", *form, "--delete")
        assert all(map(Path.exists, work + others))
    name = printed.partition("--drop a-")[2].split()[0]
    whentoask("prune", "--drop", f"a-{name}")
    assert all(map(Path.exists, work))
    whentoask("prune", "--drop", f"a-{name}", "--delete")
    assert [path.exists() for path in work + others] == [False, False, True, True]
    with pytest.raises(UserError, match="Did you mean 'second'"):
        whentoask("prune", "--drop", "secnd", "--delete")


def test_a_run_that_an_earlier_release_started_is_spared_too(here):
    _, work = interrupted("a", 0.1)
    for form in FORMS:
        whentoask("prune", *form, "--delete")
        assert all(map(Path.exists, work))
    whentoask("prune", "--drop", "unrecorded", "--delete")
    assert not any(map(Path.exists, work))


def test_prune_spares_a_users_folders_and_files(here):
    trained = Path("results/demo/runs/train/pacific")
    plain, noted = (trained / f"sft-{digit * 12}" for digit in "01")
    (original,) = trained.iterdir()
    for copy in (plain, noted):
        shutil.copytree(original, copy)
    fill(trained, [f"{noted.name}/notes.txt", "best/adapter_model.safetensors"])
    assert "notes.txt" in whentoask("prune", "--delete")
    assert (plain.exists(), noted.exists()) == (False, True)
    whentoask("prune", "--delete", "--force")
    assert (noted.exists(), (trained / "best").exists()) == (False, True)


@pytest.mark.parametrize("seed", range(6))
def test_in_any_order_of_events_no_content_of_the_users_is_lost(tmp_path, monkeypatch, seed):
    """A model of the rule: deliveries, a user's edits and kills, on a few names."""
    names, draw, real = ["a", "b", "c/d", "c/e"], random.Random(seed), destination.atomic
    folder, users, endings = tmp_path / "folder", {}, Counter()
    for turn in range(300):
        if draw.random() < 0.3:
            name = draw.choice(names)
            if users.pop(name, None):
                (folder / name).unlink()
            else:
                users[name] = fill(folder, [name])[name]
            continue
        new, left = draw.sample(names, draw.randint(1, 3)), [draw.choice([0, 1, 2, 9, 9, 9])]

        def until_killed(path, left=left):
            left[0] -= 1
            if left[0] < 0:
                raise KeyboardInterrupt
            return real(path)

        monkeypatch.setattr(destination, "atomic", until_killed)
        try:
            with Destination(folder, "test").staging() as draft:
                for name in new:
                    (draft / name).parent.mkdir(exist_ok=True)
                    (draft / name).write_text(f"turn {turn}")
        except KeyboardInterrupt:
            endings["killed"] += 1
        except UserError as error:
            endings["refused"] += 1
            named = {name for name in names if f"{folder / name} " in str(error)}
            assert named and named <= users.keys()  # never for a file of ours
        else:
            endings["delivered"] += 1
            assert set(names_in(folder)) == {*new, *users}
        assert users.items() <= contents(folder).items()
    assert len(endings) == 3


def test_a_receipt_vouches_for_nothing_outside_its_folder(tmp_path):
    fill(tmp_path, ["precious"])
    ours = Destination(tmp_path / "folder", "test")
    checksums.write_checksums(
        ours.receipt, {"../precious": checksums.record_of(tmp_path / "precious")}
    )
    with ours.staging() as draft:
        fill(draft, ["new"])
    assert (tmp_path / "precious").exists()
