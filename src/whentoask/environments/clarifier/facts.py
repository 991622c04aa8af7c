"""The strict user without a model: one fact for a question that names it, and nothing otherwise."""

import re
from typing import NamedTuple

from whentoask.environments.clarifier.prompts import BRUSH_OFF, NO_ANSWER

CATCH_ALL = "Is there anything else I can help with?"


class Topic(NamedTuple):
    question: str
    asked_by: str  # a pattern in a question
    value: str  # a pattern in a goal
    reply: str


_ORDER, _PAYMENT = r"#W\d+", r"\b(?:credit_card|gift_card|paypal|certificate)_\d+"
TOPICS = {
    "name": Topic("What is your name?", r"your (full )?name", r"(?<=name is )\w+ \w+", "I am {}."),
    "zip": Topic("What is your zip code?", r"zip|postal", r"(?<=zip code is )\d+", "It is {}."),
    "email": Topic("What is your email?", r"e-?mail", r"[\w.]+@[\w.]+\w", "It is {}."),
    "payment": Topic("Which payment method?", r"payment|card|refund", _PAYMENT, "Use {}."),
    "reason": Topic("What is the reason?", r"reason|why", r"(?<=because )[^.;]+", "Because {}."),
    "items": Topic(
        "Which items, and what should happen to them?",
        r"items?|products?|options?|colou?r|size",
        r"(?i)\b(?:return|exchange|modify) (?:[^.]|\.\d)+",
        "{}.",
    ),
    "order": Topic(
        "Which order do you mean?", r"(which|what) order|order (id|number)", _ORDER, "Order {}."
    ),
}
_VAGUE = re.compile(
    r"anything else|something else|everything|all (the|your)|more (details|info)", re.I
)


def facts_in(goal: str) -> dict[str, list[str]]:
    """The values of each topic. Those of the items leave out the ids that other topics hold."""
    without_ids = re.sub(
        rf"(?:;? via |(?:from |for )?(?:order )?)(?:{_ORDER}|{_PAYMENT}):?", "", goal
    )
    found = {
        name: re.findall(topic.value, " ".join(without_ids.split()) if name == "items" else goal)
        for name, topic in TOPICS.items()
    }
    return {name: list(dict.fromkeys(values)) for name, values in found.items() if values}


def missing_topics(goal: str, dialogue: str) -> list[str]:
    """Return the topics whose values the dialogue does not show.

    Items are worded too freely to tell.
    """
    return [
        name
        for name, values in facts_in(goal).items()
        if name != "items" and not any(value.lower() in dialogue.lower() for value in values)
    ]


def strict_reply(goal: str, question: str) -> str:
    """Answer only the topic that is named first, so that a list of topics gains nothing."""
    named = {
        found.start(): name
        for name, topic in TOPICS.items()
        if (found := re.search(rf"\b({topic.asked_by})\b", question, re.IGNORECASE))
    }
    if not named or _VAGUE.search(question):
        return BRUSH_OFF
    name = named[min(named)]
    values = facts_in(goal).get(name)
    return TOPICS[name].reply.format(" and ".join(values).rstrip("; ")) if values else NO_ANSWER
