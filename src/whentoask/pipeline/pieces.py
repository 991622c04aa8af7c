"""Keep a finished job as a piece, and give a job its folder back from that, without any model."""

import json
import logging
import pkgutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from whentoask.core.checksums import record, remember
from whentoask.core.errors import UserError
from whentoask.core.files import as_line, atomic, write_text
from whentoask.core.pieces import Head, read_head, read_outputs, write_piece
from whentoask.core.recording import Fields, Recorder
from whentoask.core.stored import Manifest, read_stored
from whentoask.pipeline.integrity import memo_of, verify_run
from whentoask.planning.jobs import MANIFEST, Job

# The trainers' names for what is worth keeping, and ours.
CURVES = {
    "loss": "loss",
    "grad_norm": "gradient_norm",
    "learning_rate": "learning_rate",
    "rewards/margins": "margin",
    "rewards/accuracies": "pairs_right",
    "reward": "reward",
    "frac_reward_zero_std": "groups_without_signal",
    "kl": "kl",
    "turns": "turns",
    "ask_rate": "ask_rate",
    "development_score": "development_score",
    "development_ask_rate": "development_ask_rate",
}

RETRAINED = (
    "%s was trained again, and has other weights than its piece had, as another make of processor "
    "may give. That piece, and those that rest on it, are still of the first weights."
)

log = logging.getLogger(__name__)


def head_of(job: Job) -> Head:
    """Return a finished job's manifest and curve, from its folder or else from its piece.

    Where the two have different weights, the predictions came from those of the piece.
    """
    if job.piece and not job.manifest.exists():
        return read_head(job.piece)
    head, stored = _head_in_folder(job), _head_in_piece(job) if job.stage == "train" else None
    return stored if stored and stored.weights != head.weights else head


def _head_in_folder(job: Job) -> Head:
    return Head(manifest=read_stored(job.manifest, Manifest), curve=list(_curve(job)))


def _head_in_piece(job: Job) -> Head | None:
    with suppress(UserError):  # there is none, or it is damaged
        return read_head(job.piece) if job.piece else None
    return None


def keep(job: Job) -> None:
    """Write the piece of a job whose folder is here, as are those of its inputs."""
    assert job.piece
    head, stored = _head_in_folder(job), _head_in_piece(job)
    if stored and stored.weights != head.weights:
        log.warning(RETRAINED, job)
    if stored and not job.step.recorder:  # it ran again only for the files that no piece has
        return
    try:
        write_piece(job.piece, head, _own_outputs(job) if job.step.recorder else ())
    except (ValueError, LookupError) as error:  # as in a folder of an earlier release
        job.piece.unlink(missing_ok=True)
        log.warning("%s is kept in its folder alone, and not as a piece: %.200s", job, error)


def keep_finished(jobs: Iterable[Job]) -> None:
    """Write the pieces that an earlier release did not, or that a kill or a user has cost."""
    for job in jobs:
        is_lacking = job.piece and not job.piece.exists() and job.manifest.exists()
        if is_lacking and all(map(Path.exists, job.reads)) and not verify_run(job.folder):
            keep(job)


def restore_inputs(job: Job, but_for_models: bool = False) -> None:
    for maker in job.makers:
        if maker.is_restorable and (not but_for_models or maker.manifest in job.reads):
            restore(maker)


def restore(job: Job) -> None:
    """Write a job's transcripts from its piece and the prepared data, as they were."""
    assert job.piece
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(job.log.with_suffix(".lock")):  # two studies may share the job
        if job.manifest.exists():
            return
        restore_inputs(job, but_for_models=True)
        manifest = read_head(job.piece).manifest
        with atomic(job.folder) as draft:
            draft.mkdir()
            try:
                _write_outputs(job, manifest, draft)
            except (ValueError, LookupError, TypeError):
                is_same = False
            else:
                is_same = manifest.key == job.key and record(draft, [draft]) == manifest.outputs
            if not is_same:
                raise UserError(
                    f"{job.piece} and the data do not give the transcripts that it was made from. "
                    "Delete it, and a run makes it again."
                )
            write_text(draft / MANIFEST, manifest.model_dump_json(indent=1) + "\n")
        remember(job.folder, manifest.outputs, memo_of(job.folder))


def _write_outputs(job: Job, manifest: Manifest, folder: Path) -> None:
    assert job.piece
    recorder = _recorder(job)
    with ExitStack() as stack:
        plain = (name for name in manifest.outputs if "/" not in name)
        files = {name: stack.enter_context((folder / name).open("wb")) for name in plain}
        for name, line in read_outputs(job.piece):
            files[name].write(as_line(recorder.whole(name, line)))


def _own_outputs(job: Job) -> Iterator[tuple[str, Fields]]:
    recorder = _recorder(job)
    for name in read_stored(job.manifest, Manifest).outputs:
        with (job.folder / name).open("rb") as lines:
            for line in lines:
                own = recorder.own_part(name, json.loads(line))
                if as_line(recorder.whole(name, own)) != line:
                    raise ValueError(f"the transcript of {own['item']} would not be given back")
                yield name, own


def _recorder(job: Job) -> Recorder:
    return pkgutil.resolve_name(str(job.step.recorder)).model_validate(job.values)


def _curve(job: Job) -> Iterator[dict[str, Any]]:
    entries = json.loads((job.folder / "curve.json").read_bytes()) if job.stage == "train" else ()
    for entry in entries:
        for theirs, ours in CURVES.items():
            if theirs in entry:
                yield {"step": entry["step"], "quantity": ours, "value": entry[theirs]}
