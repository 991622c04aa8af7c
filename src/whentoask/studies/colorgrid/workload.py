"""Roughly what each job reads and writes, for `whentoask plan` and for time limits."""

from whentoask.planning.jobs import Job
from whentoask.planning.workload import EXCHANGE, Trial, Usage, Workload
from whentoask.studies.colorgrid.settings import ColorgridSettings

ROUNDS_PER_GAME, GAMES, SUBSET = 55, 197, 500
PROMPT_TOKENS = 400  # with the image
ASKED = 0.3  # of the rounds


def workload(job: Job, settings: ColorgridSettings) -> Workload:
    rounds: float = settings.rounds or ROUNDS_PER_GAME * (settings.folds.test.games or GAMES)
    if "_subset-" in job.name:
        rounds = SUBSET
    if not job.name.startswith("listen"):
        rounds *= ASKED
    samples = settings.samples
    written = samples.count * samples.max_answer_tokens / 4 + samples.max_request_tokens / 3
    calls = 1 if job.name.startswith("replies") else samples.count + 2
    read = 2 * PROMPT_TOKENS  # to choose, and to choose or ask
    sent = rounds * calls * PROMPT_TOKENS
    return {"model": Usage(rounds * calls, rounds * read, rounds * written, at_once=3, sent=sent)}


def trial(settings: ColorgridSettings) -> Trial:
    return Trial([EXCHANGE], PROMPT_TOKENS + 2 * settings.samples.max_request_tokens)
