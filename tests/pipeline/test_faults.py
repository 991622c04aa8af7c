"""Kills, a full disk and damaged files cost one interval at most, and never a wrong result."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from helpers.project import ODD_NAME, Project, wait_for

from whentoask.core.errors import UserError
from whentoask.pipeline.launch import locked
from whentoask.pipeline.logs import last_attempt

pytestmark = pytest.mark.slow

RUN = ("whentoask", "run", "--", "experiments")
PLAIN = ("snakemake", "experiments")  # from the top folder, which must find the default profile


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unbroken"), tiny())
    project.edit("config/demo.yaml", "[sft, dpo]", "[sft]")
    project.edit("config/demo.yaml", "{learning_rate: 1.0e-3}", "{learning_rate: 3e-3, epochs: 3}")
    project.edit("config/demo.yaml", "dialogues_per_batch: 6", "dialogues_per_batch: 1")
    project.remember_trials_of(tiny())
    project.start_cold("fork_server")  # so that its seed of hashes is not that of a warm run
    project.call(*RUN)
    return project


@pytest.fixture
def project(unbroken, tiny, tmp_path):
    project = unbroken.copy_to(tmp_path / "project", without=["results", ".snakemake"])
    project.hook("keep_every_step")
    project.remember_trials_of(tiny())
    return project


def finished(project):
    """The content of every folder that is marked finished."""
    folders = (path.parent for path in project.results.glob("runs/*/*/[!.]*/manifest.json"))
    files = (path for folder in folders for path in folder.iterdir())
    timed = ("manifest.json", "adapter_config.json")  # the second lists a set, in any order
    return {f.relative_to(project.root): f.read_bytes() for f in files if f.name not in timed}


def training_log(project):
    return "".join(path.read_text() for path in project.results.glob("logs/train/*/*.log"))


def sealed(project):
    marks = project.results.glob("checkpoints/sft-*/checkpoint-*/complete")
    return sorted(int(re.findall(r"\d+", mark.parent.name)[0]) for mark in marks)


def kill_after(project, moment, delay, command):
    with project.start(*command, start_new_session=True) as run:
        wait_for(moment, run)
        time.sleep(delay)
        os.killpg(run.pid, signal.SIGKILL)
        run.stdout.read()  # which ends once no process can write to it


def test_kills_at_random_moments_and_a_truncated_checkpoint(project, unbroken):
    project.hook("pause_after_each_batch", seconds=0.3)  # long enough for this test to see one
    draw, expected = random.Random(0), []

    def there_is(pattern):
        return lambda: list(project.results.glob(pattern))

    def beyond(step):
        return lambda: max(sealed(project), default=0) > step

    moments = [there_is("logs/prepare/*/*"), *(beyond(draw.randint(a, a + 9)) for a in (3, 20, 40))]
    moments += [there_is("runs/train/*/sft-*/manifest.json"), there_is("checkpoints/*/*/batch-*")]
    for number, moment in enumerate(moments):
        kill_after(project, moment, draw.uniform(0, 0.2), RUN if number < 3 else PLAIN)
        assert finished(project).items() <= finished(unbroken).items()
        if number == 2:
            (newest,) = project.results.glob(f"checkpoints/*/checkpoint-{sealed(project)[-1]}")
            os.truncate(newest / "optimizer.pt", 1000)
            expected.append(sealed(project)[-2])
        elif number in (1, 3):
            expected.append(sealed(project)[-1])

    del project.hooks["pause_after_each_batch"]
    project.call(*PLAIN)
    assert finished(project) == finished(unbroken)
    log = training_log(project)
    assert list(map(int, re.findall(r"Resuming from checkpoint-(\d+)", log))) == expected
    assert log.count("Starting train") == 4  # not again, once it had finished
    assert not list(project.results.glob("runs/*/*/.partial-*"))


def test_a_signal_ends_every_process_and_prune_spares_what_the_next_run_needs(project, unbroken):
    (folder := project.root / ODD_NAME).mkdir()
    project.edit("config/demo.yaml", "3e-3", "5e-3")  # so that only its own config leads to it
    (folder / "c.yaml").write_text("studies: {pacific: {sft: {learning_rate: 3e-3}}}")
    command = (*RUN[:2], "--config", folder / "c.yaml", "--data", folder, *RUN[2:])
    # The training has to outlast the seconds that a job is given to stop.
    project.hook("keep_every_step", seconds=0.25)
    project.start_cold()
    steps = []
    for number in (signal.SIGTERM, signal.SIGHUP):
        heeded = partial(signal.signal, number, signal.SIG_DFL)  # even if the tests run under nohup
        with project.start(*command, preexec_fn=heeded) as run:
            wait_for(lambda: max(sealed(project), default=0) > max([3, *steps]), run)
            with pytest.raises(UserError, match=f"kill {run.pid}$"), locked_from_here(project):
                pass
            family = psutil.Process(run.pid).children(recursive=True)
            run.send_signal(number)
            assert f"Stopped by {number.name}" in run.stdout.read()
        assert run.returncode == 128 + number
        assert len(family) > 2 and not [one for one in family if is_alive(one)]
        assert not [
            one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == str(project.root)
        ]
        steps.append(sealed(project)[-1])

    project.hook("keep_every_step")
    project.start_warm()
    assert "--drop c-" in project.call("whentoask", "prune", "--delete")
    project.call(*command)
    resumed = re.findall(r"Resuming from checkpoint-(\d+)", training_log(project))
    assert list(map(int, resumed)) == steps
    assert finished(project) == finished(unbroken)
    assert not any((project.results / "started").iterdir())


def locked_from_here(project):
    return locked(SimpleNamespace(results=project.results, site_file=None))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_full_disk_says_so_and_the_run_goes_on_once_there_is_room(project, unbroken, tiny):
    mount = ["mount", "-t", "tmpfs", "-o", "size=30m", "tmpfs", project.results]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("making a small disk needs root")
    try:
        project.remember_trials_of(tiny())
        with project.start(*RUN) as run, (project.results / "filler").open("wb", 0) as filler:
            wait_for(lambda: max(sealed(project), default=0) > 5, run)
            while run.poll() is None:
                free = shutil.disk_usage(project.results).free - 50_000  # logs still fit
                with suppress(OSError):
                    filler.write(bytes(max(free, 0)))
                time.sleep(0.02)
            assert run.returncode
            assert "The disk is full" in run.stdout.read()
        assert finished(project).items() < finished(unbroken).items()
        last = sealed(project)[-1]
        (project.results / "filler").unlink()
        project.call(*RUN)
        assert f"Resuming from checkpoint-{last}\n" in training_log(project)
        assert finished(project) == finished(unbroken)
    finally:
        subprocess.run(["umount", project.results], check=True)


@pytest.mark.parametrize("victim", ["job", "command"])
def test_a_forked_job_and_its_command_end_together(project, victim):
    project.edit("config/demo.yaml", "epochs: 3", "epochs: 3000")
    project.start_cold()
    with project.start(*RUN) as run:
        wait_for(lambda: sealed(project), run)
        (log,) = project.results.glob("logs/train/*/sft-*.log")
        job = psutil.Process(last_attempt(log).process)
        assert job.cmdline()[-1].endswith("fork_server")
        family = psutil.Process(run.pid).children(recursive=True)
        *_, command = (process for process in family if "make" in process.cmdline())
        {"job": job, "command": command}[victim].kill()
        output = run.stdout.read()  # which ends once no process can write to it
    assert run.returncode
    assert ("Error: the process of" in output) == (victim == "job")
    assert re.search(r"Failed: train pacific/sft-.*\n +Its process was killed", output)
