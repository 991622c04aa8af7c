"""Sharing out a workstation's cards, and the probe. The cards are a mock of `nvidia-smi`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from whentoask.core.errors import UserError
from whentoask.pipeline import launch
from whentoask.pipeline.cluster import gpus, probe, trials
from whentoask.pipeline.cluster.gpus import claim, gpus_here
from whentoask.pipeline.plan import Plan
from whentoask.planning.downloads import ServingEnvironment

TOOL = """\
#!{python} -IS
import sys
for index in range(4):
    card = {{"index": index, "uuid": f"GPU-{{index}}abc", "memory.total": 24576 if index else 4096}}
    card |= {{"driver_version": "{driver}", "compute_cap": "{capability}", "name": "Card"}}
    print(*(card[field] for field in sys.argv[1].partition("=")[2].split(",")), sep=", ")
"""


@pytest.fixture
def workstation(tmp_path, monkeypatch):
    """Gives a machine with a small card and three of 24 GB."""

    def build(visible=None, driver="580.65.06", capability="8.9"):
        tool = TOOL.format(python=sys.executable, driver=driver, capability=capability)
        (tmp_path / "nvidia-smi").write_text(tool)
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return build


@pytest.mark.parametrize(
    ("visible", "sizes"),
    [
        (None, [4, 24, 24, 24]),
        ("3, 1", [24, 24]),
        ("GPU-2a,GPU-0abc", [24, 4]),
        ("1,-1,2", [24]),
        ("", []),
    ],
)
def test_the_plan_counts_only_the_cards_that_it_may_use(workstation, visible, sizes):
    workstation(visible)
    assert gpus_here() == sizes


def test_jobs_side_by_side_get_cards_of_their_own(workstation):
    workstation("3,1,2")
    with claim(1) as first, claim(2) as second, claim(0) as none:
        assert (first, second, none) == (["3"], ["1", "2"], [])
    with claim(3) as every:
        assert every == ["3", "1", "2"]
    with pytest.raises(UserError, match="needs 4 GPUs, but sees 3"), claim(4):
        pass


def test_a_job_waits_for_its_cards_and_keeps_those_it_has_gathered(workstation, monkeypatch):
    workstation("0,1")
    with ExitStack() as earlier:
        earlier.enter_context(claim(1))
        waits = []
        monkeypatch.setattr(gpus.time, "sleep", lambda _: waits.append(earlier.close()))
        with claim(2) as cards:
            assert (cards, len(waits)) == (["0", "1"], 1)


def test_a_killed_job_gives_its_card_back(workstation):
    workstation("0,1")
    hold = f"from {gpus.__name__} import claim\nwith claim(1) as cards: input(f'{{cards}}\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as job:
        assert job.stdout.readline() == "['0']\n"
        with claim(1) as cards:
            assert cards == ["1"]
        job.kill()
    with claim(1) as cards:
        assert cards == ["0"]


def test_slurm_jobs_that_each_know_their_card_as_zero_do_not_wait(workstation, monkeypatch):
    workstation("0")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    with claim(1):
        monkeypatch.setenv("SLURM_JOB_ID", "2")
        with claim(1) as cards:
            assert cards == ["0"]


def test_the_probe_passes_where_torch_can_multiply():
    assert probe.problem_with_gpu("cpu") is None


@pytest.mark.parametrize(
    ("built_for", "driver", "capability", "advice"),
    [
        ("13.0", "550.54.15", "8.0", "+cu126 --index-url=https://download.pytorch.org/whl/cu126"),
        ("12.6", "580.65.06", "12.0", "+cu130"),
        (None, "580.65.06", "9.0", "+cu130"),
        ("13.0", "470.256.02", "8.0", "No build of torch suits"),
        ("13.0", "570.86.15", "12.0", "No build of torch suits"),
        ("13.0", "580.65.06", "9.0", "This build suits the driver"),
    ],
)
def test_the_probe_names_the_build_to_install(
    workstation, monkeypatch, built_for, driver, capability, advice
):
    import torch

    def fail(*_, **__):
        raise RuntimeError("The driver is too old.\nMore about it.")

    workstation(driver=driver, capability=capability)
    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.version, "cuda", built_for)
    problem = probe.problem_with_gpu()
    assert "cannot compute on the GPU: The driver is too old.\n" in problem
    assert driver in problem
    assert advice in problem


@pytest.mark.parametrize(("majors", "refused"), [([8, 7], True), ([8, 9], False)])
def test_every_card_that_a_job_may_get_must_have_bfloat16(monkeypatch, majors, refused):
    import torch

    cards = [SimpleNamespace(name=f"Card {major}", major=major, minor=5) for major in majors]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(trials, "try_matmul", lambda device: None)  # as emulation does
    assert ("Card 7 can only emulate" in (probe.problem_with_gpu() or "")) == refused


# Enough of torch for the probe, since no build that can be had without a GPU passes it.
TORCH = """\
import numpy, types
__version__, version, bfloat16 = "2.14.0", types.SimpleNamespace(cuda="{cuda}"), "bfloat16"
cuda = types.SimpleNamespace(is_available=lambda: False)

def ones(*shape, dtype, device):
    assert (dtype, device) == ("bfloat16", "cuda")
    if {fails}:
        raise RuntimeError("The NVIDIA driver on your system is too old")
    return numpy.ones(shape)
"""


def write_torch(folder, cuda, fails):
    folder.mkdir(parents=True)
    (folder / "torch.py").write_text(TORCH.format(cuda=cuda, fails=fails))
    return folder


def install_vllm(folder, fails=False):
    """Write an environment with a torch of its own, but no vLLM. Return its Python."""
    packages = write_torch(folder / "lib", "13.0", fails)
    (folder / "bin").mkdir()
    for name in ("python", "vllm"):
        script = f'#!/bin/sh\nPYTHONPATH="{packages.absolute()}" exec "{sys.executable}" "$@"\n'
        (folder / "bin" / name).write_text(script)
        (folder / "bin" / name).chmod(0o755)
    return str(folder / "bin/python")


@pytest.mark.parametrize(
    ("capability", "fetched", "message"),
    [
        ("7.5", [], "bfloat16.*compute capability is 7.5.*--scale laptop"),
        ("9.0", [ServingEnvironment], "vLLM's own torch 2.14.0.*needs driver 580.* is 550.54"),
    ],
)
def test_a_machine_that_cannot_finish_is_refused_before_any_model_is_fetched(
    workstation, tmp_path, monkeypatch, capability, fetched, message
):
    def fetch(plan, downloads):
        seen.extend(map(type, downloads))
        install_vllm(ServingEnvironment().done.parent, fails=True)

    seen = []
    workstation("1,2,3", driver="550.54.15", capability=capability)
    trainers = write_torch(tmp_path / "trainers", "12.6", fails=False)
    monkeypatch.setenv("PYTHONPATH", str(trainers), prepend=os.pathsep)
    monkeypatch.setattr(launch, "fetch", fetch)
    monkeypatch.setattr(launch, "check_access", lambda _: None)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.yaml").write_text("gpu_memory_gb: 80")
    with pytest.raises(UserError, match=f"(?s){message}"):
        launch.launch(Plan("paper", ["colorgrid"], site_file=tmp_path / "site.yaml"), "default", [])
    assert seen == fetched


@pytest.mark.parametrize(
    ("compiler", "message"),
    [
        ("", "vLLM cannot load its kernels.*No module named 'vllm'"),
        ("absent-cc", "needs a C compiler.*No such file"),
        ("./without-headers", "needs a C compiler and Python's headers.*Python.h"),
    ],
)
def test_vllm_needs_a_compiler_headers_and_its_kernels(tmp_path, monkeypatch, compiler, message):
    if not shutil.which("gcc") or trials.try_compiler():
        pytest.skip("needs gcc and Python's headers")
    (tmp_path / "without-headers").write_text('#!/bin/sh\nexec gcc -nostdinc -c "$1"\n')
    (tmp_path / "without-headers").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", compiler)
    assert re.search(message, probe.problem_with_vllm(install_vllm(tmp_path / "vllm")), re.DOTALL)
