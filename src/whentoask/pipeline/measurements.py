"""What a rehearsal measured of each kind of job, which corrects the estimates of the real run."""

from pathlib import Path

from pydantic import BaseModel, Field

from whentoask.core.stored import Versioned, read_stored

FILE = "rehearsal.json"  # in results/<scale>/
ESTIMATES = 2  # the version of the estimates, to which a `slowdown` is relative


class Measured(BaseModel):
    device: str  # cpu or cuda
    startup_seconds: float
    slowdown: float  # the time that its work took, over the time that was estimated
    memory_gb: float
    gpu_memory_gb: float | None
    estimates: int = 1


class Measurements(Versioned):
    kinds: dict[str, dict[str, Measured]] = Field(default_factory=dict)  # by study and `Job.kind`


def read_measurements(results: Path) -> Measurements:
    return (
        read_stored(results / FILE, Measurements) if (results / FILE).exists() else Measurements()
    )
