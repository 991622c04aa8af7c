"""A trained model as a folder that transformers, PEFT and vLLM load as it is."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from whentoask.analysis.decisions import CALIBRATED
from whentoask.core.destination import Destination
from whentoask.core.errors import UserError
from whentoask.core.files import share, write_text
from whentoask.core.layout import PAPER
from whentoask.core.pieces import piece_of
from whentoask.core.stored import Arm, Versioned, threshold_key
from whentoask.data.examples import UNTRAINED
from whentoask.models.chat import format_of
from whentoask.models.local.loading import load_network, tuning_of
from whentoask.models.source import ModelSource
from whentoask.planning.benchmark import PromptFormat
from whentoask.planning.downloads import ADAPTER_CONFIG, ModelDownload
from whentoask.planning.jobs import MANIFEST, results_folder
from whentoask.report.documents.tables import as_markdown, markdown, stamped
from whentoask.report.folder import read_from
from whentoask.report.statistics.study_results import StudyResults, stamp_of
from whentoask.report.statistics.study_spec import Measure
from whentoask.report.transcripts import maker_of, runs_of
from whentoask.report.wording import METHODS, with_interval
from whentoask.studies.registry import STUDIES

POLICY_FILE = "policy.json"
CRITIC_FILES = "critic.*"
# What loaders look for. One of these that an export did not write would be taken for part of it.
LOADED = [POLICY_FILE, "README.md", "config.json", ADAPTER_CONFIG, "adapter_model.safetensors"]
LOADED += ["model.safetensors", "model.safetensors.index.json", "critic.json", "critic.safetensors"]


class Exported(Versioned):
    """What a policy needs besides its weights."""

    study: str
    dataset: str
    arm: Arm
    manner: PromptFormat
    plain: bool
    thinking: bool
    max_new_tokens: int
    threshold: float | None  # it asks where its score is above this. None leaves it to the model.
    proposals: dict[str, Any] | None  # if a critic chooses between a question and an answer
    critic_reads_a_game: bool = False  # if so, it can choose only inside the reference game


def export(
    results: StudyResults,
    dataset: str,
    arm: Arm,
    to: Path,
    merge: bool,
    base_folder: Path | None = None,
    force: bool = False,
) -> None:
    """Write an arm's weights, its prompt format and a model card into the folder `to`."""
    arguments = _evaluation(results, dataset, arm)
    model = arguments.get("clarifier") or arguments["model"]
    if arguments.get("actor"):
        raise UserError("This variant needs two models at once. Export archer and sft apart.")
    tuned = [_folder(results, output) for output in model["tuned"]]
    source = ModelSource(
        folder=_base(tuned[0], str(model["folder"]), base_folder),
        tuned=tuple(tuned),
        plain=model["plain"],
        thinking=model["thinking"],
    )
    critic = _folder(results, arguments["critic"]) if "critic" in arguments else None
    has_critic = bool(critic and any(critic.glob(CRITIC_FILES)))  # not if it kept its start
    manner = STUDIES[results.study].prompt_format(results.index.settings, dataset)
    assert manner is not None
    policy = Exported(
        study=results.study,
        dataset=dataset,
        arm=arm,
        manner=manner,
        plain=source.plain,
        thinking=source.thinking,
        max_new_tokens=arguments.get("max_new_tokens")
        or results.index.settings.get("max_new_tokens", 64),
        threshold=_threshold(results, dataset, arm),
        proposals=arguments["proposals"] if has_critic else None,
        critic_reads_a_game=has_critic and "view" in arguments,
    )
    inputs = [source.folder, *read_from([results.source, results.root])]
    with Destination(to, "export", force, [*filter(None, inputs)], LOADED).staging() as draft:
        base = _write_weights(source, str(model["folder"]), draft, merge)
        format_of(source).save(draft, policy.max_new_tokens)
        if critic:
            for file in critic.glob(CRITIC_FILES):
                shutil.copyfile(file, draft / file.name)
        write_text(draft / POLICY_FILE, policy.model_dump_json(indent=1) + "\n")
        is_adapter = (draft / ADAPTER_CONFIG).exists()
        write_text(draft / "README.md", _model_card(results, policy, base, is_adapter))
        share(draft)


def _evaluation(results: StudyResults, dataset: str, arm: Arm) -> dict[str, Any]:
    """Return the arguments of a run that tested this policy, which say all that it is made of."""
    for run in runs_of(results, dataset, arm):
        arguments = results.manifest(run).arguments
        model = arguments.get("clarifier") or arguments.get("model")
        is_tuned = isinstance(model, dict) and model.get("tuned")
        if is_tuned and run.labels.get("method") == arm.method:
            return arguments
    raise UserError(
        f"{arm.method} trains no language model for {arm.model}, so there is nothing to export."
    )


def _threshold(results: StudyResults, dataset: str, arm: Arm) -> Any:
    """Return the one that scoring has chosen or, in the game, the job that played with it."""
    if arm.variant not in ("", CALIBRATED):
        return None
    scored = results.scoring_statistics
    played = results.statistics(**arm.but(variant=CALIBRATED).labels)
    found = [scored.get(threshold_key(arm, dataset)), *(run.get("threshold") for run in played)]
    if arm.method == "sft":  # as it was stored before every policy had one
        found.append(scored.get(f"threshold of {arm.model}, seed {arm.seed}"))
    return next((threshold for threshold in found if threshold is not None), None)


def _folder(results: StudyResults, output: str) -> Path:
    run = maker_of(results, output)
    if not run or not (folder := results.root / run.folder).is_dir():
        absent = f"The weights are not in {results.root / 'runs'}, and no piece holds any."
        if run and piece_of(results.root, run.folder).exists():
            scale = results.index.scale
            target = results_folder(scale) / run.folder / MANIFEST
            absent += (
                " To train them again, add the options that the run had to: whentoask run "
                f"{results.study} --scale {scale} -- {target}"
            )
        raise UserError(absent)
    if (folder / UNTRAINED).exists():
        raise UserError("This method found nothing to train on, so there is nothing to export.")
    return folder


def _base(tuned: Path, origin: str, given: Path | None) -> Path:
    """Return the base model's folder: where it was fetched to, or else where the adapter says."""
    directory, places = tuned.resolve().parents[5], [given] if given else []
    if repo := _on_the_hub(origin):
        places.append(directory / ModelDownload(*repo, weights=True).done.parent)
    if (tuned / ADAPTER_CONFIG).exists():
        places.append(
            directory / json.loads((tuned / ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]
        )
    for folder in places:
        if (folder / "config.json").exists():
            return folder.resolve()
    raise UserError("The base model is not where training had it. Name its folder with --base.")


def _on_the_hub(origin: str) -> tuple[str, str] | None:
    """Return the repository and the commit, if that is how keys know a model."""
    match = re.fullmatch(r"([\w./-]+)@([0-9a-f]{40})", origin)
    return (match[1], match[2]) if match else None


def _write_weights(source: ModelSource, origin: str, to: Path, merge: bool) -> str | None:
    """Return the base model's name on the Hub, if it has one. `origin` is how keys know it."""
    repo, revision = _on_the_hub(origin) or ("", "")
    tunings = list(map(tuning_of, source.tuned))
    if merge or "full" in tunings:
        load_network(source).save_pretrained(to)
        return repo or None
    shutil.copytree(
        source.tuned[-1],
        to,
        ignore=shutil.ignore_patterns("manifest.json", "curve.json", CRITIC_FILES, ".*"),
        dirs_exist_ok=True,
    )
    config = json.loads((to / ADAPTER_CONFIG).read_bytes())
    base = {
        "base_model_name_or_path": repo or str(source.folder),
        "revision": revision if repo else None,
    }
    write_text(to / ADAPTER_CONFIG, json.dumps(config | base, indent=1, sort_keys=True))
    return repo or None


def _model_card(results: StudyResults, policy: Exported, base: str | None, is_adapter: bool) -> str:
    arm, lines = policy.arm, []
    is_calibrated = (policy.dataset, arm.model, arm.method, CALIBRATED) in results.arms
    variant = CALIBRATED if is_calibrated and policy.threshold is not None else arm.variant
    for name in STUDIES[results.study].benchmark.headline:
        measure = Measure(dataset=policy.dataset, method=arm.method, variant=variant, metric=name)
        rows = results.rows_of(arm.model, measure)
        estimate = results.estimate_on(rows[rows["seed"] == arm.seed], measure)
        lines.append(
            [results.metrics[name].label, with_interval(estimate.value, *estimate.interval())]
        )
    caption = f"On {rows['item'].nunique():,} test items of {policy.dataset}, with 95% intervals."
    caption = stamped(caption, stamp_of([results]))
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(PAPER), trim_blocks=True)
    pages.filters["text"] = markdown
    return pages.get_template("model_card.md").render(
        dict(policy),
        method=METHODS[arm.method],
        base=base,
        is_adapter=is_adapter,
        scale=results.index.scale,
        scores=as_markdown(pd.DataFrame(lines, columns=["Metric", "This model"]), caption),
    )
