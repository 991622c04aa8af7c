"""A study on a real Slurm: submitted, cancelled midway, and the same as at home."""

import json
import re
import shutil

import pytest
from helpers.project import Project, wait_for
from helpers.slurm import one_node

pytestmark = pytest.mark.slow

SITE = {"gpu_partition": "cards", "cpu_partition": "cores", "cpus_per_process": 1}
EAGER = "slurm-init-seconds-before-status-checks: 1\nseconds-between-status-checks: 1\nkeep-going"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with one_node(tmp_path_factory.mktemp("slurm")) as within:
        yield within


@pytest.fixture
def project(cluster, tiny, tmp_path):
    (tmp_path / "a project").mkdir()
    project = Project(tmp_path / "a project", tiny())
    project.within = cluster(project.root)
    project.edit("config/demo.yaml", "[sft, dpo]", "[sft]")
    project.edit("config/demo.yaml", "{learning_rate: 1.0e-3}", "{learning_rate: 3e-3, epochs: 4}")
    project.edit("workflow/profiles/slurm/config.yaml", "keep-going", EAGER)
    project.keep_every_step()
    return project


def site(project, **changes):
    (project.root / "site.yaml").write_text(json.dumps(SITE | changes))
    return "--site", "site.yaml"


def submitted(project, comment, states="all"):
    """What Slurm knows of each job of this project whose comment has these words."""
    listed = project.call("squeue", "--noheader", f"--states={states}", "--format=%i|%k|%Z")
    rows = sorted((line.split("|") for line in listed.splitlines()), key=lambda row: int(row[0]))
    ours = [row[0] for row in rows if comment in row[1] and row[2] == str(project.root)]
    return {number: project.call("scontrol", "show", "job", number) for number in ours}


def test_a_cancelled_training_job_resumes_to_the_outcomes_of_a_local_run(project, tmp_path):
    (tmp_path / "scratch").mkdir()
    options = site(project, scratch=str(tmp_path / "scratch"))
    with_a_gpu = ("--set-resources", "train:gpu=1")  # the model itself runs on the CPU
    assert "log out" in project.call(
        "whentoask", "run", *options, "--submit", "--", "experiments", *with_a_gpu
    )

    def controller_log():
        return "".join(path.read_text() for path in project.results.glob("logs/controller-*"))

    wait_for(lambda: submitted(project, "rule_train") or not submitted(project, "contr", "PD,R"))
    assert submitted(project, "rule_train"), controller_log()
    (number,) = submitted(project, "rule_train")
    wait_for(lambda: list(tmp_path.glob("scratch/*/checkpoints/sft-*/checkpoint-??/complete")))
    project.call("scancel", number)
    assert "The controller is job" in project.call("whentoask", "status", *options)
    refusal = project.call("whentoask", "run", *options, succeeds=False)
    assert "Another run" in refusal or "earlier run" in refusal
    wait_for(lambda: not submitted(project, "controller", "PD,R,CG"))

    cancelled, resumed = submitted(project, "rule_train").values()
    assert "JobState=CANCELLED" in cancelled
    assert "JobState=COMPLETED" in resumed, controller_log()
    assert "gres:gpu:1" in resumed
    assert len(submitted(project, "rule_")) == 3  # with the prediction. Cheap rules do not queue.
    (log,) = project.results.glob("logs/train/pacific/sft-*.log")
    assert 10 <= int(re.search(r"Resuming from checkpoint-(\d+)", log.read_text())[1]) < 96

    on_the_cluster = project.outcomes()
    shutil.rmtree(project.root / "results")
    project.call("whentoask", "run", "--", "experiments")
    assert project.outcomes().equals(on_the_cluster)


def test_a_job_that_sees_no_gpu_stops_at_once_and_is_not_given_another(project):
    project.edit("config/demo.yaml", "device: cpu", "device: cuda")
    project.edit(
        "src/whentoask/pipeline/cluster/slurm.py", "SPARE_RETRIES = 3", "SPARE_RETRIES = 1"
    )
    options = site(project, gpu_syntax="gres", training_processes=2)
    project.call("whentoask", "run", *options, succeeds=False)
    first, retry = submitted(project, "rule_train").values()
    for expected in ("Partition=cards", "TresPerNode=gres:gpu:2", "NumCPUs=2", "JobState=FAILED"):
        assert expected in first
    assert "gres:gpu" not in retry
    status = project.call("whentoask", "status", *options)
    assert re.search(r"Failed: train pacific/sft-.*\n  This job needs 2 GPUs, but torch", status)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cpu_partition": "typo"}, "invalid partition"),
        ({"cpus_per_process": 64}, "Slurm refused"),
        ({"modules": ["absent/1.0"]}, "The probe job failed.*module"),
    ],
)
def test_a_wrong_site_file_stops_the_run_before_any_job(project, changes, message):
    output = project.call("whentoask", "run", *site(project, **changes), succeeds=False)
    assert re.search(message, output, re.DOTALL)
    assert not (project.results / "runs").exists()
