"""Join results folders: their pieces as they are, and each study's outcomes arm by arm.

It needs neither the data nor the config. Everything is checked before anything is written.
"""

import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, combinations, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from whentoask.core.errors import UserError, listing
from whentoask.core.files import atomic, write_text
from whentoask.core.outcomes import read_outcomes, write_table
from whentoask.core.pieces import PIECES, pieces_in, read_head, read_outputs
from whentoask.core.stored import Index, Run
from whentoask.core.terminal import say
from whentoask.pipeline.integrity import set_aside, strangers_in_outcomes
from whentoask.pipeline.launch import lock_on
from whentoask.planning import audit
from whentoask.planning.jobs import COSTLY
from whentoask.report.folder import ITEMS, report_in
from whentoask.report.outdated import advice, read_origin, write_origin
from whentoask.report.statistics import pairing
from whentoask.report.statistics.outcome_table import ARM
from whentoask.report.statistics.study_results import StudyResults, key_in, read_studies
from whentoask.report.wording import TRIVIAL, counted, listed

# These say which arms a run has, and change none of them.
LISTED, FREE = ("models", "methods", "methods_on_dev"), ("most_seeds", "claims")
ROUNDING = 1e-3  # by which two processors may differ in a log-probability


class Source(NamedTuple):
    root: Path  # which has pieces/. Named experiments share it.
    studies: dict[str, StudyResults]
    pieces: dict[Path, Path]  # by their paths below pieces/

    @classmethod
    def read(cls, folder: Path) -> "Source":
        studies = read_studies(folder) if any(folder.glob("outcomes/*/index.json")) else []
        root = studies[0].root if studies else folder
        pieces = {path.relative_to(root / PIECES): path for path in pieces_in(root)}
        return cls(root, {results.study: results for results in studies}, pieces)


def merge(folders: Sequence[Path], to: Path, keep_first: bool, force: bool) -> bool:
    """Write the joined results into `to`, and return whether they have any outcomes."""
    with ExitStack() as stack:
        if is_there := to.exists():  # then no run may change it between the checks and the writing
            stack.enter_context(lock_on(to))
        root, pieces, studies = _gather(folders, to)
        if conflicts := [text for parts in studies.values() for text in _conflicts(parts, to)]:
            raise listing("These results cannot be joined, so nothing was written:", conflicts)
        _check_pieces(pieces.values(), keep_first)
        report_in(to, to, force).check()

        if not is_there:
            stack.enter_context(lock_on(to))
        for name, (first, *_) in pieces.items():
            if not (root / PIECES / name).exists():
                with atomic(root / PIECES / name) as draft:
                    shutil.copyfile(first, draft)
        for parts in studies.values():
            if _adds_to(to, parts):
                _write_study(parts, to, os.path.relpath(root, to))
    say(f"{root} has {counted(len(pieces), 'piece')}.")
    return bool(studies)


def _gather(
    folders: Sequence[Path], to: Path
) -> tuple[Path, dict[Path, list[Path]], dict[str, list[StudyResults]]]:
    """Return where `to` keeps its pieces, and every copy of each piece and of each study."""
    sources = {to.resolve(): Source.read(to)}
    for folder in folders:
        source = sources.setdefault(folder.resolve(), Source.read(folder))
        if not (source.pieces or source.studies):
            raise UserError(f"{folder} has neither pieces nor outcomes. Name a results/<scale>/.")
    pieces, studies = dict[Path, list[Path]](), dict[str, list[StudyResults]]()
    for source in sources.values():
        for name, path in source.pieces.items():
            pieces.setdefault(name, []).append(path)
        for study, results in source.studies.items():
            studies.setdefault(study, []).append(results)
    return sources[to.resolve()].root, pieces, studies


def _adds_to(to: Path, parts: Sequence[StudyResults]) -> bool:
    """Whether these results of one study have any job that those in `to` lack."""
    ours, *others = ({run.folder for run in part.index.runs} for part in parts)
    return parts[0].source != to or any(theirs - ours for theirs in others)


def _check_pieces(pieces: Iterable[list[Path]], keep_first: bool) -> None:
    conflicts = []
    for first, *others in pieces:
        ours = _content(first)
        conflicts += [
            f"{first} and {other}" for other in others if not _agree(ours, _content(other))
        ]
    if conflicts and not keep_first:
        heading = (
            "These pieces have one key and different weights or outputs, as two makes of "
            "processor may give:"
        )
        way_out = "Nothing was written. To take the first of each, pass --keep-first."
        raise UserError(f"{listing(heading, conflicts)}\n{way_out}")


def _content(piece: Path) -> list[Any]:
    return [read_head(piece).weights, *map(list, read_outputs(piece))]


def _agree(ours: Any, theirs: Any) -> bool:
    """Whether they are the same but for rounding, and for how long they took."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        names = {*ours, *theirs} - {"seconds"}
        return all(_agree(ours.get(name), theirs.get(name)) for name in names)
    if isinstance(ours, list) and isinstance(theirs, list):
        return all(_agree(*pair) for pair in zip_longest(ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=ROUNDING, abs_tol=ROUNDING)
    return ours == theirs


def _conflicts(parts: Sequence[StudyResults], to: Path) -> Iterator[str]:
    """Yield each reason why these results of one study are not of one experiment."""
    if len(parts) == 1 and parts[0].source == to:
        return
    for part in parts:
        if part.outdated or part.index.rehearsal:
            yield f"{part.source}: {advice(part.study) if part.outdated else 'it is a rehearsal.'}"
    for ours, theirs in combinations(parts, 2):
        both = f"{ours.study} in {ours.source} and {theirs.source}"
        first, second = ours.index, theirs.index
        names = {*first.settings, *second.settings} - {*LISTED, *FREE}
        arms, other_arms = _keys_by_arm(ours), _keys_by_arm(theirs)
        items = [pairing.items_in(part.outcomes, part.fingerprints) for part in (ours, theirs)]
        if first.scale != second.scale:
            yield f"{both}: the scales are {first.scale} and {second.scale}. Delete one."
        elif changed := sorted(n for n in names if first.settings.get(n) != second.settings.get(n)):
            yield f"{both}: the settings differ in {listed(changed)}."
        elif _scorers(ours) != _scorers(theirs):
            yield f"{both}: the scorers differ. Run the older again, which needs no model."
        elif len(changed_items := pairing.changed(*items)):
            yield f"{both}: {pairing.in_words(changed_items)}."
        else:
            for arm in (arm for arm in arms if other_arms.get(arm, arms[arm]) != arms[arm]):
                yield f"{both}: another model, precision or release made {arm}."


def _keys_by_arm(results: StudyResults) -> dict[str, set[str]]:
    keys: dict[str, set[str]] = {}
    for run in results.index.runs:
        if run.stage in COSTLY and "model" in run.labels:
            name = Path(run.folder).name.rpartition("-")[0]
            keys.setdefault(f"{name} {json.dumps(run.labels)}", set()).add(key_in(run))
    return keys


def _scorers(results: StudyResults) -> set[str]:
    scorings = (run for run in results.index.runs if run.stage == "score")
    return {results.manifest(run).step for run in scorings}


def _write_study(parts: Sequence[StudyResults], results: Path, root: str) -> None:
    folder = results / "outcomes" / parts[0].study
    runs: dict[str, tuple[Run, StudyResults]] = {}
    for part in parts:
        for run in part.index.runs:
            runs.setdefault(run.folder, (run, part))
    index = _joined_index([part.index for part in parts], [run for run, _ in runs.values()])
    index.root = "" if root == os.curdir else root
    with atomic(folder) as draft:
        (draft / "manifests").mkdir(parents=True)
        for run, part in runs.values():
            name = Path("manifests", Path(run.manifest).name)
            shutil.copyfile(part.folder / name, draft / name)
        tables = [read_outcomes(part.folder / "outcomes.parquet") for part in parts]
        write_table(draft / "outcomes.parquet", _joined_outcomes(tables))
        if audits := [part.audit for part in parts if part.audit is not None]:
            write_table(
                draft / audit.FILE, pd.concat(audits).drop_duplicates([*pairing.KEY, "shortcut"])
            )
        if len(known := pd.concat(part.fingerprints for part in parts)):
            write_table(draft / ITEMS, known.drop_duplicates(pairing.KEY))
        curves = pd.concat((part.curves() for part in parts), ignore_index=True)
        curves.drop_duplicates(curves.columns.drop("value")).to_parquet(draft / "curves.parquet")
        write_text(draft / "index.json", index.model_dump_json(indent=1) + "\n")
        set_aside(strangers_in_outcomes(folder), folder, results)
    if origin := next(filter(None, (read_origin(one.source, one.study) for one in parts)), None):
        write_origin(results, folder.name, origin)


def _joined_index(indexes: Sequence[Index], runs: list[Run]) -> Index:
    first, settings = indexes[0], dict(indexes[0].settings)
    for name in settings.keys() & {*LISTED}:
        settings[name] = list({one: 0 for index in indexes for one in index.settings[name]})
    settings["claims"] = _first_of(index.settings.get("claims", {}) for index in indexes)
    missing = {key for index in indexes for key in index.missing} - set(map(key_in, runs))
    changes = {
        "settings": settings,
        "runs": runs,
        "merged": first.merged or len(runs) > len(first.runs),
        "missing": sorted(missing),
        "as_shipped": all(index.as_shipped for index in indexes),
        "plugins": _first_of(index.plugins for index in indexes),
        "first_tests": _first_of(index.first_tests for index in indexes),
    }
    return first.model_copy(update=changes)


def _first_of(mappings: Iterable[dict[str, Any]]) -> dict[str, Any]:
    joined: dict[str, Any] = {}
    for mapping in mappings:
        joined |= {name: value for name, value in mapping.items() if name not in joined}
    return joined


def _joined_outcomes(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Take each seed of an arm from the first table that has it, and order them as a run would.

    A trivial policy has answers only beside a model that lends it words. Such rows replace others.
    """
    # The first seed has every arm, and so their order.
    arms = [list(table.groupby(ARM, sort=False).size().index) for table in tables]
    arms.sort(key=len, reverse=True)
    by_arm: dict[Any, dict[Any, pd.DataFrame]] = {arm: {} for arm in chain(*arms)}
    for table in tables:
        for (*names, seed), rows in table.groupby([*ARM, "seed"], sort=False):
            seeds = by_arm[tuple(names)]
            if seed not in seeds or _speaks(rows) > _speaks(seeds[seed]):
                seeds[seed] = rows
    blocks = []
    for arm, seeds in by_arm.items():
        any_speaks = any(map(_speaks, seeds.values()))
        blocks += [
            seeds[seed]
            for seed in sorted(seeds)
            if _speaks(seeds[seed]) >= (any_speaks and arm[2] in TRIVIAL)
        ]
    return pd.concat(blocks, ignore_index=True)


def _speaks(rows: pd.DataFrame) -> bool:
    return bool(rows["correct"].notna().any())
