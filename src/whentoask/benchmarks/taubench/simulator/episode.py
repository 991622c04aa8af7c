"""One attempt at one task and its reward, and the replay of a recorded one."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from whentoask.benchmarks.taubench.simulator import tools
from whentoask.benchmarks.taubench.simulator.domains import (
    Action,
    Domain,
    DomainTask,
    checked,
    read_folder,
)
from whentoask.benchmarks.taubench.simulator.tools import Database
from whentoask.core.errors import UserError

MAX_STEPS = 30
STOP = "###STOP###"
TRANSFER, RESPOND = "transfer_to_human_agents", "respond"

End = Literal["stop", "transfer", "limit", "crash", "overlong", "filtered"]

_read_folder_once = lru_cache(maxsize=4)(read_folder)


class TaskEpisode:
    """Pass each of the agent's steps to `call` or `respond`, until `end` is set."""

    def __init__(self, domain: Domain, task: DomainTask, max_steps: int = MAX_STEPS) -> None:
        self.domain = domain
        self.task = task
        self.max_steps = max_steps
        self.db = Database(domain.tables)
        self.steps = 0
        self.messages: list[str] = []  # from the agent to the user
        self.end: End | None = None

    def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Run a tool, and return what the agent reads. Even a failed transfer ends the episode."""
        self._require_running()
        try:
            output = tools.call(self.domain.tools, self.db, name, arguments)
        except tools.CrashError as error:
            self._count_step("crash")
            return f"Error: {error}"
        self._count_step("transfer" if name == TRANSFER else None)
        return output

    def respond(self, message: str, reply: str) -> None:
        """Record a message to the user, whose reply may end the episode."""
        self._require_running()
        self.messages.append(message)
        self._count_step("stop" if STOP in reply else None)

    def crash(self) -> None:
        """Give up on a step that cannot be taken, such as a call whose arguments are not JSON."""
        self._require_running()
        self._count_step("crash")

    def reward(self) -> float:
        """1 if it ended in good order, in the right state, with the user told every output."""
        if self.end not in ("stop", "transfer"):
            return 0.0
        return float(self.has_right_state() and all(map(self._has_told, self.task.outputs)))

    def has_right_state(self) -> bool:
        return self.db.hash() == gold_hash(self.domain, self.task)

    def _has_told(self, output: str) -> bool:
        """A quirk: any substring will do, so that 14 passes for 4."""
        return any(output.lower() in text.lower().replace(",", "") for text in self.messages)

    def _require_running(self) -> None:
        if self.end:
            raise RuntimeError(f"the episode has already ended ({self.end})")

    def _count_step(self, end: End | None) -> None:
        self.steps += 1
        self.end = end or ("limit" if self.steps >= self.max_steps else None)


def gold_hash(domain: Domain, task: DomainTask) -> str:
    """The hash of the state that the task's own actions reach. Those that fail change nothing."""
    db = Database(domain.tables)
    for action in task.actions:
        with suppress(tools.CrashError):
            tools.call(domain.tools, db, action.name, action.kwargs)
    return db.hash()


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
    loaded, tasks = _read_folder_once(Path(data_dir).resolve(), domain)
    if task_index not in range(len(tasks)):
        raise UserError(f"There is no {domain} task {task_index!r}. Valid: 0 to {len(tasks) - 1}")
    episode = TaskEpisode(loaded, tasks[task_index])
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
        gold_db_hash=gold_hash(episode.domain, episode.task),
        end=episode.end,
        observations=observations,
        changed={table: sorted(records) for table, records in episode.db.changes().items()},
    )
