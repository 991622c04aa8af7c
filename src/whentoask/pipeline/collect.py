"""Gather all that the report needs of one study into a small folder without benchmark text."""

import shutil

import pandas as pd

from whentoask.core.checksums import write_checksums_of
from whentoask.core.files import atomic, write_text
from whentoask.core.stored import Index, PluggedIn, Run
from whentoask.pipeline import experiments
from whentoask.pipeline.integrity import set_aside, strangers_in_outcomes
from whentoask.pipeline.pieces import head_of, keep_finished
from whentoask.pipeline.plan import Plan
from whentoask.pipeline.upkeep import note_end, record_origin
from whentoask.planning import audit
from whentoask.report.statistics.pairing import fingerprints_in, write_fingerprints
from whentoask.report.statistics.revisions import first_tests
from whentoask.studies.study import METHODS, SHIPPED_METHODS

CURVE_COLUMNS = ["model", "method", "variant", "seed", "step", "quantity", "value", "source"]


def collect(plan: Plan, name: str) -> None:
    study = plan.studies[name]
    runs, points, origin = [], [], experiments.origin_of(plan.overrides)
    keep_finished(study.jobs)
    if not plan.name:
        experiments.keep_if_another(plan.results, study.outcomes, origin)
    with atomic(study.outcomes) as draft:
        (draft / "manifests").mkdir(parents=True)
        for job in study.jobs:
            folder = job.folder.relative_to(plan.results).as_posix()
            copy = f"{job.stage}-{job.name}.json"
            runs.append(Run(folder=folder, stage=job.stage, labels=job.labels, manifest=copy))
            head = head_of(job)
            write_text(draft / "manifests" / copy, head.manifest.model_dump_json(indent=1) + "\n")
            points += [job.labels | point for point in head.curve]
        shutil.copyfile(study.jobs[-1].folder / "outcomes.parquet", draft / "outcomes.parquet")
        if study.audit:
            shutil.copyfile(study.audit.folder / audit.FILE, draft / audit.FILE)
        write_fingerprints(fingerprints_in(plan.results, runs), draft)
        pd.DataFrame(points, columns=CURVE_COLUMNS).fillna({"source": ""}).to_parquet(
            draft / "curves.parquet"
        )
        index = Index(
            study=name,
            scale=plan.scale,
            settings=study.settings.model_dump(mode="json"),
            as_shipped=study.as_shipped,
            runs=runs,
            rehearsal=bool(plan.rehearsal),
            root=experiments.TO_RUNS if plan.name else "",
            origin=origin,
            missing=list(study.missing),
            first_tests=first_tests(study.spec, study.outcomes, runs),
            plugins={
                method.name: PluggedIn(**method.style._asdict(), starts_from=method.starts_from)
                for method in METHODS.values()
                if method.name in study.settings.methods and method.name not in SHIPPED_METHODS
            },
        )
        write_text(draft / "index.json", index.model_dump_json(indent=1) + "\n")
        write_checksums_of(draft / study.stamp.name, draft, [draft])
        set_aside(strangers_in_outcomes(study.outcomes), study.outcomes, plan.results)
    record_origin(plan, name)
    note_end(plan, name)
