"""Roughly what τ-bench's episodes ask of the agent, the user and the clarifier."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from whentoask.environments.clarifier.conversation import Play
from whentoask.environments.clarifier.episodes import EPISODES_AT_ONCE
from whentoask.planning.workload import TURN_TOKENS, Batches, Length, Usage, Workload

TASKS_IN = {"retail": 115, "airline": 50}
POLICY_TOKENS, INSTRUCTION_TOKENS = 4_000, 250  # the agent's, with its tools; and the user's
# As in τ-bench's logged episodes.
STEPS = Length(8, 16)
STEP_TOKENS = 160  # by which a step lengthens the history
TOOL_CALLS = 0.5  # of the steps
AGENT_TURN = Length(15, 60)


class Cast(NamedTuple):
    agent: Length
    user: Length
    uses_tools: bool  # an agent that does not never gets to the end of its task
    window: float  # the agent's
    clarifier: Batches | None  # one turn of it
    asks: float  # the share of the clarifier's turns that are questions


def episode_workload(cast: Cast, play: Play, tasks: list[int], trials: int) -> Workload:
    """`tasks` are counted by domain, since each domain is played apart."""
    calls: dict[str, list[Batches]] = {"agent": [], "user": [], "clarifier": []}
    for count in tasks:
        at_once = min(count, EPISODES_AT_ONCE)
        for role, batches in _in_step(cast, play):
            calls[role].append(batches._replace(times=trials * count / at_once, groups=at_once))
    return {role: Usage(batches) for role, batches in calls.items()}


def _in_step(cast: Cast, play: Play) -> Iterator[tuple[str, Batches]]:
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
    user = Batches(1, 1, 1, cast.user, cap, INSTRUCTION_TOKENS)
    yield "user", user
    for turn in range(math.ceil(steps / pace)):
        step = turn * pace
        going = pace * (STEPS.outlasts(step) if cast.uses_tools else 1)
        history, new = exchange + step * growth, growth - cast.agent.within(cap) if turn else None
        yield "agent", agent._replace(share=going, tokens=history, new=new)
        heard = 1 - tool_calls + questions
        history, new = INSTRUCTION_TOKENS + step * heard * exchange, cast.agent.within(cap)
        yield "user", user._replace(share=min(going * heard, 1), tokens=history, new=new)
        if cast.clarifier:
            yield "clarifier", cast.clarifier._replace(share=going * consulted)
