"""Whether what earlier runs wrote is still whole."""

from collections.abc import Iterator
from pathlib import Path

from whentoask.core import seals
from whentoask.core.errors import UserError
from whentoask.core.stored import Manifest, NewerFormatError, read_stored
from whentoask.planning.jobs import MANIFEST


def damage_to_run(folder: Path) -> str | None:
    """Say what is wrong with a job's folder. One that is absent or empty has just not been made."""
    if not (folder / MANIFEST).exists():
        return f"{MANIFEST} is missing" if any(folder.glob("*")) else None
    try:
        outputs = read_stored(folder / MANIFEST, Manifest).outputs
    except NewerFormatError:
        raise
    except UserError:
        return f"{MANIFEST} cannot be read"
    return seals.damage(folder, outputs, memo_of(folder))


def memo_of(folder: Path) -> Path:
    """Return the file which notes that a job's outputs have been hashed."""
    return folder.parents[3] / "logs" / "verified" / folder.name


def seal_report(results: Path, target: Path) -> None:
    """Record all that the step of the report which makes this target has written."""
    written = [path for pattern in _outputs(target) for path in results.glob(pattern)]
    seals.write_seal(_seal_of(results, target), results, written)


def damage_to_report(results: Path, targets: list[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each existing target whose step has a damaged output, with the damage."""
    for target in filter(Path.exists, targets):
        seal = _seal_of(results, target)
        if seal.exists() and (damage := seals.broken_seal(seal, results)):
            yield target, damage


def _outputs(target: Path) -> list[str]:
    if target.suffix == ".ipynb":
        return [f"notebooks/{target.stem}.*", f"figures/{target.stem}", f"tables/{target.stem}"]
    if target.suffix == ".pdf":
        return ["paper.pdf", "supplement.pdf", "report.html"]
    summaries = ["metrics.csv", "claims.csv", "curves.csv", "numbers.tex", "headline.json"]
    return [*summaries, "tables/scoreboard.*"]


def _seal_of(results: Path, target: Path) -> Path:
    return results / "logs" / "seals" / f"{target.name}.json"
