"""The clarifier's reward: how much likelier the user's goal becomes after a question and answer.

The clarifier reads a dialogue, and asks once or stays silent. A strict user answers, who gives one
fact for a question that names it. A scorer gives the goal's likelihood before and after.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from whentoask.benchmarks.taubench.data import DialogueContext
from whentoask.core.files import read_records
from whentoask.models.checks import FirstReplies
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, LanguageModel, Sampling, say
from whentoask.models.source import ModelSource
from whentoask.planning.audit import Auditable, Labelled

SILENCE, CATCH_ALL = "NO", "Is there anything else I can help with?"
BRUSH_OFF, NO_ANSWER = "No, that's all.", "I do not know."
SHORTEST_QUESTION = 6  # characters
SCORED_CHARACTERS = 1600  # of the dialogue's start, as in the study's code
ANSWER_TOKENS, RATING_TOKENS = 256, 8

CLARIFIER = (
    "You watch an agent serve a user. If it lacks something that only the user knows or decides, "
    "and that has not been said or asked, reply YES [QUESTION]one short question[/QUESTION]. If "
    f"it could go on, or look the thing up, reply {SILENCE}."
)
STRICT_USER = f"""\
You are a customer, and this is what you want: {{goal}}

The conversation so far:
{{dialogue}}

You are asked: {{question}}

Reply with one message, in the first person and in your own words. Answer only what is asked, and \
invent nothing. If the question is a catch-all that names nothing in particular, reply just \
"{BRUSH_OFF}" If it is a placeholder or is unclear, ask what is meant, and give no facts."""
_SCORER = """\
Sum up who this user is and what they want.
{history}
Q: {question}
A: {answer}
Summary:"""
_JUDGE = """\
A customer wants this: {goal}

An agent has had this conversation with them:
{dialogue}

How much would this question help the agent to learn what they want? {question}
Reply with one number from 0 (not at all) to 1 (greatly)."""
_QUESTION = re.compile(r"\[QUESTION\](.*?)\[/QUESTION\]", re.DOTALL | re.IGNORECASE)
_SCALE = re.compile(r"0(?: \(.{1,20}\))? ?(?:to|and|-) ?1\b(?!\.\d)|(?:/|out of )1(?:\.0)?\b")
_RATING = re.compile(r"(?:^|\b(?:rating|score|answer)(?: is| of)?)[^\w.]*+(?!1\. \w)(\d*\.?\d+)")


class ContextQA(NamedTuple):
    """A context, the clarifier's question in it, and the user's answer: the paper's (x, Q, A)."""

    context: DialogueContext
    question: str | None  # None is silence
    answer: str | None = None


def information_gain(scorer: LanguageModel, exchanges: Sequence[ContextQA]) -> list[float]:
    """Return the paper's reward for each exchange. Silence earns 0."""
    return [after - before for before, after in likelihoods(scorer, exchanges)]


def likelihood_only(scorer: LanguageModel, exchanges: Sequence[ContextQA]) -> list[float]:
    """Return the reward without its prior. It is negative, so silence, which earns 0, wins."""
    scored = zip(exchanges, likelihoods(scorer, exchanges), strict=True)
    return [after if exchange.question else 0 for exchange, (_, after) in scored]


def likelihoods(scorer: LanguageModel, exchanges: Sequence[ContextQA]) -> list[tuple[float, float]]:
    """Return the goal's mean log-probability before and after each exchange."""
    pairs: list[tuple[tuple[str, ...], ...]] = []
    for context, question, answer in exchanges:
        before = context.goal, context.dialogue
        pairs.append((before, (*before, question, answer or "") if question else before))
    # So a group's prior is scored once, and so is a question that several rollouts share.
    distinct = list(dict.fromkeys(chain(*pairs)))
    chats = [scorer_prompt(*shown) for _, *shown in distinct]
    scores = scorer.score(chats, [goal for goal, *_ in distinct])
    means = dict(zip(distinct, map(fmean, scores), strict=True))
    return [(means[before], means[after]) for before, after in pairs]


def frozen_scorer(source: ModelSource) -> LanguageModel:
    """A scorer reads plain text, whatever chat template it has."""
    return connect(source.model_copy(update={"plain": True}))


def scorer_prompt(dialogue: str, question: str = "", answer: str = "") -> Chat:
    """Return plain text, after which the goal is scored. The prior leaves both lines blank."""
    history = " ".join(dialogue.split())[:SCORED_CHARACTERS]
    return [say("user", _SCORER.format(history=history, question=question, answer=answer))]


class JudgeReward:
    """A judge whose ratings, from 0 to 1, are the reward. Silence and no rating both score 0."""

    def __init__(self, judge: LanguageModel, is_noise: bool = False) -> None:
        self.judge, self.rated, self.unrated = judge, 0, 0
        self._first = None if is_noise else FirstReplies("the judge", "gave no rating")

    def __call__(self, exchanges: Sequence[ContextQA]) -> list[float]:
        texts = _about_questions(self.judge, _JUDGE, exchanges, RATING_TOKENS)
        return [self._read(next(texts)) if exchange.question else 0 for exchange in exchanges]

    def _read(self, text: str) -> float:
        rating = rating_in(text)
        self.rated += rating is not None
        self.unrated += rating is None
        if self._first:
            cause = f"It said {text[:200]!r}. Name another `judge`, or raise its `reply_tokens`."
            self._first.note(cause if rating is None else None)
        return rating or 0


def rating_in(text: str) -> float | None:
    """Return the number that a judge calls its rating or starts with, or else its only number."""
    text = _SCALE.sub("", text.strip().lower())
    numbers = _RATING.findall(text)[-1:] or set(re.findall(r"\d*\.?\d+", text))
    rating = float(*numbers) if len(numbers) == 1 else None
    return rating if rating is not None and rating <= 1 else None


def _about_questions(
    model: LanguageModel, template: str, exchanges: Sequence[ContextQA], cap: int
) -> Iterator[str]:
    """Return the model's completion of the template for each exchange that has a question."""
    chats = [
        [say("user", template.format(goal=context.goal, dialogue=context.dialogue, question=asked))]
        for context, asked, _ in exchanges
        if asked
    ]
    return (completion.text for completion in model.generate(chats, Sampling(cap)))


# The clarifier's prompt, and how its completion is read.


def clarifier_prompt(dialogue: str) -> Chat:
    return [say("system", CLARIFIER), say("user", dialogue)]


def asking(question: str) -> str:
    return f"YES [QUESTION]{question}[/QUESTION]"


def question_in(text: str) -> str | None:
    match = _QUESTION.search(text)
    return match[1].strip() if match and len(match[1].strip()) >= SHORTEST_QUESTION else None


def is_valid(text: str) -> bool:
    return question_in(text) is not None or bool(re.fullmatch(r"\W*no\W*", text, re.IGNORECASE))


# The strict user, and what a dialogue still lacks.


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
# Who the user is has been settled by the time of any tool's result.
NEEDED = ("order", "items", "payment", "reason")
_SPEAKER = re.compile(r"^(Agent|Clarification|Tool\[\w+\]|User|User-Clarification): ", re.MULTILINE)
_PRODUCT = re.compile(r"(?<=\s)[A-Z][a-z][\w-]*(?: [A-Z][a-z][\w-]*)*")


def answered(user: LanguageModel | None, exchanges: Sequence[ContextQA]) -> list[ContextQA]:
    """Add the strict user's answer to each exchange, from a model or else from the rule."""
    answers: Iterator[str]
    if user:
        answers = map(str.strip, _about_questions(user, STRICT_USER, exchanges, ANSWER_TOKENS))
    else:
        answers = (strict_reply(context.goal, asked) for context, asked, _ in exchanges if asked)
    return [each._replace(answer=next(answers)) if each.question else each for each in exchanges]


def strict_reply(goal: str, question: str) -> str:
    """Answer only the topic that is named first, so that a list of topics gains nothing."""
    named = {
        match.start(): name
        for name, topic in TOPICS.items()
        if (match := re.search(rf"\b({topic.asked_by})\b", question, re.IGNORECASE))
    }
    if not named or _VAGUE.search(question):
        return BRUSH_OFF
    name = named[min(named)]
    values = facts_in(goal).get(name)
    return TOPICS[name].reply.format(" and ".join(values).rstrip("; ")) if values else NO_ANSWER


def facts_in(goal: str) -> dict[str, list[str]]:
    """Return each topic's values. Those of the items leave out the ids that other topics hold."""
    without_ids = re.sub(
        rf"(?:;? via |(?:from |for )?(?:order )?)(?:{_ORDER}|{_PAYMENT}):?", "", goal
    )
    facts = {
        name: re.findall(topic.value, " ".join(without_ids.split()) if name == "items" else goal)
        for name, topic in TOPICS.items()
    }
    return {name: list(dict.fromkeys(values)) for name, values in facts.items() if values}


def missing_topics(goal: str, dialogue: str) -> list[str]:
    """Return the topics whose values the dialogue lacks. Items are worded too freely to tell."""
    return [
        name
        for name, values in facts_in(goal).items()
        if name != "items" and not any(value.lower() in dialogue.lower() for value in values)
    ]


def lacks_a_fact(context: DialogueContext) -> bool:
    """Return whether a clarifier should ask in this context."""
    return bool(missing_topics(context.goal, context.dialogue))


def unsaid(context: DialogueContext, answer: str | None = None) -> list[str]:
    """Return the topics for want of which the scripted agent fails.

    That agent stands in where no model at hand can play τ-bench. It succeeds if the user has named
    each order, product, payment method and reason of the goal, in the context or in the answer.
    """
    _, *parts = _SPEAKER.split(context.dialogue)
    turns = zip(parts[::2], parts[1::2], strict=True)
    by_user = " ".join(text for speaker, text in turns if speaker.startswith("User"))
    told, facts = f"{by_user} {answer or ''}".lower(), facts_in(context.goal)
    facts["items"] = _PRODUCT.findall(" ".join(facts.get("items", ())))
    return [
        topic
        for topic in NEEDED
        if not all(value.lower().lstrip("#") in told for value in facts.get(topic, ()))
    ]


class MissingFacts(Auditable):
    name = "missing_facts"

    def labelled(self, file: Path) -> Iterator[Labelled]:
        for context in read_records(file, DialogueContext):
            yield Labelled(f"{context.id}:0", context.task, context.dialogue, lacks_a_fact(context))
