"""The settings of the two methods with a critic. The defaults are the authors'."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from whentoask.core.schema import Settings
from whentoask.training.settings import Adapter

Inputs = Literal["both", "features", "hidden"]

WARM_EPISODES_AT_ONCE = 16  # few enough for their prompts to stay encoded from one turn to the next


class Proposals(Settings):
    samples: PositiveInt = 2  # of a question, and as many of an answer
    temperature: PositiveFloat = 0.8
    max_new_tokens: PositiveInt = 24


class CriticTraining(Settings):
    inputs: Inputs = "both"
    learning_rate: PositiveFloat = 1e-3
    warm_episodes: NonNegativeInt = 150
    warm_epochs: PositiveInt = 6
    rounds: PositiveInt = 8
    episodes_per_round: PositiveInt = 20
    steps_per_round: PositiveInt = 50
    batch: PositiveInt = 4
    buffer: PositiveInt = 5000
    target_every: PositiveInt = 50  # steps
    temperature: PositiveFloat = 0.5  # of the softmax over the two branches
    explore: float = Field(0.15, ge=0, le=1)


class ActorCriticTraining(Adapter):
    learning_rate: PositiveFloat  # the actor's
    critic_learning_rate: PositiveFloat = 1e-3
    rounds: PositiveInt = 28
    warm_rounds: NonNegativeInt = 10  # in which the actor waits for the critic
    episodes_per_round: PositiveInt = 394
    replayed: PositiveInt = 400  # transitions of each round, at which the actor speaks afresh
    samples: PositiveInt = 2  # of what it says at each
    steps_per_round: PositiveInt = 800  # of the critic
    actor_steps: PositiveInt = 3
    batch: PositiveInt = 4
    buffer: PositiveInt = 5000
    polyak: float = Field(0.005, gt=0, le=1)
    beta: NonNegativeFloat = 0.04  # weight of the KL penalty
    explore: float = Field(0.15, ge=0, le=1)  # how often the opening word is drawn by a coin
    temperature: PositiveFloat = 0.8
    max_new_tokens: PositiveInt = 24
