"""A dialogue as the study sees it: queries, each with its final answer."""

from pydantic import BaseModel

from whentoask.environments.questions.queries import BareQuery


class Gold(BaseModel):
    answer: list[str] | int | float | str
    answer_type: str
    scale: str


class Query(BareQuery):
    """An ambiguous one spans two turns of the data set."""

    gold: Gold


class Dialogue(BaseModel):
    id: str
    table: list[list[str]]
    paragraphs: list[str]
    queries: list[Query]
