"""Roughly what each job reads and writes, for `whentoask plan` and for time limits."""

import heapq
from functools import cache
from pathlib import Path
from statistics import fmean

from whentoask.benchmarks.user_file.reader import read_dataset
from whentoask.environments.items.prompts import posed
from whentoask.environments.items.records import Item
from whentoask.planning.jobs import Job
from whentoask.planning.workload import CHARACTERS_PER_TOKEN, Trial, Usage, Workload
from whentoask.studies.own.settings import OwnSettings, Source

REPLY_TOKENS, LONGEST_TRIED = 8, 20


def workload(job: Job, settings: OwnSettings) -> Workload:
    splits = _splits(settings.datasets[str(job.labels["source"])])
    tested = job.step.endswith(":predict")
    items = splits["test"] + splits["dev"] if tested else splits["train"]
    tokens = 20 + fmean(map(_characters, items[:1000])) / CHARACTERS_PER_TOKEN
    if job.stage == "predict":
        replies = len(items) * (12 if "sample_rep" in (job.values.get("baselines") or ()) else 2)
        read, written = len(items) * tokens, replies * REPLY_TOKENS
        usage = Usage(replies, read, written, at_once=settings.items_per_batch)
        return {"model": usage._replace(sent=replies * tokens)}
    training, later = job.values["settings"], job.labels["method"] in ("dpo", "grpo")
    count = training["epochs"] * len(items[: settings.later_items if later else None])
    written = count * training.get("rollouts", 0) * REPLY_TOKENS
    learnt = count * tokens + written
    return {"model": Usage(0, learnt * later, written, learnt, at_once=16)}


def trial(settings: OwnSettings) -> Trial:
    splits = [split for source in settings.datasets.values() for split in _splits(source).values()]
    longest = heapq.nlargest(LONGEST_TRIED, (one for split in splits for one in split), _characters)
    chats = [one.history + one.exchange[:-1] for one in posed(longest)]
    return Trial(chats, room=2 * settings.max_new_tokens + 30)  # with a needless question


def _characters(item: Item) -> int:
    return len(item.context) + len(item.self_contained)


def _splits(source: Source) -> dict[str, list[Item]]:
    return _read(source.path.expanduser().absolute(), tuple(source.columns.items()))


@cache
def _read(path: Path, columns: tuple[tuple[str, str], ...]) -> dict[str, list[Item]]:
    return read_dataset(path, dict(columns)).splits
