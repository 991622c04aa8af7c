"""The two steps for items, each of which is a conversation of its own."""

from collections.abc import Iterable

from whentoask.environments.items.records import Item, Transcript
from whentoask.environments.questions.queries import ANSWER, ASK, Posed
from whentoask.environments.questions.two_steps import TwoSteps
from whentoask.models.interface import say


class Items(TwoSteps):
    name = "items"
    record, transcript = Item, Transcript
    must_answer = f'Answer the question. Write "{ANSWER}" and only the answer.'
    may_ask = (
        f'If the question could mean several things, write "{ASK}" and one question. Otherwise '
        f'write "{ANSWER}" and only the answer.'
    )

    def posed(self, records: Iterable[Item], instruction: str) -> list[Posed]:
        """Pose each item as a group of its own, so that a training step has a known size."""
        return [
            Posed(
                item.id,
                [say("system", f"{instruction}\n\n{item.context}".strip())],
                item,
                self.gold_answer(item),
            )
            for item in records
        ]

    def gold_answer(self, query: Item) -> str | None:
        return f"{ANSWER} {query.answers[0]}" if query.answers else None

    def accepts(self, query: Item, said: str) -> bool:
        return query.is_met_by(said)

    def credit(self, query: Item, said: str) -> float:
        """Give credit only for an exact answer, or listing several answers would pay."""
        return query.is_met_by(said, exactly=True)
