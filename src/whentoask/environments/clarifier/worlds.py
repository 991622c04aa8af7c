"""A domain's files, and which of its tasks a run plays."""

from pathlib import Path

from pydantic import BaseModel

from whentoask.core.files import write_records
from whentoask.core.shuffle import shuffled
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.clarifier.records import TaskFacts
from whentoask.environments.taubench.data import Task, read_tasks
from whentoask.environments.taubench.domains import read_domain
from whentoask.environments.taubench.episode import STOP, Episode, gold_hash


class World(BaseModel):
    domain: str
    tables: dict[str, Path]
    policy: Path
    tools: Path
    tasks: Path
    take: int | None

    def chosen_tasks(self) -> dict[int, Task]:
        tasks = read_tasks(self.tasks)
        return {at: tasks[at] for at in sorted(shuffled(range(len(tasks)))[: self.take])}


def survey(workspace: Workspace, worlds: list[World]) -> Statistics:
    """What doing nothing earns on every task, and whether the task changes the database."""
    found = []
    statistics: Statistics = {}
    for world in worlds:
        domain, tasks = read_domain(world.domain, world.tables), read_tasks(world.tasks)
        for at, task in enumerate(tasks):
            episode = Episode(domain, task)
            episode.respond("", STOP)
            changes = gold_hash(domain, task) != episode.db.hash()
            found.append(
                TaskFacts(
                    domain=world.domain,
                    task=at,
                    needs_change=changes,
                    reward_for_nothing=episode.reward(),
                )
            )
        own = found[-len(tasks) :]
        statistics[f"{world.domain}_tasks"] = len(own)
        statistics[f"{world.domain}_need_change"] = sum(task.needs_change for task in own)
        statistics[f"{world.domain}_solved_by_nothing"] = sum(
            task.reward_for_nothing for task in own
        )
    write_records(workspace.out / "tasks.jsonl", found)
    return statistics
