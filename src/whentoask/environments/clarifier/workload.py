"""Roughly what a clarifier writes, and what its questions ask of those who answer and score."""

from whentoask.environments.clarifier.reward import ANSWER_TOKENS, RATING_TOKENS
from whentoask.planning.workload import Batches, Length

QUESTION, WITH_THOUGHTS, ANSWER = Length(2, 22), Length(50, 400), Length(5, 25)
ASKS = 0.7  # the share of its contexts in which a clarifier asks
# As measured on the logged contexts.
INSTRUCTION_TOKENS, CONTEXT_TOKENS, SCORED_TOKENS, GOAL_TOKENS = 60, 600, 500, 100
ASKED_TOKENS = 80  # of a question, with the instruction that follows it


def answers(questions: Batches, asks: float, length: Length, cap: int = ANSWER_TOKENS) -> Batches:
    """The strict user's replies to the share of these turns that `asks`."""
    tokens = GOAL_TOKENS + questions.tokens + ASKED_TOKENS * max(questions.replies * asks, 1)
    return questions._replace(length=length, cap=cap, tokens=tokens, shared=0, share=asks)


def ratings(questions: Batches, asks: float, length: Length) -> Batches:
    return answers(questions, asks, length, RATING_TOKENS)


def likelihoods(questions: Batches, asks: float) -> list[Batches]:
    """The goal's, once before any question and once after each."""
    tokens = min(questions.tokens, SCORED_TOKENS) + GOAL_TOKENS
    scored = questions.scoring(QUESTION.mean + ANSWER.mean + GOAL_TOKENS)
    scored = scored._replace(cap=0, tokens=tokens, shared=0)
    return [scored._replace(replies=1, new=None), scored._replace(share=asks)]
