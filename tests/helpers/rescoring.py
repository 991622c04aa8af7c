"""Raise the version of every scorer, do what the demo then lacks, and print what that took."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from whentoask.core.step import Step


def raise_scorers():
    declare = Step.__init__

    def raised(step, name, version, *more):
        declare(step, name, version + name.startswith("score."), *more)

    Step.__init__ = raised


def score_again(config):
    from whentoask.pipeline.cluster.needs import Estimates
    from whentoask.pipeline.collect import collect
    from whentoask.pipeline.execute import execute
    from whentoask.pipeline.plan import Plan

    plan = Plan("demo", overrides=config)
    jobs, downloads = plan.pending()
    for job in jobs:
        execute(job, Estimates(plan).of(job))
    for study in plan.studies:
        collect(plan, study)
    return {
        "stages": sorted({job.stage for job in jobs}),
        "downloads": len(downloads),
        "loaded": [name for name in ("torch", "transformers", "openai") if name in sys.modules],
    }


if __name__ == "__main__":
    raise_scorers()
    with redirect_stdout(sys.stderr):
        taken = score_again(Path(sys.argv[1]))
    print(json.dumps(taken))
