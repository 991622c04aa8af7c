"""The studies that the workflow and the report know."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from whentoask.report.metrics import Metric
from whentoask.schema import Settings
from whentoask.studies.apa import metrics as apa_metrics
from whentoask.studies.apa import plan as apa_plan
from whentoask.studies.apa.settings import ApaSettings
from whentoask.studies.bace import metrics as bace_metrics
from whentoask.studies.bace import plan as bace_plan
from whentoask.studies.bace.settings import BaceSettings
from whentoask.studies.colorgrid import metrics as colorgrid_metrics
from whentoask.studies.colorgrid import plan as colorgrid_plan
from whentoask.studies.colorgrid.settings import ColorgridSettings
from whentoask.studies.infogain import metrics as infogain_metrics
from whentoask.studies.infogain import plan as infogain_plan
from whentoask.studies.infogain.settings import InfogainSettings
from whentoask.studies.pacific import metrics as pacific_metrics
from whentoask.studies.pacific import plan as pacific_plan
from whentoask.studies.pacific.settings import PacificSettings
from whentoask.workflow.jobs import Job
from whentoask.workflow.planner import Planner


@dataclass(frozen=True)
class Study:
    settings: type[Settings]  # its section of a scale's file
    plan: Callable[[Planner, Any], Job]  # adds its jobs, and returns the one that scores
    metrics: Mapping[str, Metric]
    headline: tuple[str, ...]  # the metrics that a finished run prints


STUDIES = {
    "pacific": Study(
        PacificSettings, pacific_plan.plan, pacific_metrics.METRICS, pacific_metrics.HEADLINE
    ),
    "bace": Study(BaceSettings, bace_plan.plan, bace_metrics.METRICS, bace_metrics.HEADLINE),
    "apa": Study(ApaSettings, apa_plan.plan, apa_metrics.METRICS, apa_metrics.HEADLINE),
    "colorgrid": Study(
        ColorgridSettings,
        colorgrid_plan.plan,
        colorgrid_metrics.METRICS,
        colorgrid_metrics.HEADLINE,
    ),
    "infogain": Study(
        InfogainSettings, infogain_plan.plan, infogain_metrics.METRICS, infogain_metrics.HEADLINE
    ),
}
