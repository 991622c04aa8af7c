"""Roughly what questions and episodes ask of the clarifier, scorer, agent and user."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from whentoask.benchmarks.taubench.episodes import EPISODES_AT_ONCE, Play
from whentoask.benchmarks.taubench.reward import ANSWER_TOKENS, RATING_TOKENS
from whentoask.planning.workload import TURN_TOKENS, Batches, Length, Usage, Workload

QUESTION, WITH_THOUGHTS, ANSWER = Length(2, 22), Length(50, 400), Length(5, 25)
ASKS = 0.7  # the share of its contexts in which a clarifier asks
# As measured on the logged contexts.
INSTRUCTION_TOKENS, CONTEXT_TOKENS, SCORED_TOKENS, GOAL_TOKENS = 60, 600, 500, 100
ASKED_TOKENS = 80  # of a question, with the instruction that follows it

TASKS_IN = {"retail": 115, "airline": 50}
POLICY_TOKENS, ROLE_TOKENS = 4_000, 250  # the agent's, with its tools; and the user's
# As in τ-bench's logged episodes.
STEPS = Length(8, 16)
STEP_TOKENS = 160  # by which a step lengthens the history
TOOL_CALLS = 0.5  # of the steps
AGENT_TURN = Length(15, 60)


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


class RoleModels(NamedTuple):
    agent: Length
    user: Length
    uses_tools: bool  # an agent that does not never gets to the end of its task
    window: float  # the agent's
    clarifier: Batches | None  # one turn of it
    asks: float  # the share of the clarifier's turns that are questions


def episode_workload(cast: RoleModels, play: Play, tasks: list[int], trials: int) -> Workload:
    """`tasks` are counted by domain, since each domain is played apart."""
    calls: dict[str, list[Batches]] = {"agent": [], "user": [], "clarifier": []}
    for count in tasks:
        at_once = min(count, EPISODES_AT_ONCE)
        for role, batches in _in_step(cast, play):
            calls[role].append(batches._replace(times=trials * count / at_once, groups=at_once))
    return {role: Usage(batches) for role, batches in calls.items()}


def _in_step(cast: RoleModels, play: Play) -> Iterator[tuple[str, Batches]]:
    """Yield each role's call in each round of the episodes that are still going."""
    cap, tool_calls = play.max_new_tokens, TOOL_CALLS if cast.uses_tools else 0
    consulted = (1 if play.consult_after_replies else tool_calls) if cast.clarifier else 0
    exchange = cast.agent.within(cap) + cast.user.within(cap) + TURN_TOKENS
    growth = STEP_TOKENS if cast.uses_tools else exchange
    steps = min(play.max_steps, max((cast.window - POLICY_TOKENS - cap) / growth, 1))
    questions = consulted * cast.asks
    if play.budget is not None:
        questions = min(questions, play.budget / STEPS.mean)
    pace = 1 / (1 + questions)  # a question costs the agent a round

    agent = Batches(1, 1, 1, cast.agent, cap, exchange, POLICY_TOKENS)
    user = Batches(1, 1, 1, cast.user, cap, ROLE_TOKENS)
    yield "user", user
    for turn in range(math.ceil(steps / pace)):
        step = turn * pace
        going = pace * (STEPS.outlasts(step) if cast.uses_tools else 1)
        history, new = exchange + step * growth, growth - cast.agent.within(cap) if turn else None
        yield "agent", agent._replace(share=going, tokens=history, new=new)
        heard = 1 - tool_calls + questions
        history, new = ROLE_TOKENS + step * heard * exchange, cast.agent.within(cap)
        yield "user", user._replace(share=min(going * heard, 1), tokens=history, new=new)
        if cast.clarifier:
            yield "clarifier", cast.clarifier._replace(share=going * consulted)
