"""What a compute step is given, besides its own arguments, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path

Statistics = dict[str, float | str | bool]  # goes into the manifest, so never benchmark text


@dataclass(frozen=True)
class Workspace:
    out: Path  # becomes the job's keyed folder once the step returns
    scratch: Path  # survives a kill, so that the same job can resume; deleted on success
