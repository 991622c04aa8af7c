"""How much a job asks of its models, as estimated from the settings alone."""

from typing import NamedTuple

from whentoask.models.interface import Chat, say

CHARACTERS_PER_TOKEN = 4
EXCHANGE = [say("user", "How much?"), say("assistant", "When?"), say("user", "In May.")]
INSTRUCTED = [say("system", "Be brief."), *EXCHANGE]


class Usage(NamedTuple):
    calls: float = 0  # requests, if the model is an endpoint
    read: float = 0  # tokens, with a shared prefix counted once
    written: float = 0
    learnt: float = 0  # tokens that a gradient passes through
    at_once: float = 64  # replies that are written side by side
    history: float = 0  # tokens that each of those keeps in a local model's cache between calls
    sent: float = 0  # tokens of every prompt in full, as an endpoint bills them. 0 means `read`.


Workload = dict[str, Usage]  # by the name of the step's argument that holds the model


class Trial(NamedTuple):
    """What a study's models must be able to take, which is tried before the first job."""

    chats: list[Chat]
    room: int  # tokens beyond those: for the reply, and for any longer prompt that they stand for
