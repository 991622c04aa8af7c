"""How a listener's answers are sampled, and how they are put to the vote."""

from collections import Counter
from collections.abc import Sequence

from pydantic import PositiveFloat, PositiveInt

from whentoask.core.schema import Settings
from whentoask.environments.grids.language import choice_in


class Samples(Settings):
    count: PositiveInt = 5
    temperature: PositiveFloat = 0.7
    max_answer_tokens: PositiveInt = 48
    max_request_tokens: PositiveInt = 96


def majority(samples: Sequence[str]) -> tuple[int | None, float]:
    """The commonest choice, the earliest in a tie, and its share of all the samples."""
    votes = Counter(choice for said in samples if (choice := choice_in(said)) is not None)
    choice, count = votes.most_common(1)[0] if votes else (None, 0)
    return choice, count / len(samples)
