"""Make the results folder say truly what is finished, since that is all Snakemake looks at.

That means adopting earlier runs, reopening damaged ones, noting which runs have been started, and
marking the stored studies that today's config no longer gives.
"""

from collections.abc import Iterator
from pathlib import Path

from whentoask.core.checksums import record_of, verify_stored
from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.stored import Index, Manifest, Versioned, read_stored
from whentoask.core.terminal import say
from whentoask.pipeline.adoption import adopt
from whentoask.pipeline.experiments import UNNAMED, origin_of, verify_step
from whentoask.pipeline.integrity import set_aside, strangers_in_outcomes, strangers_in_run
from whentoask.pipeline.plan import Plan
from whentoask.report import outdated
from whentoask.studies.own import data_files
from whentoask.studies.registry import install

TO_REDO = "to-redo"  # keeps a damaged folder from being empty, and so from passing for pruned
STARTED = "started"  # the folder of these records


def repair(plan: Plan) -> None:
    """Adopt an earlier release's runs, and remove the file that marks a damaged step as done."""
    if adoptable := plan.adoptable():
        say(f"Adopting {len(adoptable)} runs of an earlier version.")
    for job, folder in adoptable.items():
        adopt(job, folder)
    for job, damage in plan.damaged().items():
        if not (marker := job.folder / TO_REDO).exists():
            say(f"Redoing {job}: its {damage}.")
            set_aside(strangers_in_run(job.folder), job.folder, plan.results)
            marker.touch()
            job.manifest.unlink(missing_ok=True)
    for name, study in plan.studies.items():
        if study.stamp.exists() and (fault := verify_stored(study.stamp, study.outcomes)):
            say(f"Collecting the outcomes of {name} again: {fault}.")
            set_aside(strangers_in_outcomes(study.outcomes), study.outcomes, plan.results)
            study.stamp.unlink()
    for target in plan.report_targets:
        if target.exists() and (fault := verify_step(plan.report, target)):
            say(f"Making {target.name} again: {fault}.")
            target.unlink()
    if not plan.paper_is_current():  # so that the last step delivers the report again
        plan.report_targets[-1].unlink(missing_ok=True)


def prepare_to_redo_all(plan: Plan) -> None:
    """Save the user's files now, since Snakemake deletes the records by which they are known."""
    for job in plan.jobs.values():
        if job.manifest.exists():
            set_aside(strangers_in_run(job.folder), job.folder, plan.results)
        if job.piece:
            job.piece.unlink(missing_ok=True)
    for study in plan.studies.values():
        set_aside(strangers_in_outcomes(study.outcomes), study.outcomes, plan.results)


class Started(Versioned):
    """One study of one run. Once its outcomes are collected, their index takes over."""

    run: str  # what the user calls it
    study: str
    folders: list[str]  # of its jobs, checkpoints and caches, below results/<scale>/


def note_start(plan: Plan) -> None:
    for name, study in plan.studies.items():
        if not study.is_collected():
            folders = [path for job in study.jobs for path in (job.folder, job.scratch)]
            below = [path.relative_to(plan.results).as_posix() for path in (*folders, *plan.caches)]
            started = Started(run=_name_of(plan), study=name, folders=below)
            write_text(_started_file(plan, name), started.model_dump_json(indent=1) + "\n")


def note_end(plan: Plan, study: str) -> None:
    _started_file(plan, study).unlink(missing_ok=True)


def unfinished(results: Path) -> Iterator[tuple[Path, Started]]:
    for path in sorted(results.glob(f"{STARTED}/*.json")):
        yield path, read_stored(path, Started)


def _name_of(plan: Plan) -> str:
    return plan.name or origin_of(plan.overrides) or UNNAMED


def _started_file(plan: Plan, study: str) -> Path:
    stamp = plan.studies[study].stamp.stem
    return plan.results / STARTED / f"{_name_of(plan)}-{study}-{stamp}.json"


def record_origin(plan: Plan, study: str) -> None:
    files = data_files(plan.studies[study].settings)
    origin = outdated.Origin(
        files={str(path.resolve()): record_of(path) for path in files},
        overrides=[path.resolve() for path in plan.overrides],
        data=plan.data_dir and plan.data_dir.resolve(),
        without=list(plan.without),
    )
    outdated.write_origin(plan.report, study, origin)


def mark_outdated(plan: Plan) -> None:
    """Bring the marks up to date, for the studies of this run and for those that ran earlier."""
    for file in sorted(plan.report.glob("outcomes/*/index.json")):
        study, mark = file.parent.name, file.with_name(outdated.MARK)
        try:
            if (index := read_stored(file, Index)).scale != plan.scale:  # so it was copied here
                continue
            today = _planned_again(plan, index)
            is_stale = not _still_gives(today, index, file.parent)
        except UserError:  # its config has gone or is broken, so only its data can tell
            is_stale = outdated.is_outdated(plan.report, study)
        else:
            if not is_stale:
                record_origin(today, study)  # since a file may be saved again with the same items
        if is_stale != mark.exists():
            if is_stale:
                write_text(mark, outdated.advice(study) + "\n")
            else:
                mark.unlink()
            file.touch()  # so that the report is made again
        if is_stale and study not in plan.studies:
            say(outdated.advice(study))
    install(plan.config)  # in place of those of any other config


def _planned_again(plan: Plan, index: Index) -> Plan:
    """Plan a stored study as it would run today, with the options that it had."""
    same_config = index.origin == origin_of(plan.overrides)
    planned = plan.studies.get(index.study)
    is_whole = planned and not planned.missing
    if planned and ((is_whole and (same_config or plan.name)) or planned.is_collected()):
        return plan
    if origin := outdated.read_origin(plan.report, index.study):
        overrides, data, without = origin.overrides, origin.data, origin.without
    elif same_config or not index.origin:
        overrides, data, without = list(plan.overrides) if same_config else [], plan.data_dir, []
    else:
        raise UserError(f"The config of {index.study} is not known.")
    options = overrides, data, without, plan.site_file, plan.rehearsal, plan.name
    return Plan(plan.scale, [index.study], *options)


def _still_gives(plan: Plan, index: Index, outcomes: Path) -> bool:
    """Whether the plan has all the stored results. It may have more, such as another model's."""
    jobs = plan.studies[index.study].jobs
    planned = {job.folder.relative_to(plan.results).as_posix() for job in jobs}
    gone = [run for run in index.runs if run.folder not in planned]
    if not gone or any(run.stage != "score" for run in gone):
        return not gone
    steps = {read_stored(outcomes / "manifests" / run.manifest, Manifest).step for run in gone}
    has_more = index.merged or len(jobs) > len(index.runs)  # or else a setting of scoring changed
    return has_more and steps <= {str(job.step) for job in jobs}
