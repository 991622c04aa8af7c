"""Make the results folder say truly what is finished, since that is all Snakemake looks at."""

from whentoask.core.checksums import verify_stored
from whentoask.core.terminal import say
from whentoask.pipeline.adoption import adopt
from whentoask.pipeline.experiments import BUILD
from whentoask.pipeline.integrity import (
    damage_to_report,
    set_aside,
    strangers_in_outcomes,
    strangers_in_run,
)
from whentoask.pipeline.plan import Plan

TO_REDO = "to-redo"  # keeps a damaged folder from being empty, and so from passing for pruned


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
    for target, damage in list(damage_to_report(plan.report / BUILD, plan.report_targets)):
        say(f"Making {target.name} again: {damage}.")
        target.unlink()
    if not plan.paper_is_current():  # so that the last step delivers the report again
        plan.report_targets[-1].unlink(missing_ok=True)


def prepare_to_redo_all(plan: Plan) -> None:
    """Save the user's files now, since Snakemake deletes the records by which they are known."""
    for job in plan.jobs.values():
        if job.manifest.exists():
            set_aside(strangers_in_run(job.folder), job.folder, plan.results)
    for study in plan.studies.values():
        set_aside(strangers_in_outcomes(study.outcomes), study.outcomes, plan.results)
