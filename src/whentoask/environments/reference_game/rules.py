"""The game's rules, and how much of an episode a prompt shows."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from whentoask.core.schema import Settings


class Rules(Settings):
    max_questions: int = Field(3, ge=1, le=4)  # the best policy is found by a full search
    noise: float = Field(0, ge=0, lt=0.5)  # the chance of a wrong reply


class Stakes(Rules):
    """The rules together with the reward, which only training and scoring see."""

    question_cost: NonNegativeFloat = 0.1

    @property
    def rules(self) -> Rules:
        return Rules(max_questions=self.max_questions, noise=self.noise)


class View(Settings):
    history: NonNegativeInt | None = None  # how many earlier utterances; None is all
    described: NonNegativeInt | None = None  # how many candidates; the rest are only numbered
    positions: bool = True  # box centres and relations
    instruction: str | None = Field(None, exclude_if=lambda text: text is None)  # a user's own
