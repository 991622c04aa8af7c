"""Roughly what each method asks of its language models. No result depends on this."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from whentoask.environments.qa.cues import VERDICT_TOKENS
from whentoask.planning.workload import (
    FREELY,
    TURN_TOKENS,
    Batches,
    PreparedSplit,
    Usage,
    in_passes,
)
from whentoask.training.settings import GRPOTrainingConfig, TrainingConfig

if TYPE_CHECKING:
    from whentoask.methods.critics import ActorCriticTraining, CriticTraining, Proposals

# From the first turns of one pass over the development fold, the share of its episodes that reach
# each turn, and the number of snapshots.
CostOfSnapshots = Callable[[Batches, Sequence[float], int], list[Batches]]


def of_snapshots(first: Batches, turns: Sequence[float], snapshots: int) -> list[Batches]:
    return first._replace(times=(snapshots + 1) * first.times).in_turns(turns)


def of_critics_snapshots(
    first: Batches, turns: Sequence[float], snapshots: int, proposals: Proposals, is_repeat: bool
) -> list[Batches]:
    """The SFT model plays once. The critics all meet much the same states, which are stored."""
    met = FREELY[: len(turns)]
    chosen = first.in_turns(unstored(met) if is_repeat else met)
    return first.in_turns(turns) + [each for turn in chosen for each in forks(turn, proposals)]


def steps_of(data: PreparedSplit, settings: TrainingConfig) -> int:
    return settings.epochs * math.ceil(data.groups / settings.groups_per_step)


def of_sft(examples: PreparedSplit, settings: TrainingConfig) -> Usage:
    learnt = examples.learnt(settings.groups_per_step, examples.exchange_tokens)
    return Usage(learnt=settings.epochs * learnt, lessons=steps_of(examples, settings))


def of_dpo(pairs: PreparedSplit, settings: TrainingConfig) -> Usage:
    rejected = pairs.items_per_group * sum(pairs.turns) * pairs.reply.mean
    tokens = settings.epochs * pairs.learnt(
        settings.groups_per_step, pairs.exchange_tokens + rejected
    )
    return Usage(learnt=tokens, compared=tokens)


def of_grpo(data: PreparedSplit, settings: GRPOTrainingConfig) -> Usage:
    """What it takes to play each step's rollouts and to learn from them, if no step is left out."""
    size, cap = settings.groups_per_step, settings.max_new_tokens
    first = data.batches(size, cap, settings.rollouts)
    rollouts = first._replace(times=settings.epochs * first.times).in_turns(data.turns)
    # Rollouts that began alike hear the same reply, so they go on sharing.
    replies = data.reply.in_a_tree(settings.rollouts, cap)
    heard = TURN_TOKENS * replies / data.reply.within(cap)
    tokens_added = data.items_per_group * (sum(data.turns) * (replies + heard) - heard)
    tokens = settings.epochs * data.learnt(size, tokens_added)
    # The reference model reads them too, and so does the policy before it makes several updates.
    readings = bool(settings.beta) + (settings.updates_per_batch > 1)
    return Usage(rollouts, settings.updates_per_batch * tokens, readings * tokens)


def with_samples(samples: int, answers: Batches) -> list[Batches]:
    return [answers, answers._replace(replies=answers.replies * samples, new=0)]


def with_verdicts(answers: Batches) -> list[Batches]:
    return [answers, answers._replace(cap=VERDICT_TOKENS, new=TURN_TOKENS)]


def forks(turn: Batches, proposals: Proposals) -> list[Batches]:
    """Propose questions and answers in the place of this turn, and read each for the critic."""
    # A state that is reached at all gets all of its proposals.
    states = turn.groups * turn.share
    proposed = turn._replace(
        times=turn.times * min(states, 1),
        groups=max(states, 1),
        replies=2 * proposals.samples * turn.replies,
        cap=proposals.max_new_tokens,
        share=1,
    )
    return [proposed, proposed.scoring(1)]


def unstored(turns: Sequence[float]) -> list[float]:
    """What is left of these turns to a second critic: half of the states after a question."""
    return [0, *(share / 2 for share in turns[1:])]


def of_bace(
    data: PreparedSplit, settings: CriticTraining, proposals: Proposals, is_repeat: bool
) -> Usage:
    """A state costs something only the first time that any critic of its model meets it."""
    turns, cap, calls = FREELY[: len(data.turns)], proposals.max_new_tokens, []
    warm = min(settings.warm_episodes, data.items)
    if warm and not is_repeat:
        # The warm start tries a question at every state, and goes on from there by a coin.
        first = data._replace(items=warm, items_per_group=1, tokens=data.group_tokens)
        calls += first.batches(settings.warm_batch, cap).in_turns([1, *turns[:-1]])
    drawn = min(settings.episodes_per_round, data.items)
    unseen = 1 - warm / data.items
    for _ in range(settings.rounds):
        played = Batches(1, drawn, 1, data.reply, cap, data.group_tokens, data.shared, share=unseen)
        calls += played.in_turns(unstored(turns) if is_repeat else turns)
        unseen *= 1 - drawn / data.items
    return Usage([each for turn in calls for each in forks(turn, proposals)])


def of_archer(data: PreparedSplit, settings: ActorCriticTraining) -> Usage:
    cap, samples, calls, learnt = settings.max_new_tokens, settings.samples, [], 0.0
    for step in range(1, settings.rounds + 1):
        calls += _drawn(data, settings.episodes_per_round, cap).in_turns(data.turns)
        stored = min(step * settings.episodes_per_round * sum(data.turns), settings.buffer)
        replayed = min(settings.replayed, stored)
        states = _drawn(data, replayed, cap)
        # The frozen model reads each state, its action, and what the actor says now.
        read = states._replace(tokens=states.tokens + states.replies * data.reply.within(cap))
        read = read.scoring(data.reply.in_a_tree(samples, cap))
        calls += [states._replace(replies=samples * states.replies), read]
        if step > settings.warm_rounds:
            part = _drawn(data, replayed / settings.actor_steps, cap)
            tokens_added = data.reply.in_a_tree(samples * part.replies, cap)
            # A state after the first has a history of its own.
            later = part.replies * (1 - 1 / sum(data.turns))
            tokens_added += later * (data.reply.within(cap) + TURN_TOKENS)
            tokens = in_passes(part.shared, part.groups * in_passes(part.tokens, tokens_added))
            learnt += settings.actor_steps * tokens
    return Usage(calls, learnt, learnt if settings.beta else 0)


def _drawn(data: PreparedSplit, items: float, cap: int) -> Batches:
    """One call for so many items, drawn with replacement. Those of a group share its prompt."""
    groups = data.groups * (1 - (1 - min(1 / data.groups, 1)) ** items)
    return Batches(1, groups, items / groups, data.reply, cap, data.group_tokens, data.shared)
