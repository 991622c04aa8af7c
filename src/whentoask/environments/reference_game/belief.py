"""What is known of the target after some questions, and what each further one would tell.

Truthful replies leave a set of survivors. Noisy ones leave a posterior, of which that set is the
special case, so one mechanism serves both games.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from whentoask.environments.reference_game.episodes import HALVES, VALUES, Episode

SIDES = {"left_right": ("left", "right"), "up_down": ("upper", "lower")}
UNKNOWN = "unknown"
TIE = 1e-9


@dataclass(frozen=True)
class Belief:
    episode: Episode
    noise: float  # the chance that a reply is swapped for another that some candidate would give
    probabilities: tuple[float, ...]
    asked: frozenset[str] = frozenset()

    @classmethod
    def uniform(cls, episode: Episode, noise: float = 0) -> "Belief":
        size = len(episode.candidates)
        return cls(episode, noise, (1 / size,) * size)

    @cached_property
    def leaders(self) -> list[int]:
        """The likeliest candidates. Without noise, these are the survivors."""
        return self._at_least(max(self.probabilities))

    @property
    def entropy(self) -> float:
        return _bits(self.probabilities)

    def replies(self, question: str) -> dict[int, str]:
        """The truthful reply for each candidate that is still possible."""
        possible = {at: self.episode.candidates[at] for at in self._at_least(math.ulp(0))}
        if question in VALUES:
            return {
                at: candidate.values.get(question, UNKNOWN) for at, candidate in possible.items()
            }
        if question in HALVES:
            axis = "x" if question == "left_right" else "y"
            places = {
                at: (getattr(candidate, axis), candidate.id) for at, candidate in possible.items()
            }
            cut = sorted(places[at] for at in self._contenders)[len(self._contenders) // 2]
            return {at: SIDES[question][place >= cut] for at, place in places.items()}
        others = {possible[at].id for at in self._contenders}
        return {
            at: "no" if others.isdisjoint(candidate.neighbours.get(question, ())) else "yes"
            for at, candidate in possible.items()
        }

    def outcomes(self, question: str) -> dict[str, tuple[float, "Belief"]]:
        """Return each possible reply, with its probability and the belief that it leads to."""
        truthful = self.replies(question)
        options = sorted(set(truthful.values()))
        true, false = self.reliability(len(options))
        found = {}
        for reply in options:
            joint = [
                prior * (true if truthful.get(at) == reply else false)
                for at, prior in enumerate(self.probabilities)
            ]
            chance = sum(joint)
            posterior = tuple(weight / chance for weight in joint)
            after = Belief(self.episode, self.noise, posterior, self.asked | {question})
            found[reply] = chance, after
        return found

    def reliability(self, options: int) -> tuple[float, float]:
        """The chance of hearing the truthful reply, and that of hearing each other one."""
        return (1 - self.noise, self.noise / (options - 1)) if options > 1 else (1, 0)

    def entropy_after(self, question: str) -> float:
        return sum(chance * after.entropy for chance, after in self.outcomes(question).values())

    @cached_property
    def _contenders(self) -> list[int]:
        """Whom positions are relative to: the leaders, and the runners-up if one leads alone."""
        top = self.probabilities[self.leaders[0]]
        second = sorted(self.probabilities)[-2:][0]
        return self._at_least(second or top)

    def _at_least(self, probability: float) -> list[int]:
        floor = probability * (1 - TIE)
        return [at for at, own in enumerate(self.probabilities) if own >= floor]


def _bits(probabilities: Iterable[float]) -> float:
    return -sum(chance * math.log2(chance) for chance in probabilities if chance)
