"""Run one job: its step, then its manifest, then the rename that marks it finished."""

import importlib.metadata
import logging
import os
import pkgutil
import platform
import resource
import shutil
import subprocess
import sys
import time

from pydantic import validate_call

from whentoask.errors import UserError
from whentoask.files import atomic, write_text
from whentoask.layout import PROJECT
from whentoask.step import Statistics, Workspace
from whentoask.stored import Manifest
from whentoask.workflow.jobs import Job

# Set before transformers is imported. A job reads what was fetched, and reports to nobody.
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "USE_HUB_KERNELS": "0",
    "TRANSFORMERS_VERBOSITY": "error",
}
RECORDED = ("whentoask", "pydantic", "numpy", "torch", "transformers", "peft", "trl", "openai")

log = logging.getLogger(__name__)


def execute(job: Job) -> None:
    if job.manifest.exists():
        log.info("Already finished: %s", job)
        return
    for path in job.needs:
        if not path.exists():
            raise UserError(f"This job needs {path}. `whentoask run` makes everything in order.")
    os.environ.update(ENVIRONMENT)
    use_one_gpu()
    log.info("Starting %s", job)
    commit, start = _commit(), time.monotonic()
    step = validate_call(pkgutil.resolve_name(job.step))
    job.scratch.mkdir(parents=True, exist_ok=True)
    with atomic(job.folder) as draft:
        draft.mkdir()
        statistics = step(Workspace(out=draft, scratch=job.scratch), **job.values)
        manifest = _manifest(job, commit, time.monotonic() - start, statistics)
        write_text(draft / job.manifest.name, manifest.model_dump_json(indent=1) + "\n")
    shutil.rmtree(job.scratch)
    log.info("Finished %s in %.0f s", job, manifest.seconds)


def use_one_gpu() -> None:
    """Given several, transformers' Trainer would silently split each batch between them."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    os.environ["CUDA_VISIBLE_DEVICES"] = visible.partition(",")[0]


def _manifest(job: Job, commit: str | None, seconds: float, statistics: Statistics) -> Manifest:
    torch = sys.modules.get("torch")
    cuda = torch.cuda if torch and torch.cuda.is_initialized() else None
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in bytes on macOS, else in KiB
    versions = {name: importlib.metadata.version(name) for name in RECORDED if name in sys.modules}
    return Manifest(
        key=job.key,
        step=job.step,
        arguments=job.identity,
        code=job.code,
        commit=commit,
        packages={"python": platform.python_version(), **versions},
        device=cuda.get_device_name() if cuda else f"cpu ({platform.machine()})",
        threads=torch.get_num_threads() if torch else 1,
        seconds=round(seconds, 1),
        peak_memory_mb=resident >> (20 if sys.platform == "darwin" else 10),
        peak_gpu_memory_mb=cuda.max_memory_allocated() >> 20 if cuda else None,
        statistics=statistics,
    )


def _commit() -> str | None:
    if not (PROJECT / ".git").exists() or not shutil.which("git"):
        return None
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return (
        subprocess.run(describe, cwd=PROJECT, capture_output=True, text=True).stdout.strip() or None
    )
