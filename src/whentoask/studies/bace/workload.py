"""Roughly what each job reads and writes, for `whentoask plan` and for time limits."""

from whentoask.studies.bace.settings import BaceSettings
from whentoask.workflow.jobs import Job
from whentoask.workflow.workload import Usage, Workload

EPISODES = {"train": 12_300, "dev": 950, "devtest": 2_850}  # the others' in dev's proportion
EPISODES_PER_SCENE, TURNS, MOVE_TOKENS = 7.5, 2.5, 8


def workload(job: Job, settings: BaceSettings) -> Workload:
    view = settings.view
    history, described = (4 if view.history is None else view.history), view.described
    tokens = (
        50
        + 40 * history
        + (35 if view.positions else 15) * (12 if described is None else described)
    )

    def episodes(name: str) -> float:
        fold = getattr(settings.folds, name)
        if fold.file == "demo":
            return 2 * (fold.scenes or 30)
        whole = EPISODES.get(fold.file.rpartition("_")[2].removesuffix(".json"), 950)
        return fold.scenes * EPISODES_PER_SCENE if fold.scenes else whole

    def played(count: float, moves: float, learnt: bool = False) -> Workload:
        """So many episodes, in each of whose turns so many moves are written."""
        written = count * TURNS * moves * MOVE_TOKENS
        read = count * tokens + written
        usage = Usage(count * TURNS, read, written, read * learnt, settings.episodes_per_batch)
        return {"model": usage}

    proposed = 2 * settings.proposals.samples
    if job.stage == "predict":
        count = episodes("dev" if "_dev-" in job.name else "test")
        thinking = settings.reasoning_tokens / MOVE_TOKENS * (job.labels["method"] == "procot")
        return played(count, proposed if "critic" in job.values else 1 + thinking)

    method, training = job.labels["method"], job.values["settings"]
    count = 4 * settings.episodes_per_depth if settings.episodes_per_depth else episodes("train")
    later = min(count, settings.later_episodes or count)
    if method == "bace":
        walked = training["rounds"] * training["episodes_per_round"]
        return played(2 * training["warm_episodes"] + walked, proposed)
    if method == "archer":
        replayed = training["replayed"] * training["samples"] / TURNS
        return played(training["rounds"] * (training["episodes_per_round"] + replayed), 1, True)
    if method == "grpo":
        return played(training["epochs"] * later, training["rollouts"], learnt=True)
    learnt = training["epochs"] * (count if method == "sft" else later) * (tokens + 60)
    return {"model": Usage(read=learnt * (method == "dpo"), learnt=learnt)}
