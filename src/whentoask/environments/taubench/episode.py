"""One attempt at one task, and its reward."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from whentoask.environments.taubench import tools
from whentoask.environments.taubench.data import Task
from whentoask.environments.taubench.database import Database
from whentoask.environments.taubench.domains import Domain

MAX_STEPS = 30
STOP = "###STOP###"
TRANSFER = "transfer_to_human_agents"

End = Literal["stop", "transfer", "limit", "crash", "overlong", "filtered"]


class Episode:
    """Pass each of the agent's steps to `call` or `respond`, until `end` is set."""

    def __init__(self, domain: Domain, task: Task, max_steps: int = MAX_STEPS) -> None:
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
        right_state = self.db.hash() == gold_hash(self.domain, self.task)
        return float(right_state and all(map(self._has_said, self.task.outputs)))

    def _has_said(self, output: str) -> bool:
        """A quirk: any substring will do, so that 14 passes for 4."""
        return any(output.lower() in text.lower().replace(",", "") for text in self.messages)

    def _require_running(self) -> None:
        if self.end:
            raise RuntimeError(f"the episode has already ended ({self.end})")

    def _count_step(self, end: End | None) -> None:
        self.steps += 1
        self.end = end or ("limit" if self.steps >= self.max_steps else None)


def gold_hash(domain: Domain, task: Task) -> str:
    """The hash of the state that the task's own actions reach. Those that fail change nothing."""
    db = Database(domain.tables)
    for action in task.actions:
        with suppress(tools.CrashError):
            tools.call(domain.tools, db, action.name, action.kwargs)
    return db.hash()
