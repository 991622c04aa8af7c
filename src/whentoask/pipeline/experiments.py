"""Where each experiment of a scale keeps its outcomes and its report. They share their runs.

The report's steps build it in a folder of their own, and the last one delivers it by the rule of
`core.destination`.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from whentoask.core.checksums import Files, verify_stored, write_checksums, write_checksums_of
from whentoask.core.destination import Destination, read_receipt
from whentoask.core.errors import UserError
from whentoask.core.files import atomic, write_text
from whentoask.core.layout import PROJECT
from whentoask.core.stored import Checksums, Index, read_stored
from whentoask.core.terminal import say
from whentoask.pipeline.integrity import set_aside, strangers_in_outcomes
from whentoask.report.folder import ACROSS, DOCUMENTS, MADE_FROM, SUMMARIES, report_in
from whentoask.report.outdated import read_origin, write_origin

NAMED, TO_RUNS = "named", "../.."
UNNAMED = "default"  # what commands call the experiment that has no name
KEPT = "kept-"  # begins the name of an experiment that nobody named

BUILD = ".build"
CHECKSUMS = "seals"  # the folder, within that, with those of each step's files
FORCE = "WHENTOASK_FORCE"  # the variable by which `--force` reaches the last step


def folder_of(results: Path, name: str | None) -> Path:
    if name and not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,59}", name, re.ASCII):
        raise UserError(
            f"--name {name!r} will name a folder. Use letters, digits, `-`, `_` and `.`"
        )
    return results / NAMED / name if name else results


def indexes(results: Path) -> Iterator[Index]:
    """Yield the index of each study of every experiment."""
    for pattern in ("outcomes/*/index.json", f"{NAMED}/*/outcomes/*/index.json"):
        yield from (read_stored(path, Index) for path in results.glob(pattern))


def origin_of(overrides: Sequence[Path]) -> str:
    """Return a name for these config files that shows neither their content nor their paths."""
    if not overrides:
        return ""
    paths = [path.resolve() for path in overrides]
    places = [path.relative_to(PROJECT) if path.is_relative_to(PROJECT) else path for path in paths]
    stems = "_".join(path.stem for path in paths)
    stem = re.sub(r"[^\w.-]", "_", stems, flags=re.ASCII)[:40]
    digest = hashlib.sha256(b"\0".join(map(bytes, places))).hexdigest()
    return f"{stem}-{digest[:4]}"


def keep_if_another(results: Path, outcomes: Path, origin: str) -> None:
    """Before outcomes are replaced by those of another config file, give them a name."""
    with suppress(UserError):  # there are none, or they are damaged
        index = read_stored(outcomes / "index.json", Index)
        if index.origin != origin and not index.rehearsal:
            name = KEPT + (index.origin or UNNAMED)
            kept = folder_of(results, name) / "outcomes" / outcomes.name
            set_aside(strangers_in_outcomes(kept), kept, results)
            with atomic(kept) as draft:
                shutil.copytree(outcomes, draft, ignore=shutil.ignore_patterns("*.key"))
                moved = index.model_copy(update={"root": TO_RUNS})
                write_text(draft / "index.json", moved.model_dump_json(indent=1) + "\n")
            if recorded := read_origin(results, outcomes.name):
                write_origin(folder_of(results, name), outcomes.name, recorded)
            say(f"The earlier outcomes of {outcomes.name} are kept, under the name {name}.")


def allow_replacing(force: bool) -> None:
    if force:
        os.environ[FORCE] = "1"


def destination_of(results: Path) -> Destination:
    return report_in(results, results, force=FORCE in os.environ)


def targets_of(results: Path, studies: list[str]) -> list[Path]:
    """Return a file for each step of the report. A study that finished earlier stays in it."""
    build, earlier = results / BUILD, results.glob("outcomes/*/index.json")
    names = dict.fromkeys([*studies, *sorted(index.parent.name for index in earlier), ACROSS])
    notebooks = [build / "notebooks" / f"{name}.ipynb" for name in names]
    return [build / "metrics.csv", *notebooks, build / "paper.pdf"]


def finish_step(results: Path, target: Path) -> None:
    """Record the checksums of a step's files and, after the last, deliver the report."""
    build = results / BUILD
    written = [path for pattern in _outputs(target) for path in build.glob(pattern)]
    write_checksums_of(_checksums_file(build, target), build, written)
    if target.suffix == ".pdf":
        files: Files = {}
        for step in targets_of(results, []):
            files |= read_stored(_checksums_file(build, step), Checksums).files
        destination_of(results).deliver(build, files)


def verify_step(results: Path, target: Path) -> str | None:
    """Say what is wrong with the files of the report's step that made this target."""
    return verify_stored(_checksums_file(results / BUILD, target), results / BUILD)


def migrate_report_checksums(results: Path) -> None:
    """Turn the checksums that an earlier release kept in logs/seals into the report's receipt."""
    earlier, receipt = results / "logs" / "seals", destination_of(results).receipt
    if earlier.is_dir():
        if not receipt.exists():
            records = map(read_receipt, earlier.glob("*.json"))
            write_checksums(
                receipt, {name: one for files in records for name, one in files.items()}
            )
        shutil.rmtree(earlier)


def _outputs(target: Path) -> list[str]:
    if target.suffix == ".ipynb":
        return [f"notebooks/{target.stem}.*", f"figures/{target.stem}", f"tables/{target.stem}"]
    if target.suffix == ".pdf":
        return DOCUMENTS
    return [*SUMMARIES, MADE_FROM, "tables/scoreboard.*"]


def _checksums_file(build: Path, target: Path) -> Path:
    return build / CHECKSUMS / f"{target.name}.json"
