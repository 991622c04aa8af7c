"""Who replies when the model asks: the data, a strict rule, a model, or a user's function."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from whentoask.core.text.replies import read_reply
from whentoask.data.records import Query
from whentoask.environments.qa.quality import is_on_target
from whentoask.models.interface import LanguageModel, Sampling, say

STRICT = "strict"
PUZZLED = "I am not sure what you need to know."
USER_CAP = 64  # tokens of a simulated reply


class Asked(NamedTuple):
    """What a simulated user is told."""

    question: str  # the model's
    request: str  # the user's own first words
    meant: str  # the same in full
    recorded_reply: str | None  # the data's. For a clear request, that request again.


class FunctionUser(NamedTuple):
    reply: Callable[[Asked], str | None]


def strict_reply(query: Query, question: str) -> str | None:
    """The data's reply, but only to a question about what that reply tells."""
    if (
        query.clarification
        and query.recorded_reply
        and not is_on_target(query, read_reply(question).body)
    ):
        return PUZZLED
    return query.recorded_reply


def simulated_replies(
    user: LanguageModel | FunctionUser,
    role: str,
    queries: Sequence[Query],
    questions: Sequence[str],
) -> list[str | None]:
    told = [
        Asked(read_reply(question).body, query.question, query.self_contained, query.recorded_reply)
        for query, question in zip(queries, questions, strict=True)
    ]
    if isinstance(user, FunctionUser):
        return list(map(user.reply, told))
    case = "{}\n\nYou said: {.request}\nYou meant: {.meant}\nThe assistant asks: {.question}"
    chats = [[say("user", case.format(role, asked, asked, asked))] for asked in told]
    completions = user.generate(chats, Sampling(USER_CAP))
    return [reply.text.strip() for reply in completions]
