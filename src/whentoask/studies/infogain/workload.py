"""Roughly what each job reads and writes, for `whentoask plan` and for time limits."""

from whentoask.planning.jobs import Job
from whentoask.planning.workload import CHARACTERS_PER_TOKEN, INSTRUCTED, Trial, Usage, Workload
from whentoask.studies.infogain.settings import InfogainSettings

CONTEXTS = {"train": 2_140, "held_out": 536}
TASKS = {"retail": 115, "airline": 50}
STEPS, POLICY_TOKENS = 16, 5_000  # of an episode; the agent's policy and tools
STEP_TOKENS = 160  # by which a step lengthens the history, as in τ-bench's logged episodes


def workload(job: Job, settings: InfogainSettings) -> Workload:
    fold = "train" if job.stage == "train" else "held_out"
    contexts = getattr(settings.contexts, fold) or CONTEXTS[fold]
    tokens = 60 + settings.contexts.characters / 6  # few contexts are of the full length
    question = min(settings.dapo.max_new_tokens, 400)  # with its thoughts
    step = job.step.partition(":")[2]

    if step == "play_all":
        tasks = sum(world["take"] or TASKS[world["domain"]] for world in job.values["worlds"])
        length = min(job.values["play"]["max_steps"], STEPS)
        steps = tasks * job.values["trials"] * length
        sent = steps * (POLICY_TOKENS + STEP_TOKENS * length / 2)  # each call repeats the history
        said = min(job.values["play"]["max_new_tokens"], 80)
        history = 200 * min(job.values["play"]["max_steps"], STEPS)
        return {
            "agent": Usage(steps, 2 * POLICY_TOKENS + 200 * steps, steps * said, 0, 64, history, sent),
            "user": Usage(
                steps / 2, 100 * steps, steps * said / 2, 0, 64, history / 3, steps / 2 * (250 + 30 * length)
            ),
            "clarifier": Usage(steps / 2, steps * tokens / 2, steps * question / 2, at_once=8),
        }
    if step == "measure":
        exchanges = contexts * len(job.values["arms"]) * settings.samples
        sent = exchanges * (tokens + 80)
        return {"scorer": Usage(exchanges, contexts * tokens + exchanges * 80, sent=sent)}
    if job.labels["method"] == "sft":
        return {"model": Usage(learnt=(settings.lessons or 0) * tokens)}

    dapo, trains = settings.dapo, step == "train"
    contexts *= dapo.epochs if trains else 1
    questions = contexts * (dapo.rollouts if trains else settings.samples)
    passed = contexts * tokens + questions * question
    helper = Usage(questions, contexts * tokens, questions * 20, sent=questions * (tokens + 200))
    at_once = dapo.groups_per_step * dapo.rollouts / 4  # the longest holds up the rest
    learnt = passed * dapo.updates_per_batch * trains
    model = Usage(questions, passed * (1 + trains), questions * question, learnt, at_once)
    return {
        "model": model._replace(sent=questions * tokens),
        **dict.fromkeys(["scorer", "strict_user", "judge"], helper),
    }


def trial(settings: InfogainSettings) -> Trial:
    context = settings.contexts.characters // CHARACTERS_PER_TOKEN
    return Trial([INSTRUCTED], 60 + context + settings.dapo.max_new_tokens)
