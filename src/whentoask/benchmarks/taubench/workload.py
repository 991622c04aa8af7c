"""Roughly what τ-bench's episodes ask of the agent, the user and the clarifier."""

from whentoask.planning.jobs import Job
from whentoask.planning.workload import Usage, Workload

TASKS = {"retail": 115, "airline": 50}
STEPS, POLICY_TOKENS = 16, 5_000  # of an episode; the agent's policy and tools
STEP_TOKENS = 160  # by which a step lengthens the history, as in τ-bench's logged episodes
QUESTION_TOKENS = 400  # of a clarifier, with its thoughts


def episode_workload(job: Job, context_tokens: float) -> Workload:
    values = job.values
    tasks = sum(world["take"] or TASKS[world["domain"]] for world in values["worlds"])
    length = min(values["play"]["max_steps"], STEPS)
    steps, history = tasks * values["trials"] * length, 200 * length
    said = steps * min(values["play"]["max_new_tokens"], 80)
    question = min(values["clarifier_tokens"] or 0, QUESTION_TOKENS)
    # An endpoint is sent the whole history with each call.
    to_agent = steps * (POLICY_TOKENS + STEP_TOKENS * length / 2)
    to_user = steps / 2 * (250 + 30 * length)
    return {
        "agent": Usage(
            steps, 2 * POLICY_TOKENS + 200 * steps, said, history=history, sent=to_agent
        ),
        "user": Usage(steps / 2, 100 * steps, said / 2, history=history / 3, sent=to_user),
        "clarifier": Usage(steps / 2, steps * context_tokens / 2, steps * question / 2, at_once=8),
    }
