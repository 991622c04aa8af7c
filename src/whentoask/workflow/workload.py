"""How much a job asks of its models. Each study estimates this from its settings alone."""

from typing import NamedTuple


class Usage(NamedTuple):
    calls: float = 0  # requests, if the model is an endpoint
    read: float = 0  # tokens, with a shared prefix counted once
    written: float = 0
    learnt: float = 0  # tokens that a gradient passes through
    at_once: float = 64  # replies that are written side by side


Workload = dict[str, Usage]  # by the name of the step's argument that holds the model
