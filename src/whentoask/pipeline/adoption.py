"""Take up runs with a manifest of format 1, whose keys held hashes of source text.

Such a manifest names its function and its arguments. Those are translated into version 1 of the
step that does the same work, which gives the key that the run would have today. So once a step's
version is raised, its old runs no longer match, as they should not.
"""

import os
import re
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from whentoask.core.checksums import record, remember
from whentoask.core.errors import UserError
from whentoask.core.files import atomic, write_text
from whentoask.core.stored import Manifest, read_stored
from whentoask.pipeline.integrity import memo_of
from whentoask.planning.arguments import key_of
from whentoask.planning.jobs import MANIFEST, Job

Arguments = dict[str, Any]
OUTPUT = re.compile(r"([0-9a-f]{12})/(.*)")  # of another job, as a key sees it
ENVIRONMENTS = {"pacific": "pacific", "apa": "quiz", "own": "items"}
# The steps whose arguments are as they were. Scoring is cheap, and is done again.
RENAMED = {
    "training.sft:train": "train.sft",
    "training.dpo:train": "train.dpo",
    "pacific.demo:write": "prepare.pacific_demo",
    "pacific.data:fold": "prepare.pacific",
    "pacific.judge:judge": "predict.judge",
    "bace.demo:write": "prepare.simmc_demo",
    "bace.folds:fold": "prepare.simmc",
    "bace.folds:balance": "prepare.balance",
    "bace.imitation:demonstrations": "prepare.gold_moves",
    "bace.imitation:preferences": "prepare.gold_pairs",
    "bace.references:count_depths": "prepare.depths",
    "bace.references:play_all": "prepare.references",
    "bace.archer:train": "train.archer",
    "bace.bace:train": "train.bace",
    "bace.speakers:predict": "predict.game",
    "bace.chooser:predict": "predict.critic",
    "apa.demo:write": "prepare.open_qa_demo",
    "apa.samples:sample": "prepare.open_qa",
    "apa.rebuilding:rebuild": "predict.rebuild",
    "colorgrid.demo:write": "prepare.colorgrid_demo",
    "colorgrid.games:fold": "prepare.colorgrid",
    "colorgrid.games:subset": "prepare.colorgrid_subset",
    "colorgrid.replies:by_rule": "prepare.rule_replies",
    "colorgrid.worksheet:by_person": "prepare.person_replies",
    "colorgrid.replies:by_model": "predict.replies",
    "colorgrid.literal:train": "train.literal_listener",
    "colorgrid.literal:predict": "predict.literal_listen",
    "colorgrid.literal:follow_up": "predict.literal_follow_up",
    "colorgrid.listening:predict": "predict.listen",
    "colorgrid.listening:follow_up": "predict.follow_up",
    "infogain.demo:write": "prepare.taubench_demo",
    "infogain.contexts:fold": "prepare.contexts",
    "infogain.lessons:write": "prepare.lessons",
    "infogain.probing:probe": "prepare.probes",
    "infogain.worlds:survey": "prepare.survey",
    "infogain.training:train": "train.dapo",
    "infogain.probing:ask": "predict.clarifier",
    "infogain.probing:measure": "predict.gains",
    "infogain.episodes:play_all": "predict.episodes",
    "own.data:split": "prepare.user_file",
}
# Those that are now told their environment as well.
WITH_ENVIRONMENT = {
    "apa.stages:perceive": "predict.perceive",
    "apa.stages:label": "predict.label",
    "apa.selection:demonstrations": "prepare.apa_demonstrations",
    "apa.selection:preferences": "prepare.apa_preferences",
}
# The options that a key leaves out while they have these values.
DEFAULTS = {
    **dict.fromkeys(["control", "both_actions"], False),
    **{"action_weight": 1, "ask_weight": 1, "clear_per_ambiguous": None, "seed": 0},
    **{"max_questions": 3, "noise": 0, "question_cost": 0.1},
    **{"history": None, "described": None, "positions": True},
}


class Recipe(NamedTuple):
    step: str
    arguments: Arguments

    @property
    def key(self) -> str:
        return key_of([f"{self.step}@1", self.arguments])


def old_runs(results: Path) -> dict[str, Path]:
    """Return the folders of format 1 by their keys of today. Of two alike, the newer counts."""
    found = {}
    for path in sorted(results.glob(f"runs/*/*/[!.]*/{MANIFEST}"), key=os.path.getmtime):
        try:
            manifest = read_stored(path, Manifest)
        except UserError:
            continue
        if manifest.format == 1:
            found[manifest.key] = path.parent, manifest
    keys = translate({key: manifest for key, (_, manifest) in found.items()})
    return {new: folder for old, (folder, _) in found.items() for new in keys[old]}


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


def translate(manifests: dict[str, Manifest]) -> dict[str, list[str]]:
    """For each old key, return the keys of the jobs whose work that run has done."""

    def updated(value: Any) -> Any:
        if (
            isinstance(value, str)
            and (output := OUTPUT.fullmatch(value))
            and output[1] in manifests
        ):
            return "".join(f"{recipe.key}/{output[2]}" for recipe in recipes(output[1])[:1])
        if isinstance(value, dict):
            if "endpoint" in value and "folder" in value:  # its key now holds its tokenizer
                weights = {"weights": {"tokenizer": value["folder"]}}
                return value | {"endpoint": value["endpoint"] | weights}
            return {name: updated(inner) for name, inner in value.items()}
        return list(map(updated, value)) if isinstance(value, list) else value

    @cache
    def recipes(key: str) -> list[Recipe]:
        function = manifests[key].step.removeprefix("whentoask.").removeprefix("studies.")
        return list(_recipes(function, updated(manifests[key].arguments)))

    return {key: [recipe.key for recipe in recipes(key)] for key in manifests}


def _recipes(function: str, old: Arguments) -> Iterator[Recipe]:
    study, _, name = function.partition(".")
    environment = _part(ENVIRONMENTS.get(study, ""), old, *DEFAULTS.keys() - {"seed"})
    records = old.get("dialogues") or old.get("items") or old.get("episodes")
    if function in RENAMED:
        yield Recipe(RENAMED[function], old)
    elif function in WITH_ENVIRONMENT:
        yield Recipe(WITH_ENVIRONMENT[function], old | {"environment": environment})
    elif function == "pacific.augment:augment":
        yield Recipe(f"{'predict' if old['generator'] else 'prepare'}.added_turns", old)
    elif name in ("examples:demonstrations", "examples:preferences"):
        step = f"prepare.{name.partition(':')[2]}"
        yield Recipe(step, {"environment": environment, "records": records})
    elif name in ("game:train", "grpo:train"):
        if study == "bace":
            parts = {part: _chosen(old[part], *old[part]) for part in ("stakes", "view")}
            environment = _part("reference_game", {}) | parts
        kept = {name: old.get(name) for name in ("model", "seed", "settings", "at_most")}
        yield Recipe("train.grpo", kept | {"environment": environment, "records": records})
    elif function == "pacific.predict:predict":
        yield _prediction(environment, _part("model", old), old, {"transcripts": records})
    elif function == "apa.stages:assess":
        sets = {"transcripts": old["questions"]}
        yield _prediction(environment, _part("apa_assessor", old), old, sets)
    elif function == "apa.answering:predict":
        # An untuned model that chooses for itself is the baseline that is told that it may ask.
        plain = old["baseline"] in (None, "ambig_aware") or old["model"].get("tuned")
        yield _prediction(environment, _player(None if plain else old["baseline"], old), old)
    elif function == "own.predict:predict":
        # One run served three methods, of which only Sample-Rep needs the tuning set.
        for method in [None] if old["baselines"] is None else ["direct", *old["baselines"]]:
            sets = dict(old["sets"])
            if method != "sample_rep":
                sets.pop("train.sample", None)
            yield _prediction(environment, _player(method, old), old, sets)


def _prediction(
    environment: Arguments, player: Arguments, old: Arguments, sets: Arguments | None = None
) -> Recipe:
    (batch,) = (value for name, value in old.items() if name.endswith("_per_batch"))
    kept = {name: old.get(name) for name in ("model", "user", "at_most", "max_new_tokens")}
    new = {"environment": environment, "player": player, "sets": sets or old["sets"]}
    return Recipe("predict.questions", kept | new | {"batch": batch})


def _player(method: str | None, old: Arguments) -> Arguments:
    if method:
        return _part(method, old, *["seed"] * (method == "sample_rep"))
    return _part("model", {}) | ({} if old["model"].get("tuned") else {"prompted": True})


def _part(name: str, old: Arguments, *options: str) -> Arguments:
    """A `Component` at version 1, as a key sees it."""
    return {"is": f"{name}@1"} | _chosen(old, *options)


def _chosen(old: Arguments, *options: str) -> Arguments:
    return {name: old[name] for name in options if old.get(name, DEFAULTS[name]) != DEFAULTS[name]}


def _link(source: str, destination: str) -> None:
    """Weights can fill a disk, so they are copied only where it has no hard links."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)
