"""Positive controls: from a deliberately weak SFT model, does each trainer improve the policy?"""

from whentoask.benchmarks.simmc.benchmark import Simmc
from whentoask.studies.study import Study

STUDY = Study("controls", Simmc, always=["sft"])
