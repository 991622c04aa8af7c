"""`whentoask status`: what is done, what runs, what failed and where its log is, and what next."""

import shlex
import socket
from collections import Counter
from collections.abc import Sequence

from whentoask.core.terminal import say, show_table
from whentoask.models.served.spending import FILE as SPENDING_FILE
from whentoask.models.served.spending import in_dollars, read_spending
from whentoask.pipeline.cluster import slurm
from whentoask.pipeline.cluster.slurm import Queued
from whentoask.pipeline.failures import describe, failures
from whentoask.pipeline.launch import is_locked
from whentoask.pipeline.logs import last_attempt
from whentoask.pipeline.plan import Plan
from whentoask.planning.jobs import Job

STATES = ("done", "running", "queued", "failed", "interrupted", "waiting")


def print_status(plan: Plan, arguments: Sequence[str]) -> None:
    """Print the state of a run. `arguments` are the user's own, for the command that goes on."""
    queue = slurm.queue(plan) if plan.site_file else []
    unfinished, damaged = set(plan.pending()[0]), plan.damaged()
    states = {
        job: _state(job, queue) if job in unfinished else "done" for job in plan.jobs.values()
    }
    counts = Counter((job.study, state) for job, state in states.items())
    lines = [[study, *(str(counts[study, state]) for state in STATES)] for study in plan.studies]
    show_table(["Study", *map(str.capitalize, STATES)], lines)

    _print_spending(plan)
    for job, state in states.items():
        if state == "waiting" and job in damaged:
            say(f"Damaged, and to be redone: {job}: its {damaged[job]}.")
        elif state in ("running", "interrupted"):
            say(f"{state.capitalize()}: {job}\n  Log: {job.log}{_caveat(plan, job)}")
    # A job that is queued again still has the note of its last failure.
    failed = [step for step in failures(plan) if not step.job or states[step.job] == "failed"]
    for paragraph in describe(plan, failed):
        say(paragraph)

    again = shlex.join(["whentoask", "run", *arguments])
    controllers = [queued for queued in queue if queued.comment.endswith("_controller")]
    if controllers and controllers[0].will_never_start:
        number, reason = controllers[0].id, controllers[0].reason
        step = f"the controller can never start ({reason}). Check the site file: scancel {number}"
    elif controllers:
        log = plan.results / "logs" / f"controller-{controllers[0].id}.log"
        step = f"wait. The controller is job {controllers[0].id}, and logs to {log}"
    elif is_locked(plan):
        step = "wait. A run is going on."
    elif queue or "running" in states.values():
        step = f"no controller is running. Once its jobs have ended: {again}"
    elif failed:
        step = f"put right what failed, then: {again}"
    elif plan.paper_is_current() and not unfinished:
        step = f"nothing is left to run. Read {plan.report / 'paper.pdf'}"
    else:
        step = again
    say(f"Next: {step}")


def _print_spending(plan: Plan) -> None:
    spent = read_spending(plan.results / SPENDING_FILE)
    for model, account in spent.accounts.items():
        tokens = f"{account.input_tokens:,} tokens in and {account.output_tokens:,} out"
        say(f"{model}: {account.requests:,} requests, {tokens}, {in_dollars(account.dollars)}.")
        if unconfirmed := account.unconfirmed_dollars:
            say(
                f"  Requests that got no answer may have cost up to {in_dollars(unconfirmed)} more."
            )
    if spent.accounts:
        cap = "" if spent.cap is None else f", under a cap of {in_dollars(spent.cap)}"
        say(f"Spent at this scale: {in_dollars(spent.dollars)}{cap}.")


def _state(job: Job, queue: Sequence[Queued]) -> str:
    attempt = last_attempt(job.log)
    queued = next((entry for entry in queue if entry.comment.endswith(job.name)), None)
    if attempt and attempt.runs_here:
        return "running"
    running = {entry.id for entry in queue if entry.state == "RUNNING"}
    if attempt and not attempt.error and attempt.slurm_job in running:  # perhaps as a guest
        return "running"
    if queued:
        return "queued" if queued.state == "PENDING" else "running"
    if attempt:
        return "failed" if attempt.error else "interrupted"
    return "waiting"


def _caveat(plan: Plan, job: Job) -> str:
    attempt = last_attempt(job.log)
    if attempt and attempt.host != socket.gethostname() and not plan.site_file:
        return f"\n  It may still run on {attempt.host}. With --site, the queue is asked."
    return ""
