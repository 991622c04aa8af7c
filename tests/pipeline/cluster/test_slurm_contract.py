"""All that we use or replace in Snakemake's Slurm plugin: the real one, on a mock of Slurm.

test_slurm.py has a real Slurm, but needs root, and has no second node to turn to.
"""

import os
import re
import subprocess
import sys

import pytest

from whentoask.core.layout import PROFILES
from whentoask.pipeline.cluster.requests import as_flags, request
from whentoask.pipeline.cluster.site import Site

pytestmark = pytest.mark.slow

SITE = Site(account="lab", qos="long", gpu_partition="cards", gpu_model="a100")
ASKED = request(SITE, minutes=7, cpus=3, gpus=2)
SNAKEFILE = f"""\
from pathlib import Path
from whentoask.pipeline.cluster.watch import watch_slurm_jobs

watch_slurm_jobs(lambda output: output.with_suffix(".log"), {{Path("guest.out")}})

rule all:
    input: "guest.out", "limited.out"

rule job:
    input: lambda wildcards: ["host.out"] * (wildcards.job == "guest")
    output: update("{{job}}.out")
    threads: {ASKED["threads"]}
    resources: **{ {name: value for name, value in ASKED.items() if name != "threads"} }
    shell: "false"
"""
# The node `bad` fails under any job that may use it. The host makes its guest too.
COMMANDS = {
    "sbatch": """
        [[ $* == *--test-only* ]] && exit
        name=$(sed -E 's/.*--comment ([^ ]*).*/\\1/' <<<"$*")
        echo "$*" >>"$name.submitted"
        if [[ $name == *limited ]]; then row="PENDING|PartitionTimeLimit|"
        elif [[ $* != *--exclude=bad* ]]; then row="NODE_FAIL|None|bad"
        else row="COMPLETED|None|good" && touch host.out guest.out; fi
        echo "$$|$row|$name|$PWD" >>"$(sed -E 's/.*--job-name ([^ ]*).*/\\1/' <<<"$*").queue"
        echo $$""",
    "squeue": """cat "$(sed -E 's/.*--name=([^ ]*).*/\\1/' <<<"$*").queue" """,
    "scontrol": "echo MaxArraySize = 1001; echo MinJobAge = 300 sec",
    "sacctmgr": "echo lab",
    "sacct": "exit 1",
    "sinfo": "",
    "scancel": 'echo "$*" >>cancelled',
}


def test_the_plugin_submits_what_we_ask_and_lets_us_end_its_jobs(tmp_path):
    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    command = [sys.executable, "-m", "snakemake", "--workflow-profile", PROFILES / "slurm"]
    command += ["--slurm-logdir=logs", "--slurm-init-seconds-before-status-checks=1"]
    command += ["--seconds-between-status-checks=1"]
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    output = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
    ).stderr

    def submitted(job):  # the comment is how `status` knows a job
        file = tmp_path / f"rule_job_wildcards_{job}.submitted"
        return file.read_text().splitlines() if file.exists() else []

    assert len(submitted("host")) == 2, output
    first, second = submitted("host")
    assert ("--exclude" in first, "--exclude=bad" in second) == (False, True)
    assert "attempt 1: its node failed. Submitting it again." in output
    assert "--requeue" in first
    assert first.endswith("/dev/stdin")
    # What `sbatch --test-only` is asked before the run is what the plugin asks in it.
    spelt = {"-A": "--account", "-p": "--partition", "-t": "--time"}
    flags = re.findall(r" (-[\w-]+)[ =]([^- ]\S*)", first)
    theirs = {(spelt.get(flag, flag), value) for flag, value in flags}
    assert {tuple(flag.split("=")) for flag in as_flags(ASKED)} <= theirs

    assert not submitted("guest")
    assert "2 of 4 steps" in output
    assert len(submitted("limited")) == 1  # though the profile allows three more
    assert re.search(r"could never start.*\nSlurm's log is \S*logs/\w+/limited/\d+.log", output)
    assert (tmp_path / "cancelled").exists()
