"""Information gain: how much likelier the user's goal becomes after a question and its answer."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from whentoask.environments.clarifier import prompts
from whentoask.environments.clarifier.facts import strict_reply
from whentoask.environments.clarifier.records import Context
from whentoask.models.connect import connect
from whentoask.models.interface import LanguageModel, Sampling
from whentoask.models.set_up import FirstReplies
from whentoask.models.source import ModelSource

ANSWER_TOKENS, RATING_TOKENS = 256, 8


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
    chats = [prompts.scoring(*shown) for _, *shown in distinct]
    scores = scorer.score(chats, [goal for goal, *_ in distinct])
    means = dict(zip(distinct, map(fmean, scores), strict=True))
    return [(means[before(exchange)], means[after(exchange)]) for exchange in exchanges]


def answered(user: LanguageModel | None, exchanges: Sequence[Exchange]) -> list[Exchange]:
    """Add the strict user's answer to each exchange, from a model or else from the rule."""
    asked = [(exchange.context, exchange.question) for exchange in exchanges if exchange.question]
    if user:
        chats = [prompts.strict_user(context.goal, context.dialogue, q) for context, q in asked]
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
            prompts.judge(c.goal, c.dialogue, question) for c, question, _ in exchanges if question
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
