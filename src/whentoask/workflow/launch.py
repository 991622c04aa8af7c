"""Hand a plan to Snakemake, once everything that could stop it early has been tried."""

import importlib.util
import json
import logging
import subprocess
import sys
from collections.abc import Sequence

from whentoask.errors import UserError
from whentoask.layout import SNAKEFILE
from whentoask.progress import console
from whentoask.workflow.downloads import Download
from whentoask.workflow.logs import logging_to
from whentoask.workflow.plan import Plan, missing_keys

DRY_RUN = {"-n", "--dry-run", "--dryrun"}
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
    if not DRY_RUN & set(extra):
        _get_ready(plan)
        command += QUIET
    choices = {
        "scale": plan.scale,
        "studies": ",".join(plan.studies),
        "overrides": plan.overrides,
        "data": plan.data_dir,
    }
    # Quoted, because Snakemake reads each value as YAML.
    config = [f"{name}={json.dumps(str(value))}" for name, value in choices.items() if value]
    command += ["--config", *config, "--snakefile", str(SNAKEFILE)]
    if profile:
        command += ["--profile", profile]
    if subprocess.run([*command, *extra]).returncode:
        raise UserError(
            "The run stopped, for the reason given above. Finished jobs and checkpoints are kept, "
            "so the same command goes on from here."
        )


def _get_ready(plan: Plan) -> None:
    jobs, downloads = plan.pending()
    costly = any(job.stage in ("train", "predict") for job in jobs)
    if costly and not importlib.util.find_spec("trl"):
        raise UserError("Running models needs: pip install -c constraints.txt -e '.[train]'")
    if missing := missing_keys(jobs):
        raise UserError(f"Set {' and '.join(missing)}: an endpoint of this run needs its key.")
    if downloads:
        fetch(plan, downloads)
    console.print(f"{len(jobs)} of {len(plan.jobs)} jobs to run.", highlight=False)
