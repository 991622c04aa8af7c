"""A task for each benchmark in Inspect, which finds them as `whentoask/NAME`.

Inspect calls the model, and our environments and scorers do the rest. It imports this module at
every start, so the package's own imports wait until a task is made.
"""

from collections.abc import Callable
from typing import Any

from inspect_ai import Task, task

BENCHMARKS = (
    *("pacific", "ambigqa", "situatedqa_geo", "situatedqa_temp"),
    *("abgcoqa", "ambigqa_readings", "iglu", "in3"),
    *("simmc", "colorgrid", "contexts", "taubench"),
)


def _task_of(benchmark: str) -> Callable[..., Task]:
    def make(
        split: str = "test",
        data: str | None = None,
        scale: str | None = None,
        config: str | None = None,
    ) -> Task:
        return _made(benchmark, split, data, scale, config)

    return task(name=benchmark)(make)


@task
def own(
    benchmark: str,
    split: str = "test",
    data: str | None = None,
    scale: str | None = None,
    config: str | None = None,
) -> Task:
    """A data file of the user's, or any benchmark that the config names."""
    return _made(benchmark, split, data, scale, config)


def _made(*arguments: Any) -> Task:
    from whentoask.standalone.in_inspect import task_for

    return task_for(*(None if given is None else str(given) for given in arguments))


TASKS = {benchmark: _task_of(benchmark) for benchmark in BENCHMARKS}
