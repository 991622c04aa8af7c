"""An evaluation as a scoring step reads it: its transcripts, each with the player's decision."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from whentoask.core.files import read_records
from whentoask.core.step import Statistics
from whentoask.core.stored import Arm
from whentoask.environments.questions.environment import Decision, Player, Questions


class Run(Arm):
    environment: Questions
    player: Player = Player()
    sets: dict[str, Path]  # the transcripts, by data set
    tuning: Path | None = None  # those on which the player chooses its threshold
    lends: bool = False  # whether the trivial policies speak this run's words

    @cached_property
    def threshold(self) -> float:
        if not self.tuning:
            return 0
        transcripts = list(read_records(self.tuning, self.environment.transcript))
        return self.player.threshold(self.environment, transcripts)

    def decisions(self) -> Iterator[tuple[str, Any, Decision]]:
        """Yield each transcript's data set, the transcript, and the player's decision on it."""
        for dataset, file in self.sets.items():
            for transcript in read_records(file, self.environment.transcript):
                decision = self.player.decide(self.environment, transcript, self.threshold)
                yield dataset, transcript, decision

    def statistics(self) -> Statistics:
        """The threshold that was chosen, or the reason why there are no transcripts."""
        dataset, file = next(iter(self.sets.items()))
        if not file.stat().st_size:
            lack = (
                f"training items that {self.model} gets right, and others that it finds ambiguous"
            )
            return {f"needs {dataset.removesuffix('_dev')} {self.method} {self.model}": lack}
        name = f"threshold of {self.model}, {self.method}, on {dataset}"
        return {name: self.threshold} if self.tuning else {}
