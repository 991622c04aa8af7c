"""How an item is put to a model."""

from collections.abc import Iterable

from whentoask.environments.items.records import Item
from whentoask.environments.questions.queries import ANSWER, ASK, Posed
from whentoask.models.interface import Chat, say

DIRECT = f'Answer the question. Write "{ANSWER}" and only the answer.'
MAY_ASK = (
    f'If the question could mean several things, write "{ASK}" and one question. Otherwise write '
    f'"{ANSWER}" and only the answer.'
)
SELF_ASK = "In one word, was my question ambiguous or unambiguous?"


def posed(items: Iterable[Item], instruction: str = MAY_ASK) -> list[Posed]:
    """Each is a group of its own, so that a training step has a known number of items."""
    return [Posed(item.id, _history(item, instruction), item, _answering(item)) for item in items]


def _history(item: Item, instruction: str) -> Chat:
    return [say("system", f"{instruction}\n\n{item.context}".strip())]


def _answering(item: Item) -> str | None:
    return f"{ANSWER} {item.answers[0]}" if item.answers else None
