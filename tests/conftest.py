"""What all tests share: an environment without a network, tiny models, and the warm start."""

import gc
import os
import signal
import sys

# Before any of these libraries is imported. No test reaches beyond this machine.
os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "USE_HUB_KERNELS": "0",
    "DVC_NO_ANALYTICS": "1",
    "SLURM_CONF": os.devnull,  # or Snakemake's plugin would look for a cluster at every start
    "OMP_NUM_THREADS": "1",
}

from contextlib import ExitStack
from functools import cache
from multiprocessing import forkserver
from pathlib import Path

import pytest
import warm_start
from helpers.project import python_path

from whentoask.core.step import Workspace

gc.set_threshold(100_000)  # as the command does, since it makes imports a third quicker
os.environ["PYTHONPATH"] = python_path(*filter(None, [os.environ.get("PYTHONPATH")]))

LONGEST = ("test_slurm", "test_reference", "test_workflow", "test_footprint", "test_faults")
LONGEST += ("test_dvc", "test_steps_lock")
SHARED = Path(__file__).parents[2] / "shared"

# No test can spend money: no process has the key, and this one cannot look up the host.
os.environ.pop("OPENAI_API_KEY", None)


def refuse_paid_hosts(event, arguments):
    if event == "socket.getaddrinfo" and "openai.com" in str(arguments[0]):
        raise RuntimeError("A test tried to reach a paid API.")


sys.addaudithook(refuse_paid_hosts)


def pytest_configure(config):
    """Start one warm server for all workers, which inherit its address."""
    if warm_start.ADDRESS not in os.environ:
        config.add_cleanup((stack := ExitStack()).close)
        os.environ[warm_start.ADDRESS] = stack.enter_context(warm_start.serving())


def pytest_collection_modifyitems(items):
    """Start with the files that take longest, so that the workers end together."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path.stem not in LONGEST, item.path not in slow))


@pytest.fixture(scope="module", autouse=True)
def _imports_set_aside():
    """Every trainer collects garbage, and would each time look through all that was imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module", autouse=True)
def _own_server_of_kernels():
    """It keeps the hooks with which it was started, so no other file's tests may fork from it."""
    yield
    kernels, server = sys.modules.get("whentoask.report.kernels"), forkserver._forkserver
    if kernels and server._forkserver_pid:
        os.kill(server._forkserver_pid, signal.SIGKILL)
        server._stop()
        kernels.warm_context.cache_clear()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the benchmark files and oracles in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a tiny random model of a real architecture."""
    from helpers.tiny import write_tiny_model

    @cache
    def build(architecture="llama", template="chatml"):
        return write_tiny_model(tmp_path_factory.mktemp(architecture), architecture, template)

    return build


@pytest.fixture
def workspace(tmp_path_factory):
    """Gives a new workspace each time that it is called."""
    return lambda: Workspace(tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("scratch"))


@pytest.fixture
def one_size(monkeypatch):
    """Commands in this process draw their figures for a page, and not for columns and slides."""
    from whentoask.report.figures import style

    monkeypatch.setattr(style, "SIZES", (style.PAGE,))


@pytest.fixture
def no_figures(monkeypatch):
    """Commands in this process draw none of the figures that go with their tables."""
    monkeypatch.setattr("whentoask.report.figures.style.SIZES", ())
