"""A study on a real Slurm: submitted, cancelled midway, and the same as at home."""

import re
import shutil

import pytest
import warm_start
from helpers import sharing
from helpers.project import Project, wait_for
from helpers.slurm import eventually, one_node

pytestmark = pytest.mark.slow

SITE = {"gpu_partition": "cards", "cpu_partition": "cores", "cpus_per_process": 1}
SITE |= {"account": "0042", "qos": "1.10"}
IN_A_TRAINING_JOB = "snakemake .*--target-jobs train"  # which gets Slurm's signals, and heeds them
EAGER = "slurm-init-seconds-before-status-checks: 1\nseconds-between-status-checks: 1\nkeep-going"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with (
        one_node(tmp_path_factory.mktemp("slurm")) as within,
        warm_start.serving(within("/")) as address,
    ):
        yield within, address


@pytest.fixture
def project(cluster, tiny, tmp_path):
    (tmp_path / "a project").mkdir()
    project = Project(tmp_path / "a project", tiny())
    within, project.environment[warm_start.ADDRESS] = cluster
    project.within = within(project.root)
    project.edit("config/demo.yaml", "[sft, dpo]", "[sft]")
    project.edit("config/demo.yaml", "{learning_rate: 1.0e-3}", "{learning_rate: 3e-3, epochs: 4}")
    project.edit("workflow/profiles/slurm/config.yaml", "keep-going", EAGER)
    project.hook("keep_every_step")
    project.remember_trials_of(tiny())
    return project


def site(project, **changes):
    lines = (f"{key}: {value}\n" for key, value in (SITE | changes).items())  # as people type them
    (project.root / "site.yaml").write_text("".join(lines))
    return "--site", "site.yaml"


def submitted(project, comment, states="all"):
    """What Slurm knows of each job of this project whose comment has these words."""
    listed = project.call("squeue", "--noheader", f"--states={states}", "--format=%i|%k|%Z")
    rows = sorted((line.split("|") for line in listed.splitlines()), key=lambda row: int(row[0]))
    ours = [row[0] for row in rows if comment in row[1] and row[2] == str(project.root)]
    return {number: project.call("scontrol", "show", "job", number) for number in ours}


def test_a_cancelled_training_job_resumes_to_the_outcomes_of_a_local_run(project, tiny, tmp_path):
    project.start_cold(IN_A_TRAINING_JOB)
    (tmp_path / "scratch").mkdir()
    options = site(project, scratch=str(tmp_path / "scratch"))
    with_a_gpu = ("--set-resources", "train:gpu=1")  # the model itself runs on the CPU
    assert "log out" in project.call(
        "whentoask", "run", *options, "--submit", "--", "experiments", *with_a_gpu
    )

    def controller_log():
        return "".join(path.read_text() for path in project.results.glob("logs/controller-*"))

    eventually(lambda: submitted(project, "rule_train") or not submitted(project, "contr", "PD,R"))
    assert submitted(project, "rule_train"), controller_log()
    (number,) = submitted(project, "rule_train")
    wait_for(lambda: list(tmp_path.glob("scratch/*/checkpoints/sft-*/checkpoint-??/complete")))
    project.call("scancel", number)
    assert "The controller is job" in project.call("whentoask", "status", *options)
    refusal = project.call("whentoask", "run", *options, succeeds=False)
    assert "Another run" in refusal or "earlier run" in refusal
    eventually(lambda: not submitted(project, "controller", "PD,R,CG"))

    cancelled, resumed = submitted(project, "rule_train").values()
    assert "JobState=CANCELLED" in cancelled
    assert "JobState=COMPLETED" in resumed, controller_log()
    for expected in ("gres:gpu:1", "Account=0042", "QOS=1.10"):
        assert expected in resumed
    assert "CANCELLED by 0" in project.call("sacct", "--parsable2", f"--jobs={number}")
    # It predicts as it is, and with a threshold. Cheap rules do not queue.
    assert [len(submitted(project, rule)) for rule in ("rule_predict", "rule_")] == [2, 4]
    (log,) = project.results.glob("logs/train/pacific/sft-*.log")
    assert 10 <= int(re.search(r"Resuming from checkpoint-(\d+)", log.read_text())[1]) < 96

    on_the_cluster = project.outcomes()
    shutil.rmtree(project.root / "results")
    del project.hooks["keep_every_step"]
    project.remember_trials_of(tiny())
    project.call("whentoask", "run", "--", "experiments")
    assert project.outcomes().equals(on_the_cluster)


@pytest.fixture
def held(project):
    """The project, with an SFT that waits, and says so, until the file `hold` is gone."""
    project.hook("hold_sft")
    project.start_cold(IN_A_TRAINING_JOB)
    project.edit("config/demo.yaml", "epochs: 4", "epochs: 1")
    (project.root / "hold").touch()
    return project


def training(project, run):
    """Wait until an attempt at SFT is under way, and return its job's number."""
    (project.root / "holding").unlink(missing_ok=True)
    wait_for((project.root / "holding").exists, run)
    (number,) = submitted(project, "rule_train", "R")
    return number


def pre_empt(project, number, mode):
    project.call("sacctmgr", "--immediate", "modify", "qos", "1.10", "set", f"PreemptMode={mode}")
    urgent = ["--account=0042", "--qos=urgent", "--cpus-per-task=16", "--output=/dev/null"]
    project.call("sbatch", *urgent, "--wrap=true")
    eventually(lambda: number not in submitted(project, "rule_train", "R,CG"))


def test_pre_emption_of_either_kind_and_a_time_limit_end_in_a_finished_run(held):
    with held.start("whentoask", "run", *site(held), "--", "experiments") as run:
        first = training(held, run)
        pre_empt(held, first, "requeue")
        held.call("scontrol", "update", f"JobId={first}", "StartTime=now")  # not in two minutes
        assert training(held, run) == first
        pre_empt(held, first, "cancel")
        second = training(held, run)
        held.call("scontrol", "update", f"JobId={second}", "EndTime=now+1")
        eventually(lambda: second not in submitted(held, "rule_train", "R,CG"))
        (held.root / "hold").unlink()
        output = run.stdout.read()
    assert run.returncode == 0, output
    assert f"Slurm job {first}, attempt 1: it was pre-empted. Submitting it again." in output
    assert f"Slurm job {second}, attempt 2: it ran out of time. Submitting it again." in output
    assert len(held.outcomes().query("method == 'sft' and variant == ''")) == 18


def test_a_controller_with_no_retry_left_stops_and_says_why(held):
    held.hook("spare_no_retry")
    options = site(held)
    with held.start("whentoask", "run", *options) as run:
        held.call("scancel", training(held, run))
        assert "it was cancelled" in run.stdout.read()
    assert run.returncode
    status = held.call("whentoask", "status", *options)
    assert re.search(
        r"Failed: train pacific/sft-.*\n  Slurm job \d+, attempt 1: it was canc", status
    )


def test_jobs_share_an_allocation_and_one_that_fails_by_itself_is_submitted_once(project, tiny):
    options = sharing.give_three_jobs_one_server(project, tiny())
    (project.root / "refuse-second").touch()
    output = project.call("whentoask", "run", *options, *site(project), succeeds=False)
    assert re.search(r"1 step failed.\nFailed: predict \S+ \(second\)\n.*Not you", output), output
    reached = sharing.servers_by_caller(project)
    assert len(reached["first"] | reached["third"]) == 1
    assert len(list(project.results.glob("runs/predict/*/*/manifest.json"))) == 2
    jobs = submitted(project, "rule_predict").values()
    assert sum("JobState=FAILED" in job for job in jobs) == 1
    assert len(jobs) == len(reached["second"]) <= 2  # the second is its own try, after a visit


def test_a_node_that_cannot_compute_on_its_gpu_stops_the_run_before_any_job(project):
    project.edit("config/demo.yaml", "device: cpu", "device: cuda")
    output = project.call("whentoask", "run", *site(project, gpu_syntax="gres"), succeeds=False)
    assert "cannot compute on the GPU" in output
    assert not (project.results / "runs").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cpu_partition": "typo"}, "invalid partition"),
        ({"cpus_per_process": 64}, "Slurm refused"),
        ({"qos": "brief"}, "QOSMaxWallDurationPerJobLimit"),
        ({"modules": ["absent/1.0"]}, "The probe job failed.*module"),
    ],
)
def test_a_wrong_site_file_stops_the_run_before_any_job(project, changes, message):
    output = project.call("whentoask", "run", *site(project, **changes), succeeds=False)
    assert re.search(message, output, re.DOTALL)
    assert not (project.results / "runs").exists()
