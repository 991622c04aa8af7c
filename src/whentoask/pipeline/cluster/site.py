"""A site file: all that differs from one cluster to the next. None of it is in any key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from whentoask.core.errors import invalid
from whentoask.core.settings import Settings, read_yaml

# Slurm's names reach a shell through Snakemake's plugin, so they are held to harmless characters.
Name = Annotated[str, Field(pattern=r"^\w[\w.,+@/-]*$")]


class Site(Settings):
    account: Name | None = None
    qos: Name | None = None
    gpu_partition: Name | None = None
    cpu_partition: Name | None = None
    gpu_syntax: Literal["gpus", "gres"] = "gpus"
    gpu_model: Annotated[str, Field(pattern=r"^[\w.]+$")] | None = None
    gpu_memory_gb: PositiveFloat = 80
    gpus_per_node: PositiveInt = 4
    cpus_per_process: PositiveInt = 4
    training_processes: PositiveInt = 1
    longest_job_hours: PositiveFloat = 24
    controller_hours: PositiveFloat | None = None
    jobs_at_once: PositiveInt = 50
    modules: tuple[Name, ...] = ()
    scratch: Path | None = None

    @model_validator(mode="after")
    def _fits_one_node(self) -> Self:
        if self.training_processes > self.gpus_per_node:
            raise ValueError("`training_processes` is over `gpus_per_node`, and a job has one node")
        return self

    @classmethod
    def with_gpus(cls, sizes: Sequence[float]) -> Self:
        """One machine whose GPUs have so many gigabytes each."""
        return cls(gpu_memory_gb=min(sizes), gpus_per_node=len(sizes)) if sizes else cls()


def read_site(path: Path) -> Site:
    try:
        return Site.model_validate(read_yaml(path, as_typed=True))
    except ValidationError as error:
        raise invalid(path, error) from None
