"""What a plug-in's decorator leaves on its function, for the loader to find."""

from typing import NamedTuple

from whentoask.planning.method import Method

DECLARATION = "declaration"


class SimulatedUser(NamedTuple):
    name: str
    function: str


class ItemRows(NamedTuple):
    name: str
    function: str


Declaration = Method | SimulatedUser | ItemRows
