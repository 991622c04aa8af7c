"""An episode of the reference game: some candidates, of which the shopper means one."""

from pydantic import BaseModel

# In the order in which ties between equally informative questions are broken.
VALUES = ("availableSizes", "brand", "customerReview", "price", "size")
HALVES = ("left_right", "up_down")
RELATIONS = ("down", "left", "right", "up")
QUESTIONS = VALUES + HALVES + RELATIONS

DEEPEST = 3  # depths are scored, balanced and sliced up to here


class Candidate(BaseModel):
    id: int
    values: dict[str, str]  # furniture has only a brand and a price
    x: float  # the centre of its box, with y growing downward
    y: float
    neighbours: dict[str, list[int]]  # the candidates that lie in each direction from it


class Episode(BaseModel):
    id: str
    scene: str  # its image, which two numberings of the objects may share
    history: list[str]
    utterance: str
    candidates: list[Candidate]
    target: int  # a position in `candidates`
    real_referent: bool  # False if the target is the first of a pair, or was drawn
    requested: list[str]  # what the shopper is asking about, and so cannot be expected to know
    fixed: list[str]  # what the shopper has already stated
