"""A dialogue as the study sees it: queries, each with its final answer."""

from pydantic import BaseModel


class Gold(BaseModel):
    answer: list[str] | int | float | str
    answer_type: str
    scale: str


class Clarification(BaseModel):
    question: str
    reply: str


class Query(BaseModel):
    """One thing that the user wants to know. An ambiguous one spans two turns of the data set."""

    id: str
    question: str
    self_contained: str  # gives the intent away: only for the control, the user and the judge
    clarification: Clarification | None = None
    gold: Gold


class Dialogue(BaseModel):
    id: str
    table: list[list[str]]
    paragraphs: list[str]
    queries: list[Query]
