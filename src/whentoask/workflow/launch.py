"""Hand a plan to Snakemake, once everything that could stop it early has been tried."""

import fcntl
import importlib.util
import json
import logging
import re
import subprocess
import sys
from collections.abc import Sequence

from whentoask.errors import UserError
from whentoask.layout import SNAKEFILE
from whentoask.progress import console
from whentoask.workflow.downloads import Download
from whentoask.workflow.endpoints import unavailable
from whentoask.workflow.logs import logging_to
from whentoask.workflow.plan import Plan

ONLY_LOOKS = re.compile(r"-[pqrF]*n[pqrF]*|--(dry-?run|dag|rulegraph|summary|list.*|lint|help)")
# These would redo a job under its old key, and leave all that was made from it looking current.
FORCES_ONE_STAGE = re.compile(r"-R.*|-f|--force|--forcerun(=.*)?")
# Jobs announce themselves and their errors. Not "all", which would hide Snakemake's own errors.
QUIET = ["--quiet", "host", "progress", "reason", "rules"]

log = logging.getLogger(__name__)


def fetch(plan: Plan, downloads: Sequence[Download]) -> None:
    with logging_to(plan.results / "logs" / "fetch.log"):
        for download in downloads:
            log.info("Fetching %s", download)
            download.fetch()


def launch(plan: Plan, profile: str | None, extra: Sequence[str]) -> None:
    command = [sys.executable, "-m", "snakemake"]
    if any(map(FORCES_ONE_STAGE.fullmatch, extra)):
        raise UserError(
            "Forcing single jobs would leave what follows them stale. Delete their folders, the "
            f"later ones and {plan.results / 'outcomes'} instead, or use --forceall."
        )
    if not any(map(ONLY_LOOKS.fullmatch, extra)):
        _get_ready(plan)
        command += QUIET
    choices = {
        "scale": plan.scale,
        "studies": ",".join(plan.studies),
        "overrides": plan.overrides,
        "data": plan.data_dir,
        "without": ",".join(plan.without),
    }
    # Quoted, because Snakemake reads each value as YAML.
    config = [f"{name}={json.dumps(str(value))}" for name, value in choices.items() if value]
    command += ["--config", *config, "--snakefile", str(SNAKEFILE)]
    if profile:
        command += ["--profile", profile]
    plan.results.mkdir(parents=True, exist_ok=True)
    # Unlike Snakemake's own lock, this one ends with its processes, even if they are killed.
    with (plan.results / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another run is writing to {plan.results}. Wait for it.") from None
        finished = subprocess.run([*command, "--nolock", *extra], pass_fds=[lock.fileno()])
    if finished.returncode:
        raise UserError(
            "The run stopped, for the reason given above. Finished jobs and checkpoints are kept, "
            "so the same command goes on from here."
        )


def _get_ready(plan: Plan) -> None:
    jobs, downloads = plan.pending()
    costly = any(job.stage in ("train", "predict") for job in jobs)
    if costly and not importlib.util.find_spec("trl"):
        raise UserError("Running models needs: pip install -c constraints.txt -e '.[train]'")
    settings = [job.values.get("settings", {}) for job in jobs if job.stage == "train"]
    in_few_bits = any(
        one.get("tuning") == "qlora" or "8bit" in one.get("optimizer", "") for one in settings
    )
    if in_few_bits and not importlib.util.find_spec("bitsandbytes"):
        raise UserError("This run needs bitsandbytes: pip install -c constraints.txt -e '.[qlora]'")
    if problems := list(unavailable(plan, jobs)):
        raise UserError("\n".join(problems))
    if downloads:
        fetch(plan, downloads)
    console.print(f"{len(jobs)} of {len(plan.jobs)} jobs to run.", highlight=False)
