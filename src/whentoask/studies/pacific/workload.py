"""Roughly what each job reads and writes, for `whentoask plan` and for time limits."""

from whentoask.planning.jobs import Job
from whentoask.planning.workload import INSTRUCTED, Trial, Usage, Workload
from whentoask.studies.pacific.settings import PacificSettings

DIALOGUES = {"pacific/train.json": 2201, "pacific/validation.json": 277}
REPLY_TOKENS, LONGEST_DIALOGUE = 14, 2_500


def workload(job: Job, settings: PacificSettings) -> Workload:
    tokens, queries = (250, 3) if settings.folds.train.file == "demo" else (800, 6)  # a dialogue's

    def dialogues(name: str, at_most: int | None = None) -> int:
        fold = getattr(settings.folds, name)
        left = DIALOGUES.get(fold.file, 277) - settings.folds.taken_before(name)
        return min(fold.dialogues or max(left, 1), at_most or 10**9)

    swept = settings.sweeps.dialogues if settings.sweeps else None
    if "generator" in job.models:
        turns = dialogues("train", swept) * job.values["added_turns"]
        return {"generator": Usage(turns, read=turns * tokens, written=turns * 60)}
    if job.stage == "predict":
        count = dialogues("dev" if "_dev-" in job.name else "test")
        replies = count * queries * 2
        if job.step.endswith(":judge"):
            return {"model": Usage(replies, read=replies * 80, written=replies)}
        asked = count * queries * (1 if job.values["both_actions"] else 0.2)
        at_once = settings.dialogues_per_batch * queries
        model = Usage(replies, 1.5 * count * tokens, replies * REPLY_TOKENS, at_once=at_once)
        return {
            "model": model._replace(sent=replies * tokens),
            "user": Usage(asked, read=asked * 90, written=asked * 10),
        }

    method, training = str(job.labels["method"]), job.values["settings"]
    at_most = {"dpo": settings.dpo_dialogues, "grpo": settings.grpo_dialogues}.get(method)
    count = training["epochs"] * dialogues("train", swept if job.labels["variant"] else at_most)
    rollouts = queries * training.get("rollouts", 0)
    written = count * rollouts * 1.2 * REPLY_TOKENS
    learnt = count * tokens + written
    passes = {"sft": 0, "dpo": 1, "grpo": 2}[method]  # the reference's, and the rollouts'
    at_once = max(training["groups_per_step"] * rollouts / 4, 1)  # the longest holds up the rest
    return {"model": Usage(0, passes * learnt, written, learnt, at_once)}


def trial(settings: PacificSettings) -> Trial:
    longest = 400 if settings.folds.test.file == "demo" else LONGEST_DIALOGUE
    return Trial([INSTRUCTED], longest + 2 * settings.max_new_tokens)
