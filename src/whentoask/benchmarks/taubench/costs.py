"""Roughly what each job asks of the clarifier, scorer, agent and user. No result depends on it."""

import math
from collections.abc import Iterator

from whentoask.benchmarks.taubench.data import TaskCounts
from whentoask.benchmarks.taubench.episodes import EPISODES_AT_ONCE, EpisodeRules
from whentoask.benchmarks.taubench.probes import CONTEXTS_PER_BATCH
from whentoask.benchmarks.taubench.reward import ANSWER_TOKENS, RATING_TOKENS
from whentoask.methods.costs import of_grpo
from whentoask.planning.arguments import KeyedArgument
from whentoask.planning.jobs import Job
from whentoask.planning.workload import (
    TURN_TOKENS,
    VERDICT,
    Batches,
    Length,
    PreparedSplit,
    Usage,
    Workload,
    is_fluent,
    length_of,
)
from whentoask.training.settings import GRPOTrainingConfig

QUESTION, WITH_THOUGHTS, ANSWER = Length(2, 22), Length(50, 400), Length(5, 25)
ASKS = 0.7  # the share of its contexts in which a clarifier asks
# As measured on the logged contexts.
INSTRUCTION_TOKENS, CONTEXT_TOKENS, SCORED_TOKENS, GOAL_TOKENS = 60, 600, 500, 100
ASKED_TOKENS = 80  # of a question, with the instruction that follows it

CONTEXTS_IN, TASKS_IN = {"train": 2_140, "held_out": 536}, {"retail": 115, "airline": 50}
CONTEXTS_OF_A_TASK = 6  # of those that are set aside for development
POLICY_TOKENS, ROLE_TOKENS = 4_000, 250  # the agent's, with its tools; and the user's
# As in τ-bench's logged episodes.
STEPS = Length(8, 16)
STEP_TOKENS = 160  # by which a step lengthens the history
TOOL_CALLS = 0.5  # of the steps
AGENT_TURN = Length(15, 60)


def contexts_in(fold: str, for_development: int | None) -> int:
    """Return the size of a fold that takes all that it can."""
    if fold == "held_out":
        return CONTEXTS_IN[fold]
    aside = CONTEXTS_OF_A_TASK * (for_development or 0)
    return aside if fold == "dev" else max(CONTEXTS_IN[fold] - aside, 1)


def sized(file: KeyedArgument, contexts: float, characters: int) -> PreparedSplit:
    """Return a file of contexts with its size. A second turn is the user's answer."""
    tokens, shared = min(CONTEXT_TOKENS, characters / 3), INSTRUCTION_TOKENS
    split = PreparedSplit(file, contexts, tokens, QUESTION, shared=shared, turns=(1, ASKS))
    return split._replace(thinking_reply=WITH_THOUGHTS)


def of_dapo(job: Job, contexts: PreparedSplit, settings: GRPOTrainingConfig) -> Workload:
    """The job's workload so far is the clarifier's turns on the development fold."""
    contexts = contexts.as_played(job.models["model"])
    usage, asks = of_grpo(contexts._replace(turns=(1,)), settings), contexts.turns[1]
    questions = [*usage.batches, *job.workload["model"].batches]
    scoring = [calls for turns in questions for calls in _likelihoods(turns, asks)]
    is_own_scorer = not job.models.keys() & {"scorer", "judge"}
    usage = usage._replace(batches=questions + scoring * is_own_scorer)
    answer = length_of(job.models.get("strict_user"), ANSWER)
    rating = length_of(job.models.get("judge"), VERDICT)
    return {
        "model": usage,
        "scorer": Usage(scoring),
        "strict_user": Usage([_replies(each, asks, answer, ANSWER_TOKENS) for each in questions]),
        "judge": Usage([_replies(each, asks, rating, RATING_TOKENS) for each in questions]),
    }


def of_questions(job: Job, contexts: PreparedSplit, cap: int, samples: int) -> Workload:
    contexts = contexts.as_played(job.models["model"])
    questions = contexts.batches(CONTEXTS_PER_BATCH, cap, samples)
    answer = length_of(job.models.get("strict_user"), ANSWER)
    answers = _replies(questions, contexts.turns[1], answer, ANSWER_TOKENS)
    return {"model": Usage([questions]), "strict_user": Usage([answers])}


def of_gains(contexts: PreparedSplit, exchanges: int) -> Usage:
    """Return the scorer's work for so many exchanges in each context."""
    return Usage(_likelihoods(contexts.batches(CONTEXTS_PER_BATCH, 0, exchanges), ASKS))


def of_episodes(
    job: Job, rules: EpisodeRules, tasks: TaskCounts, trials: int, characters: int, cap: int
) -> Workload:
    """Return each role's work, domain by domain. `characters` and `cap` are the clarifier's."""
    context = sized(job.output(), 1, characters).as_played(job.models.get("clarifier"))
    rounds = list(_rounds(job, rules, context.batches(1, cap), asks=context.turns[1]))
    calls: dict[str, list[Batches]] = {"agent": [], "user": [], "clarifier": []}
    for domain, take in tasks.items():
        count = take or TASKS_IN[domain]
        at_once = min(count, EPISODES_AT_ONCE)
        for role, batches in rounds:
            calls[role].append(batches._replace(times=trials * count / at_once, groups=at_once))
    return {role: Usage(batches) for role, batches in calls.items()}


def _replies(questions: Batches, asks: float, length: Length, cap: int) -> Batches:
    """Return the work of a strict user or a judge, who reads the share of turns that `asks`."""
    tokens = GOAL_TOKENS + questions.tokens + ASKED_TOKENS * max(questions.replies * asks, 1)
    return questions._replace(length=length, cap=cap, tokens=tokens, shared=0, share=asks)


def _likelihoods(questions: Batches, asks: float) -> list[Batches]:
    """Return the calls that score the goal, once before any question and once after each."""
    tokens = min(questions.tokens, SCORED_TOKENS) + GOAL_TOKENS
    scored = questions.scoring(QUESTION.mean + ANSWER.mean + GOAL_TOKENS)
    scored = scored._replace(cap=0, tokens=tokens, shared=0)
    return [scored._replace(replies=1, new=None), scored._replace(share=asks)]


def _rounds(
    job: Job, rules: EpisodeRules, clarifier: Batches, asks: float
) -> Iterator[tuple[str, Batches]]:
    """Yield each role's call in each round of the episodes that are still going."""
    model, has_clarifier, cap = job.models["agent"], "clarifier" in job.models, rules.max_new_tokens
    agent_turn, user_turn = length_of(model, AGENT_TURN), length_of(job.models["user"], ANSWER)
    uses_tools = is_fluent(model)  # an agent that does not never gets to the end of its task
    tool_calls = TOOL_CALLS if uses_tools else 0
    exchange = agent_turn.within(cap) + user_turn.within(cap) + TURN_TOKENS
    growth = STEP_TOKENS if uses_tools else exchange
    shape = model.entry.architecture
    window = (shape and shape.max_position_embeddings) or math.inf
    steps = min(rules.max_steps, max((window - POLICY_TOKENS - cap) / growth, 1))
    consulted = (1 if rules.consult_after_replies else tool_calls) if has_clarifier else 0
    questions = consulted * asks
    if rules.budget is not None:
        questions = min(questions, rules.budget / STEPS.mean)
    pace = 1 / (1 + questions)  # a question costs the agent a round

    agent = Batches(1, 1, 1, agent_turn, cap, exchange, POLICY_TOKENS)
    user = Batches(1, 1, 1, user_turn, cap, ROLE_TOKENS)
    yield "user", user
    for turn in range(math.ceil(steps / pace)):
        step = turn * pace
        going = pace * (STEPS.outlasts(step) if uses_tools else 1)
        history, new = exchange + step * growth, growth - agent_turn.within(cap) if turn else None
        yield "agent", agent._replace(share=going, tokens=history, new=new)
        heard = 1 - tool_calls + questions
        history, new = ROLE_TOKENS + step * heard * exchange, agent_turn.within(cap)
        yield "user", user._replace(share=min(going * heard, 1), tokens=history, new=new)
        if has_clarifier:
            yield "clarifier", clarifier._replace(share=going * consulted)
