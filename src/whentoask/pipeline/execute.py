"""Run one job: its step, then its manifest, then the rename that marks it finished."""

import importlib.metadata
import logging
import os
import pkgutil
import platform
import resource
import shutil
import sys
import time
from itertools import islice

from pydantic import validate_call

from whentoask import __version__
from whentoask.core.checksums import record, remember
from whentoask.core.errors import UserError
from whentoask.core.files import atomic, share, write_text
from whentoask.core.layout import this_commit
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Manifest
from whentoask.core.terminal import starts
from whentoask.models.counters import counting
from whentoask.models.served import reported
from whentoask.pipeline.cluster.gpus import claim
from whentoask.pipeline.cluster.needs import Needs
from whentoask.pipeline.cluster.probe import problem_with_gpu
from whentoask.pipeline.cluster.processes import helpers
from whentoask.pipeline.cluster.servers import loan_to_this_job, serving
from whentoask.pipeline.integrity import damage_to_run, memo_of
from whentoask.pipeline.logs import note
from whentoask.planning.jobs import MANIFEST, Job
from whentoask.planning.rehearsal import Rehearsal

# Set before transformers is imported. A job reads what was fetched, and reports to nobody.
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "USE_HUB_KERNELS": "0",
    "TRANSFORMERS_VERBOSITY": "error",
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for tensors, or page faults take a tenth of the time
}
RECORDED = ("pydantic", "numpy", "torch", "transformers", "peft", "trl", "openai")

log = logging.getLogger(__name__)


def execute(job: Job, needs: Needs, rehearsal: Rehearsal | None = None) -> None:
    if job.manifest.exists() and not damage_to_run(job.folder):
        log.info("Already finished: %s", job)
        return
    for path in job.needs:
        if not path.exists():
            raise UserError(f"This job needs {path}. `whentoask run` makes everything in order.")
        if path.name == MANIFEST and (damage := damage_to_run(path.parent)):
            raise UserError(f"In {path.parent}, {damage}. `whentoask run` makes it again.")
    os.environ.update(ENVIRONMENT)
    if loan := loan_to_this_job():
        _execute_on(loan.cards, job, needs, rehearsal, time.monotonic() - loan.seconds)
    else:
        with claim(needs.all_gpus) as cards:
            _execute_on(cards, job, needs, rehearsal, time.monotonic())


def share_out(cards: list[str], needs: Needs) -> tuple[list[str], dict[str, list[str]]]:
    """Return the cards of the job's own models, and those of each of its servers."""
    gpus = iter(cards)
    own = list(islice(gpus, needs.gpus))
    return own, {model: list(islice(gpus, count)) for model, count in needs.server_gpus.items()}


def _execute_on(
    cards: list[str], job: Job, needs: Needs, rehearsal: Rehearsal | None, start: float
) -> None:
    starts.clear()
    own, for_servers = share_out(cards, needs)
    # No more than its own: transformers' Trainer would silently split each batch between them.
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(own)
    if needs.gpus and (problem := problem_with_gpu()):
        raise UserError(problem)

    def give_up(reason: str) -> None:
        log.error("%s", reason)
        note(job.log, reason)
        os._exit(1)

    log.info("Starting %s", job)
    commit = this_commit()
    job.scratch.mkdir(parents=True, exist_ok=True)
    resumed = any(job.scratch.iterdir())
    with atomic(job.folder, workshop_name=job.name) as draft:
        draft.mkdir()
        with (
            serving(job, for_servers) as values,
            helpers(needs.processes, job.step.function, values, job.scratch, job.log, give_up),
            counting() as done,
        ):
            step = validate_call(pkgutil.resolve_name(job.step.function))
            statistics: Statistics = {"resumed": True} if resumed else {}
            stand_ins = bool(rehearsal and rehearsal.stands_in)
            statistics |= step(Workspace(draft, job.scratch, bool(rehearsal), stand_ins), **values)
            statistics |= reported.totals(job.scratch)
        share(draft)
        manifest = _manifest(job, commit, start, statistics | done)
        manifest.outputs = record(draft, [draft])
        write_text(draft / job.manifest.name, manifest.model_dump_json(indent=1) + "\n")
    remember(job.folder, manifest.outputs, memo_of(job.folder))
    shutil.rmtree(job.scratch)
    log.info("Finished %s in %.0f s", job, manifest.seconds)


def _manifest(job: Job, commit: str | None, start: float, statistics: Statistics) -> Manifest:
    torch = sys.modules.get("torch")
    cuda = torch.cuda if torch and torch.cuda.is_initialized() else None
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in bytes on macOS, else in KiB
    versions = {name: importlib.metadata.version(name) for name in RECORDED if name in sys.modules}
    return Manifest(
        key=job.key,
        step=str(job.step),
        arguments=job.identity,
        commit=commit,
        packages={"python": platform.python_version(), "whentoask": __version__, **versions},
        device=cuda.get_device_name() if cuda else f"cpu ({platform.machine()})",
        threads=torch.get_num_threads() if torch else 1,
        seconds=round(time.monotonic() - start, 1),
        startup_seconds=round(starts[0] - start, 1) if starts else None,
        peak_memory_mb=resident >> (20 if sys.platform == "darwin" else 10),
        peak_gpu_memory_mb=cuda.max_memory_allocated() >> 20 if cuda else None,
        statistics=statistics,
    )
