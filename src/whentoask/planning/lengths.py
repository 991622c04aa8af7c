"""The longest prompt and reply of each of a job's models, which decide its memory."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from whentoask.core.layout import CONFIG
from whentoask.core.yaml_files import read_yaml
from whentoask.planning.jobs import Job
from whentoask.planning.workload import Trial

CHARACTERS_PER_TOKEN = 3  # at the least, in a user's own data
SHORTEST_CAP = 256  # of a reply: steps that take no cap as an argument have none above this


def longest_prompt(job: Job, role: str, trial: Trial) -> int:
    """Return its tokens. For a user's own data, the study's `trial` has the longest prompts."""
    names = [f"{job.step.name} {role}", job.step.name, job.labels.get("dataset"), job.study]
    if listed := next((name for name in names if name in _lengths()), None):
        return _lengths()[listed]
    characters = max(sum(len(message["content"]) for message in chat) for chat in trial.chats)
    return characters // CHARACTERS_PER_TOKEN + trial.room


def longest_reply(job: Job) -> int:
    return max([SHORTEST_CAP, *_caps(job.values)])


def _caps(values: dict[str, Any]) -> Iterator[int]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _caps(value)
        elif name in ("max_new_tokens", "clarifier_tokens", "reply_tokens") and value:
            yield value


@cache
def _lengths() -> dict[Any, int]:
    return read_yaml(CONFIG / "longest.yaml")
