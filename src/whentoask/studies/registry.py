"""The studies that the workflow and the report know, in the order of the paper."""

from whentoask.planning.benchmark import Look
from whentoask.studies import apa, bace, colorgrid, infogain, matrix, own, pacific
from whentoask.studies.study import SHIPPED_METHODS

STUDIES = {
    module.STUDY.name: module.STUDY
    for module in (pacific, bace, apa, colorgrid, infogain, matrix, own)
}
# Of every method, and of every row that a benchmark adds to theirs.
SHIPPED_LOOKS: dict[str, Look] = {name: method.look for name, method in SHIPPED_METHODS.items()} | {
    name: look for study in STUDIES.values() for name, look in study.benchmark.looks.items()
}
