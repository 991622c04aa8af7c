"""Information gain: how much likelier the user's goal becomes after a question and its answer.

The answer comes from a strict user, who gives one fact for a question that names it.

It stands in where no model at hand can play τ-bench. It succeeds if the user has named each order,
product, payment method and reason of the goal: in the context, or in answer to one question.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from whentoask.benchmarks.taubench import prompts
from whentoask.benchmarks.taubench.data import Context
from whentoask.benchmarks.taubench.prompts import BRUSH_OFF, NO_ANSWER
from whentoask.core.files import read_records
from whentoask.models.checks import FirstReplies
from whentoask.models.connect import connect
from whentoask.models.interface import LanguageModel, Sampling
from whentoask.models.source import ModelSource
from whentoask.planning.audit import Auditable, Labelled

CATCH_ALL = "Is there anything else I can help with?"

ANSWER_TOKENS, RATING_TOKENS = 256, 8

# Who the user is has been settled by the time of any tool's result.
NEEDED = ("order", "items", "payment", "reason")
_SPEAKER = re.compile(r"^(Agent|Clarification|Tool\[\w+\]|User|User-Clarification): ", re.MULTILINE)
_PRODUCT = re.compile(r"(?<=\s)[A-Z][a-z][\w-]*(?: [A-Z][a-z][\w-]*)*")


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


class Exchange(NamedTuple):
    context: Context
    question: str | None  # None is silence
    answer: str | None = None


def frozen_scorer(source: ModelSource) -> LanguageModel:
    """A scorer reads plain text, whatever chat template it has."""
    return connect(source.model_copy(update={"plain": True}))


def likelihoods(scorer: LanguageModel, exchanges: Sequence[Exchange]) -> list[tuple[float, float]]:
    """The goal's mean log-probability before and after each exchange. Silence changes nothing."""

    def before(exchange: Exchange) -> tuple[str, ...]:
        return exchange.context.goal, exchange.context.dialogue

    def after(exchange: Exchange) -> tuple[str, ...]:
        return (
            (*before(exchange), exchange.question, exchange.answer or "")
            if exchange.question
            else before(exchange)
        )

    # So a group's prior is scored once, and so is a question that several rollouts share.
    distinct = list(
        dict.fromkeys(key(exchange) for exchange in exchanges for key in (before, after))
    )
    chats = [prompts.scorer_prompt(*shown) for _, *shown in distinct]
    scores = scorer.score(chats, [goal for goal, *_ in distinct])
    means = dict(zip(distinct, map(fmean, scores), strict=True))
    return [(means[before(exchange)], means[after(exchange)]) for exchange in exchanges]


def answered(user: LanguageModel | None, exchanges: Sequence[Exchange]) -> list[Exchange]:
    """Add the strict user's answer to each exchange, from a model or else from the rule."""
    asked = [(exchange.context, exchange.question) for exchange in exchanges if exchange.question]
    if user:
        chats = [
            prompts.strict_user_prompt(context.goal, context.dialogue, q) for context, q in asked
        ]
        answers = iter(
            reply.text.strip() for reply in user.generate(chats, Sampling(ANSWER_TOKENS))
        )
    else:
        answers = iter(strict_reply(context.goal, question) for context, question in asked)
    return [
        exchange._replace(answer=next(answers)) if exchange.question else exchange
        for exchange in exchanges
    ]


class Rater:
    """A judge whose ratings, from 0 to 1, are the reward. Silence and no rating both score 0."""

    def __init__(self, judge: LanguageModel, is_noise: bool = False) -> None:
        self.judge, self.rated, self.unrated = judge, 0, 0
        self._first = None if is_noise else FirstReplies("the judge", "gave no rating")

    def __call__(self, exchanges: Sequence[Exchange]) -> list[float]:
        chats = [
            prompts.judge_prompt(c.goal, c.dialogue, question)
            for c, question, _ in exchanges
            if question
        ]
        said = iter(self.judge.generate(chats, Sampling(RATING_TOKENS)))
        return [self._read(next(said).text) if exchange.question else 0 for exchange in exchanges]

    def _read(self, said: str) -> float:
        rating = prompts.rating_in(said)
        self.rated += rating is not None
        self.unrated += rating is None
        if self._first:
            cause = f"It said {said[:200]!r}. Name another `judge`, or raise its `reply_tokens`."
            self._first.note(cause if rating is None else None)
        return rating or 0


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
