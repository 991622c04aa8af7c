"""Score a recorded episode, with no model in the loop."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.environments.taubench.data import Action, checked
from whentoask.environments.taubench.domains import read_folder
from whentoask.environments.taubench.episode import End, Episode, gold_hash

RESPOND = "respond"

_read_folder_once = lru_cache(maxsize=4)(read_folder)


@dataclass(frozen=True)
class _Step(Action):
    user_reply: str = ""

    def __post_init__(self) -> None:
        if self.name == RESPOND and not isinstance(self.kwargs.get("content"), str):
            raise ValueError(f"a '{RESPOND}' step needs its message as kwargs.content")


@dataclass(frozen=True)
class Replay:
    reward: float
    db_hash: str
    gold_db_hash: str
    end: End | None  # None if the steps ran out first
    observations: list[str]  # for each step that ran: the tool's output, or the user's reply
    changed: dict[str, list[str]]  # for each table that changed: the ids of the records


def replay(
    data_dir: Path | str, domain: str, task_index: int, steps: Iterable[Mapping[str, Any]]
) -> Replay:
    """Take these steps in a test task, from a fresh database, until the episode ends.

    A step is a tool's `name` and `kwargs`. A message to the user has the name `respond`, its text
    in `kwargs["content"]`, and the `user_reply`. The files in `data_dir` are read only once.
    """
    world, tasks = _read_folder_once(Path(data_dir).resolve(), domain)
    if task_index not in range(len(tasks)):
        raise UserError(f"There is no {domain} task {task_index!r}. Valid: 0 to {len(tasks) - 1}")
    episode = Episode(world, tasks[task_index])
    observations = []
    for step in checked(list(steps), list[_Step], "The recording", "steps"):
        if step.name == RESPOND:
            episode.respond(str(step.kwargs["content"]), step.user_reply)
            observations.append(step.user_reply)
        else:
            observations.append(episode.call(step.name, step.kwargs))
        if episode.end:
            break
    return Replay(
        reward=episode.reward(),
        db_hash=episode.db.hash(),
        gold_db_hash=gold_hash(world, episode.task),
        end=episode.end,
        observations=observations,
        changed={table: sorted(records) for table, records in episode.db.changes().items()},
    )
