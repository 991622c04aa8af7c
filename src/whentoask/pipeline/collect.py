"""Gather all that the report needs of one study into a small folder without benchmark text."""

import json
import shutil

import pandas as pd

from whentoask.core.files import atomic, write_text
from whentoask.core.seals import write_seal
from whentoask.core.stored import Index, Run
from whentoask.pipeline.plan import Plan

CURVE_COLUMNS = ["model", "method", "variant", "seed", "step", "quantity", "value"]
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
}


def collect(plan: Plan, name: str) -> None:
    study = plan.studies[name]
    runs, points = [], []
    with atomic(study.outcomes) as draft:
        (draft / "manifests").mkdir(parents=True)
        for job in study.jobs:
            folder = job.folder.relative_to(plan.results).as_posix()
            copy = f"{job.stage}-{job.name}.json"
            runs.append(Run(folder=folder, stage=job.stage, labels=job.labels, manifest=copy))
            shutil.copyfile(job.manifest, draft / "manifests" / copy)
            if job.stage == "train":
                points += [
                    job.labels | {"step": entry["step"], "quantity": ours, "value": entry[theirs]}
                    for entry in json.loads((job.folder / "curve.json").read_bytes())
                    for theirs, ours in CURVES.items()
                    if theirs in entry
                ]
        shutil.copyfile(study.jobs[-1].folder / "outcomes.parquet", draft / "outcomes.parquet")
        pd.DataFrame(points, columns=CURVE_COLUMNS).to_parquet(draft / "curves.parquet")
        index = Index(
            study=name,
            scale=plan.scale,
            settings=study.settings,
            as_shipped=study.as_shipped,
            runs=runs,
            rehearsal=bool(plan.rehearsal),
        )
        write_text(draft / "index.json", index.model_dump_json(indent=1) + "\n")
        write_seal(draft / study.stamp.name, draft, [draft])
