"""Make the results folder say truly what is finished, since that is all Snakemake looks at."""

from whentoask.core.seals import broken_seal
from whentoask.core.terminal import say
from whentoask.pipeline.adoption import adopt
from whentoask.pipeline.integrity import damage_to_report
from whentoask.pipeline.plan import Plan


def repair(plan: Plan) -> None:
    """Adopt an earlier release's runs, and remove the file that marks a damaged step as done."""
    if adoptable := plan.adoptable():
        say(f"Adopting {len(adoptable)} runs of an earlier version.")
    for job, folder in adoptable.items():
        adopt(job, folder)
    for job, damage in plan.damaged().items():
        if job.manifest.exists():
            say(f"Redoing {job}: its {damage}.")
            job.manifest.unlink()
    for name, study in plan.studies.items():
        if study.stamp.exists() and (fault := broken_seal(study.stamp, study.outcomes)):
            say(f"Collecting the outcomes of {name} again: {fault}.")
            study.stamp.unlink()
    for target, damage in list(damage_to_report(plan.report, plan.report_targets)):
        say(f"Making {target.name} again: {damage}.")
        target.unlink()
