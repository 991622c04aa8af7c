"""Ali et al.: does a vision-language model ask for clarification when it is unsure?"""

from whentoask.benchmarks.colorgrid.benchmark import Colorgrid
from whentoask.studies.study import Study

STUDY = Study("colorgrid", Colorgrid, always=["listener"])
