"""An agent that makes no mistakes, but uses only what the user has said.

It stands in where no model at hand can play τ-bench. It succeeds if the user has named each order,
product, payment method and reason of the goal: in the context, or in answer to one question.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from whentoask.core.files import read_records
from whentoask.environments.clarifier.facts import facts_in, missing_topics
from whentoask.environments.clarifier.records import Context
from whentoask.planning.audit import Auditable, Labelled

# Who the user is has been settled by the time of any tool's result.
NEEDED = ("order", "items", "payment", "reason")
_SPEAKER = re.compile(r"^(Agent|Clarification|Tool\[\w+\]|User|User-Clarification): ", re.MULTILINE)
_PRODUCT = re.compile(r"(?<=\s)[A-Z][a-z][\w-]*(?: [A-Z][a-z][\w-]*)*")


def said_by_user(dialogue: str) -> str:
    _, *parts = _SPEAKER.split(dialogue)
    turns = zip(parts[::2], parts[1::2], strict=True)
    return " ".join(text for speaker, text in turns if speaker.startswith("User"))


def unsaid(context: Context, answer: str | None = None) -> list[str]:
    """The topics of which the agent still lacks some value."""
    said, facts = f"{said_by_user(context.dialogue)} {answer or ''}".lower(), facts_in(context.goal)
    facts["items"] = _PRODUCT.findall(" ".join(facts.get("items", ())))
    return [
        topic
        for topic in NEEDED
        if not all(value.lower().lstrip("#") in said for value in facts.get(topic, ()))
    ]


class MissingFacts(Auditable):
    name = "missing_facts"

    def labelled(self, file: Path) -> Iterator[Labelled]:
        for context in read_records(file, Context):
            missing = bool(missing_topics(context.goal, context.dialogue))
            yield Labelled(f"{context.id}:0", context.task, context.dialogue, missing)
