"""Which jobs take turns at one start of their servers, since that start outlasts most of them."""

from collections.abc import Callable, Iterable, Sequence

from whentoask.planning.jobs import Job, behind

# Of work in a batch. A start is then a small part of it, and batches still run side by side.
SECONDS = 3600

Batch = tuple[Job, ...]


def can_share(job: Job) -> bool:
    """A sampler holds its job's adapter, and a training job is too long to gain anything."""
    has_sampler = any(model.sampler for model in job.models.values())
    return job.stage == "predict" and bool(job.servers) and not has_sampler


def in_batches(jobs: Sequence[Job], seconds_of: Callable[[Job], float]) -> list[Batch]:
    """Group the jobs that can share. They come in a plan's order, each after what it needs.

    `seconds_of` gives a job's time without the start of its servers.
    """
    awaited, alike = awaited_by_training(jobs), dict[tuple, list[Job]]()
    for job in filter(can_share, jobs):
        kind = job.study, frozenset(job.servers.items()), bool(job.local_models), job in awaited
        alike.setdefault(kind, []).append(job)
    return [batch for group in alike.values() for batch in _cut(group, seconds_of)]


def awaited_by_training(jobs: Sequence[Job]) -> set[Job]:
    """Return the training jobs, and the jobs that they need at any remove."""
    return set(behind([job for job in jobs if job.stage == "train"], jobs))


def _cut(jobs: Sequence[Job], seconds_of: Callable[[Job], float]) -> Iterable[Batch]:
    batch: Batch = ()
    for job in jobs:
        if batch and sum(map(seconds_of, (*batch, job))) > SECONDS:
            yield batch
            batch = ()
        batch += (job,)
    yield batch
