"""Roughly what each job reads and writes, for `whentoask plan` and for time limits."""

from whentoask.environments.reference_game.rules import View
from whentoask.planning.jobs import Job
from whentoask.planning.workload import INSTRUCTED, Trial, Usage, Workload
from whentoask.studies.bace.settings import BaceSettings

EPISODES = {"train": 12_300, "dev": 950, "devtest": 2_850}  # the others' in dev's proportion
EPISODES_PER_SCENE, TURNS, MOVE_TOKENS = 7.5, 2.5, 8


def workload(job: Job, settings: BaceSettings) -> Workload:
    tokens = _prompt_tokens(settings.view)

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
        return {"model": usage._replace(sent=count * TURNS * tokens)}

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


def trial(settings: BaceSettings) -> Trial:
    replies = settings.max_new_tokens * (settings.game.max_questions + 1)
    return Trial([INSTRUCTED], 2 * _prompt_tokens(settings.view) + replies)


def _prompt_tokens(view: View) -> int:
    history = 4 if view.history is None else view.history
    described = 12 if view.described is None else view.described
    return 50 + 40 * history + (35 if view.positions else 15) * described
