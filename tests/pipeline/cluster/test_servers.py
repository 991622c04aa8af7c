"""A job starts the servers that it needs, lends them to its batch, and none outlives it."""

import json
import os
import re
import signal
import sys
from types import SimpleNamespace

import psutil
import pytest
from helpers import sharing
from helpers.project import Project, wait_for

from whentoask.core.errors import UserError
from whentoask.core.layout import CONFIG
from whentoask.pipeline.cluster import servers
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.cluster.requests import (
    batches_of,
    request_for,
    seconds_as_guest,
    seconds_in_a_run,
)
from whentoask.pipeline.cluster.servers import command_of
from whentoask.pipeline.cluster.timing import SECONDS_TO_START
from whentoask.pipeline.plan import Plan
from whentoask.planning.arguments import ServerLaunch

SERVE = [sys.executable, "-m", "transformers.cli.transformers", "serve", "{folder}"]
SERVE += ["--host", "127.0.0.1", "--port", "{port}", "--device", "cpu", "--dtype", "float32"]
# Like vLLM, it has a worker. This one is deaf to SIGTERM, and leaves its group.
WITH_A_WORKER = ["bash", "-c", '(trap "" TERM; exec setsid sleep 3000) & exec "$@"', "start"]


@pytest.fixture
def project(tiny, tmp_path):
    project = Project(tmp_path, tiny())
    project.edit("config/demo.yaml", "[sft, dpo]", "[base]")
    project.edit("config/demo.yaml", "max_new_tokens: 12\n", "max_new_tokens: 3\n")
    project.hook("kill_after_a_second")

    def serve_with(command):
        server = {"path": str(tiny()), "memory_gb": 1, "command": command}
        entry = {"endpoint": {"model": str(tiny()), "concurrency": 1}, "server": server}
        entry["reply_tokens"] = 1  # or its noise would fill its window of 1,024 tokens
        (tmp_path / "config/models.yaml").write_text(json.dumps({"tiny": entry}))

    project.serve_with = serve_with
    return project


def processes_of(project):
    """All that work in the project's folder, whoever their parent now is."""
    found = psutil.process_iter(["cwd", "cmdline"])
    return [
        process
        for process in found
        if process.info["cwd"] == str(project.root) and process.info["cmdline"]
    ]


@pytest.mark.slow
def test_a_killed_job_leaves_no_process_and_goes_on_with_a_new_server(project):
    project.serve_with(WITH_A_WORKER + SERVE)
    with project.start("whentoask", "run", "--", "experiments", start_new_session=True) as run:
        wait_for(lambda: list(project.results.glob("responses/*/*.json")), run)
        commands = [process.info["cmdline"] for process in processes_of(project)]
        assert ["sleep", "3000"] in commands
        assert SERVE[:4] in [command[:4] for command in commands]
        os.killpg(run.pid, signal.SIGKILL)
    wait_for(lambda: not processes_of(project))
    assert "Interrupted: predict" in project.call("whentoask", "status")

    project.call("whentoask", "run", "--", "experiments")
    assert len(project.outcomes().query("method == 'base'")) == 18
    assert not processes_of(project)


@pytest.mark.slow
def test_a_server_that_does_not_start_names_its_log(project):
    project.serve_with(["bash", "-c", "echo no such card; exit 3"])
    output = project.call("whentoask", "run", succeeds=False)
    log = output.partition("stopped before it was ready. See ")[2].splitlines()[0]
    assert (project.root / log).read_text() == "no such card\n"


@pytest.mark.slow
def test_jobs_share_a_server_and_fail_alone(project, tiny):
    options = sharing.give_three_jobs_one_server(project, tiny())
    (project.root / "refuse-second").touch()
    output = project.call("whentoask", "run", *options, "--", "experiments", succeeds=False)
    assert re.search(r"1 step failed.\nFailed: predict \S+ \(second\)\n.*Not you", output), output
    reached = sharing.servers_by_caller(project)
    assert len(reached["first"] | reached["third"]) == 1
    assert reached["first"] <= reached["second"]  # which as a guest got one more try, alone
    manifests = list(project.results.glob("runs/predict/*/*/manifest.json"))
    assert len(manifests) == 2
    for folder in (manifest.parent for manifest in manifests):
        log = (project.results / "logs/predict/pacific" / f"{folder.name}.log").read_text()
        assert log.count("Starting predict") == 1
    assert not processes_of(project)


def test_a_slow_start_is_tried_again_with_more_time(tmp_path, monkeypatch):
    command = [sys.executable, sharing.__file__, "{port}"]
    server = ServerLaunch(command, "", memory_gb=1, startup_minutes=5, on_gpu=False)
    job = SimpleNamespace(servers={"one": server}, log=tmp_path / "job.log")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(servers, "PATIENCE", (0, 1))
    with servers.started(job, {"one": []}) as ports:
        assert servers.is_healthy(ports["one"])
        family = psutil.Process().children(recursive=True)
        (running,) = (process for process in family if process.cmdline()[1:2] == command[1:2])
        assert running.environ()["VLLM_ENGINE_READY_TIMEOUT_S"] == "300"
    job.servers["one"] = server._replace(command=["sleep", "3000"], startup_minutes=0.001)
    with pytest.raises(UserError, match="was not ready after"), servers.started(job, {"one": []}):
        pass


def test_batches_at_the_paper_scale_fit_their_requests_and_leave_out_samplers(tmp_path):
    estimates = Estimates(Plan("paper", ["pacific"], site_file=CONFIG / "site.yaml"))
    jobs, batches = list(estimates.plan.jobs.values()), batches_of(estimates)
    starts, served = len(set(batches.values())), [job for job in jobs if job.servers]
    assert starts < len(served) / 5
    starting = sum(
        seconds_in_a_run(job, estimates) - seconds_as_guest(job, estimates) for job in served
    )
    assert starting == pytest.approx(
        starts * (SECONDS_TO_START["server"] - SECONDS_TO_START["cuda"])
    )
    for host, batch in batches.items():
        asked = request_for(host, estimates)
        assert 60 * asked["runtime"] > sum(seconds_as_guest(job, estimates) for job in batch)
        assert all(job.servers == host.servers for job in batch)
    for batch in set(batches.values()):
        assert {estimates.of(job).all_gpus for job in batch} == {
            request_for(batch[0], estimates)["gpu"]
        }

    tested = estimates.plan.studies["pacific"].settings.models
    models = {name: {"vllm": {"memory_gb": 40}} for name in tested}
    (tmp_path / "mine.yaml").write_text(json.dumps({"models": models}))
    jobs = (plan := Plan("paper", ["pacific"], tmp_path / "mine.yaml")).jobs.values()
    sampling = [job for job in jobs if any(model.sampler for model in job.models.values())]
    assert sampling and not set(sampling) & batches_of(Estimates(plan)).keys()


@pytest.mark.parametrize("address", [None, "http://127.0.0.1:1/v1"])
@pytest.mark.slow
def test_other_weights_give_other_keys_and_other_cached_responses(tmp_path, address):
    def judged(endpoint=None, **entry):
        endpoint = {"url": address, "url_variable": None} | (endpoint or {})
        (tmp_path / "mine.yaml").write_text(
            json.dumps({"models": {"Qwen3-32B": entry | {"endpoint": endpoint}}})
        )
        jobs = Plan("paper", ["apa"], tmp_path / "mine.yaml").jobs.values()
        job = next(job for job in jobs if any(model.is_endpoint for model in job.models.values()))
        return job.key, job.values["model"]["endpoint"]["weights"]

    def gguf(content):
        (file := tmp_path / f"{content}.gguf").write_text(f"GGUF {content}")
        return {"repo": None, "revision": None, "path": str(file)}

    changes = [{"repo": "a/b"}, {"revision": "a" * 40}, {"arguments": []}, gguf(1), gguf(2)]
    found = [judged(), judged({"weights": 2}), judged(repo="a/b", revision="a" * 40)]
    found += [judged(server=change) for change in changes]
    assert [len(set(column)) for column in zip(*found, strict=True)] == [len(found)] * 2
    assert judged({"concurrency": 1}, server={"memory_gb": 1, "startup_minutes": 1}) == found[0]


def test_vllm_gets_cards_of_its_own_and_an_address_changes_no_key(tmp_path, monkeypatch):
    monkeypatch.delenv("QWEN_VL_72B_URL", raising=False)
    (tmp_path / "site.yaml").write_text("gpu_memory_gb: 24")
    plan = Plan("paper", ["colorgrid"], site_file=tmp_path / "site.yaml")
    job = next(job for job in plan.jobs.values() if job.servers)
    ((model, gpus),) = Estimates(plan).of(job).server_gpus.items()
    program, *words = command_of(job.servers[model], model, 8123, gpus)
    assert program.endswith("/bin/vllm")
    assert " ".join(words) == (
        "serve resources/models/Qwen--Qwen2.5-VL-72B-Instruct-AWQ-c8b87d4b81f3 --served-model-name "
        "Qwen/Qwen2.5-VL-72B-Instruct-AWQ --host 127.0.0.1 --port 8123 --tensor-parallel-size 4 "
        "--generation-config vllm --max-model-len 8192"
    )
    assert sum("vllm==" in str(download) for download in plan.downloads.values()) == 1

    monkeypatch.setenv("QWEN_VL_72B_URL", "http://127.0.0.1:1/v1")
    served = Plan("paper", ["colorgrid"])
    assert served.jobs.keys() == plan.jobs.keys()
    assert served.jobs[job.manifest].only_calls
    assert not any("vllm" in str(download) for download in served.downloads.values())
