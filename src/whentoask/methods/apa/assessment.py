"""What the untrained model got right and wrong, and which of the wrong it sees as ambiguous."""

from pathlib import Path

from whentoask.benchmarks.open_qa.cases import RIGHT, case_of
from whentoask.benchmarks.open_qa.records import Perception, Transcript
from whentoask.core.errors import UserError
from whentoask.core.files import read_records


class Assessment:
    def __init__(self, transcripts: Path) -> None:
        self.every = list(read_records(transcripts, Transcript))
        self.right: list[Transcript] = []
        self.wrong: list[Transcript] = []
        for one in self.every:
            (self.right if case_of(one.question, one.said) in RIGHT else self.wrong).append(one)
        if not self.right:
            raise UserError(
                f"Stage 1 (assess): the model got none of its {len(self.every)} questions right, "
                "so the correct set is empty. Use a larger model, or more training questions."
            )

    def perceived_as_ambiguous(self, perceptions: Path, threshold: float) -> list[Perception]:
        """Those above the threshold, highest gain first, and no more than it got right."""
        ranked = sorted(read_records(perceptions, Perception), key=lambda one: -one.gain)
        above = [one for one in ranked if one.gain > threshold]
        if not above:
            highest = f"The highest is {ranked[0].gain:.3f}" if ranked else "None was wrong"
            raise UserError(
                f"Stage 2 (detect): no question has an information gain above {threshold:g}, so "
                f"the ambiguous set is empty. {highest}. Lower `threshold` and those of the "
                "sweep, or use more training questions."
            )
        return above[: len(self.right)]
