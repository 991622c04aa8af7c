"""What SFT and DPO learn the two steps from."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from whentoask.core.errors import UserError
from whentoask.environments.questions.queries import Posed, asking
from whentoask.training.examples import Demonstration, Preference


def demonstrations(
    posed: Iterable[Posed], action_weight: float = 1, ask_weight: float = 1
) -> Iterator[Demonstration]:
    """The token that decides weighs `action_weight`, and `ask_weight` times that where it asks."""
    for case in posed:
        turns = case.exchange
        decision = action_weight * (ask_weight if case.query.clarification else 1)
        for at in range(1, len(turns), 2):
            yield Demonstration(
                group=case.group,
                chat=case.history + turns[:at],
                reply=turns[at]["content"],
                first_token_weight=decision if at == 1 else 1,
            )


def preferences(posed: Sequence[Posed], clear_per_ambiguous: int | None = None) -> list[Preference]:
    """An ambiguous query prefers its question to its final answer given at once. A clear query
    prefers its answer to a question drawn from those of the others.

    Where most queries are clear, all of them together mostly teach never to ask:
    `clear_per_ambiguous` limits how many each group gives.
    """
    questions = [case.query.clarification.question for case in posed if case.query.clarification]
    if not questions:
        raise UserError("The data for DPO has no ambiguous query. Give it more.")
    pairs = []
    for group, members in groupby(posed, lambda case: case.group):
        draw = random.Random(group)
        ambiguous: list[Preference] = []
        clear: list[Preference] = []
        for case in members:
            if case.answer is None:
                continue
            if clarification := case.query.clarification:
                chosen, rejected = asking(clarification.question), case.answer
            else:
                chosen, rejected = case.answer, asking(draw.choice(questions))
            pair = Preference(group=group, chat=case.chat, chosen=chosen, rejected=rejected)
            (ambiguous if clarification else clear).append(pair)
        if clear_per_ambiguous is not None:
            clear = draw.sample(clear, min(len(clear), clear_per_ambiguous * len(ambiguous)))
        pairs += ambiguous + clear
    return pairs
