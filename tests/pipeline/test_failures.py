"""A job that fails stops only what needs it, and the run ends by saying so."""

import json
import re

import pytest
from helpers.project import Project

from whentoask.core.layout import CONFIG
from whentoask.pipeline import failures, logs
from whentoask.pipeline.plan import Plan

POLICIES = """\
from pathlib import Path

def sound(chat):
    return "Answer: 12"

def fragile(chat):
    if Path("broken").exists():
        raise RuntimeError("It broke.")
    return "Answer: 13"

def brittle(chat):
    return fragile(chat)
"""


@pytest.mark.slow
def test_all_that_does_not_need_a_failed_job_finishes_and_the_ending_names_it(tiny, tmp_path):
    project = Project(tmp_path, tiny())
    (tmp_path / "policies.py").write_text(POLICIES)
    (tmp_path / "broken").touch()
    models = {name: {"python": f"policies.py:{name}"} for name in ("sound", "fragile", "brittle")}
    own_section = (CONFIG / "demo.yaml").read_text().partition("\n  own:")[1:]
    with (tmp_path / "config/demo.yaml").open("a") as demo:
        demo.writelines(own_section)
    own = {"models": ["sound"], "methods": ["direct"]}
    own["datasets"] = {"notices": {"path": "examples/notices.csv"}}
    studies = {"pacific": {"models": ["fragile", "brittle"], "methods": ["base"]}, "own": own}
    (tmp_path / "mine.yaml").write_text(json.dumps({"models": models, "studies": studies}))
    (tmp_path / "profile").mkdir()
    (tmp_path / "profile/config.yaml").write_text("latency-wait: 9")
    named = (
        r"2 steps failed.\nFailed: predict pacific/base_test-.*\n.*It broke.*\n(  .*\n)*"
        r"  Log: (?P<log>.*)\n  1 more failed in the same way:\n    predict pacific/base_test.*\n"
        r"  1 job waits on them.\nFinished and collected: own\..*\n.*go on from here: "
    )

    launched = "whentoask run --config mine.yaml -- experiments"
    plain = "snakemake experiments --profile profile --config overrides=mine.yaml"
    for command in (launched, plain):
        output = project.call(*command.split(), succeeds=False)
        assert (ending := re.search(named + re.escape(command), output)), output
        assert "It broke" in (tmp_path / ending["log"]).read_text()
        assert output.count("It broke") == 2  # when it first happened, and at the end
        assert not re.search("CalledProcessError|Cannot restore", output)
    assert "direct" in set(project.outcomes("own")["method"])


def test_a_common_failure_is_told_once_and_a_killed_job_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = Plan("paper", ["pacific"])
    killed, earlier, *rest = (job for job in plan.jobs.values() if job.stage == "train")
    monkeypatch.setenv(logs.RUN, "earlier")
    logs.note(earlier.log, "Long ago.")
    monkeypatch.setenv(logs.RUN, "now")
    for number, job in enumerate(rest):
        logs.note(job.log, f"Tried to allocate {number}.5 GiB.\nThe traceback is in {job.log}")
    logs.note(killed.log)
    monkeypatch.setattr(logs.AttemptNote, "runs_here", False)

    ending = failures.ending(plan, "now", "again")
    assert len(ending.splitlines()) < 20 < len(rest)
    assert f"{len(rest) - 1} more failed in the same way" in ending
    assert f"Failed: {killed}\n  {failures.KILLED}\n" in ending
    assert "Long ago" not in ending
    in_status = "\n".join(failures.describe(plan, failures.failures(plan)))
    assert all(str(job.log) in in_status for job in [earlier, *rest])
    assert in_status.count("Tried to allocate") == 1
