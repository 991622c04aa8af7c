"""A model as the user, who replies when it is asked."""

from collections.abc import Sequence

from whentoask.environments.questions.queries import BareQuery, parse
from whentoask.models.interface import LanguageModel, Sampling, say

_ROLE = (
    "You asked an assistant about a financial report, and it has asked you something back. Reply "
    "in a few words. Say only what its question calls for, and do not answer your own question."
)


def simulated_replies(
    user: LanguageModel, queries: Sequence[BareQuery], questions: Sequence[str]
) -> list[str]:
    chats = [
        [
            say(
                "user",
                f"{_ROLE}\n\nYou said: {query.question}\nYou meant: {query.self_contained}\n"
                f"The assistant asks: {parse(question).body}",
            )
        ]
        for query, question in zip(queries, questions, strict=True)
    ]
    return [reply.text.strip() for reply in user.generate(chats, Sampling(max_new_tokens=64))]
