"""Stage 1: what the untrained model gets right and wrong, and what it then sees as ambiguous."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.environments.questions.environment import Player, Questions, Speakers
from whentoask.environments.questions.records import Transcript
from whentoask.methods.apa.records import Perception


class Assessor(Player):
    """Answers every question, and measures the entropy of its answers to the ambiguous ones."""

    name = "apa_assessor"

    def play(self, environment: Questions, speakers: Speakers, records: Sequence[Any]) -> list[Any]:
        transcripts = environment.answer(speakers, records)
        ambiguous = [transcript for transcript in transcripts if transcript.item.ambiguous]
        chats = [transcript.chat for transcript in ambiguous]
        model: Any = speakers.model  # a local one, since it is to be trained
        entropies = model.reply_entropies(chats, [transcript.answer for transcript in ambiguous])
        for transcript, entropy in zip(ambiguous, entropies, strict=True):
            transcript.entropy = entropy
        return transcripts


class Assessment:
    def __init__(self, environment: Questions, transcripts: Path, rehearsal: bool = False) -> None:
        """Sort the transcripts into right and wrong.

        In a `rehearsal` the gold labels decide, so that even a poor model gives examples.
        """
        self.environment, self.rehearsal = environment, rehearsal
        self.every = list(read_records(transcripts, environment.transcript))
        self.right: list[Transcript] = []
        self.wrong: list[Transcript] = []
        for transcript in self.every:
            right = not transcript.item.ambiguous if rehearsal else environment.is_right(transcript)
            (self.right if right else self.wrong).append(transcript)
        if not self.right and environment.demands_examples:
            raise UserError(
                f"Stage 1 (assess): the model got none of its {len(self.every)} questions right, "
                "so the correct set is empty. Use a larger model, or more training questions."
            )

    def perceived_as_ambiguous(self, perceptions: Path, threshold: float) -> list[Perception]:
        """Return the highest gains above the threshold, and at most as many as were right."""
        ranked = sorted(read_records(perceptions, Perception), key=lambda seen: -seen.gain)
        above = [seen for seen in ranked if seen.gain > threshold or self.rehearsal]
        if not above and self.environment.demands_examples:
            highest = f"The highest is {ranked[0].gain:.3f}" if ranked else "None was wrong"
            raise UserError(
                f"Stage 2 (detect): no question has an information gain above {threshold:g}, so "
                f"the ambiguous set is empty. {highest}. Lower `threshold` and those of the "
                "sweep, or use more training questions."
            )
        return above[: len(self.right)]
