"""Take up runs with a manifest of format 1, whose keys held hashes of source text.

Such a manifest names its function and its arguments. Those are translated into version 1 of the
step that does the same work, which gives the key that the run would have today. So once a step's
version is raised, its old runs match nothing, as they should not, and it has no row here.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from whentoask.core.checksums import record, remember
from whentoask.core.errors import UserError
from whentoask.core.files import atomic, write_text
from whentoask.core.stored import Manifest, read_stored
from whentoask.pipeline.integrity import memo_of
from whentoask.planning.arguments import key_of
from whentoask.planning.jobs import MANIFEST, Job

OUTPUT = re.compile(r"([0-9a-f]{12})/(.*)")  # of another job, as a key sees it
# The steps whose arguments are as they were. Scoring is cheap, and is done again.
RENAMED = {
    "training.sft:train": "train.sft",
    "training.dpo:train": "train.dpo",
    "pacific.demo:write": "prepare.pacific_demo",
    "pacific.data:fold": "prepare.pacific",
    "bace.demo:write": "prepare.simmc_demo",
    "bace.folds:fold": "prepare.simmc",
    "bace.folds:balance": "prepare.balance",
    "bace.imitation:demonstrations": "prepare.gold_moves",
    "bace.imitation:preferences": "prepare.gold_pairs",
    "bace.references:count_depths": "prepare.depths",
    "apa.demo:write": "prepare.open_qa_demo",
    "apa.samples:sample": "prepare.open_qa",
    "colorgrid.demo:write": "prepare.colorgrid_demo",
    "colorgrid.games:fold": "prepare.colorgrid",
    "colorgrid.games:subset": "prepare.colorgrid_subset",
    "colorgrid.replies:by_rule": "prepare.rule_replies",
    "colorgrid.worksheet:by_person": "prepare.person_replies",
    "colorgrid.replies:by_model": "predict.replies",
    "colorgrid.literal:train": "train.literal_listener",
    "colorgrid.literal:predict": "predict.literal_listen",
    "colorgrid.literal:follow_up": "predict.literal_follow_up",
    "infogain.demo:write": "prepare.taubench_demo",
    "infogain.contexts:fold": "prepare.contexts",
    "infogain.lessons:write": "prepare.lessons",
    "infogain.probing:probe": "prepare.probes",
    "infogain.worlds:survey": "prepare.survey",
    "own.data:split": "prepare.user_file",
}
# The options of PACIFIC's environment, which a key leaves out while they have these values.
PACIFIC_DEFAULTS = {"action_weight": 1, "ask_weight": 1, "clear_per_ambiguous": None}


def old_runs(results: Path) -> dict[str, Path]:
    """Return the folders of format 1 by their keys of today. Of two alike, the newer counts."""
    folders, manifests = {}, {}
    for path in sorted(results.glob(f"runs/*/*/[!.]*/{MANIFEST}"), key=os.path.getmtime):
        with suppress(UserError):
            if (manifest := read_stored(path, Manifest)).format == 1:
                folders[manifest.key], manifests[manifest.key] = path.parent, manifest
    keys = {old: _current_key(old, manifests) for old in manifests}
    return {new: folders[old] for old, new in keys.items() if new}


def adopt(job: Job, old: Path) -> None:
    """Give the job the old run's files. The old folder stays as it is until it is pruned."""
    with atomic(job.folder, workshop_name=job.name) as draft:
        shutil.copytree(old, draft, copy_function=_link, ignore=shutil.ignore_patterns(MANIFEST))
        manifest = read_stored(old / MANIFEST, Manifest)
        outputs = record(draft, [draft])
        changes = {"format": 2, "key": job.key, "step": str(job.step), "arguments": job.identity}
        changes |= {"code": None, "adopted_from": manifest.key, "outputs": outputs}
        adopted = manifest.model_copy(update=changes)
        write_text(draft / MANIFEST, adopted.model_dump_json(indent=1) + "\n")
    remember(job.folder, outputs, memo_of(job.folder))


def _current_key(old_key: str, manifests: dict[str, Manifest]) -> str | None:
    """Return the key of the job whose work this run has done, if a step still does that work."""

    def updated(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: updated(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return list(map(updated, value))
        output = OUTPUT.fullmatch(value) if isinstance(value, str) else None
        if output and output[1] in manifests:
            return f"{_current_key(output[1], manifests)}/{output[2]}"
        return value

    function = manifests[old_key].step.removeprefix("whentoask.").removeprefix("studies.")
    if function in RENAMED:
        return key_of([f"{RENAMED[function]}@1", updated(manifests[old_key].arguments)])
    if not function.startswith(("pacific.augment:", "pacific.examples:")):
        return None
    old = updated(manifests[old_key].arguments)
    if function == "pacific.augment:augment":
        return key_of([f"{'predict' if old['generator'] else 'prepare'}.added_turns@1", old])
    changed = (name for name, usual in PACIFIC_DEFAULTS.items() if old.get(name, usual) != usual)
    environment = {"is": "pacific@1"} | {name: old[name] for name in changed}
    arguments = {"environment": environment, "records": old["dialogues"]}
    return key_of([f"prepare.{function.partition(':')[2]}@1", arguments])


def _link(source: str, destination: str) -> None:
    """Weights can fill a disk, so they are copied only where it has no hard links."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
