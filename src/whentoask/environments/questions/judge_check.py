"""Try a judge on answers that are known to be right or wrong, and refuse one that cannot tell."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.replies import read_reply
from whentoask.core.step import Statistics, Workspace
from whentoask.core.words import words
from whentoask.environments.questions.judge import (
    VERDICTS,
    Case,
    Judgement,
    graded,
    is_an_answer,
    write_verdicts,
)
from whentoask.environments.questions.queries import ANSWER
from whentoask.environments.questions.two_steps import TwoSteps
from whentoask.models.connect import connect
from whentoask.models.set_up import FIRST_REPLIES, FirstReplies
from whentoask.models.source import ModelSource

CASES = 50  # of each kind, right and wrong, at most
BAR = 0.8  # the share of each kind that the judge must get right
FEWEST_WRONG = 10  # where the data is tiny, each query gets several wrong answers
# For a query to which every other answer in the data might be right.
INVENTED = [f"{ANSWER} {text}" for text in ("banana", "a green lighthouse", "7,431 otters")]
NO_VERDICT = (
    "If that is cut off, give its entry a larger `reply_tokens`, or its `endpoint` "
    "`reasoning_tokens`. Otherwise name another `judge`, or reword `prompts.judge`."
)
SAME_MEANING = {"yes": "yes", "true": "yes", "correct": "yes", "no": "no", "false": "no"}


def check(
    workspace: Workspace, model: ModelSource, environment: TwoSteps, records: list[Path]
) -> Statistics:
    if not (right := _right_cases(environment, records)):  # so the judge will grade nothing
        return {"right_answers": 0, "wrong_answers": 0}
    wrong, grader = list(_wrong_cases(environment, right)), connect(model)
    first = FirstReplies("the judge", "gave no verdict")
    for one in [] if workspace.stand_ins else graded(grader, environment, right[:FIRST_REPLIES]):
        first.note(f"It said {one.output[:200]!r}. {NO_VERDICT}" if one.correct is None else None)
    write_verdicts(workspace, grader, environment, right + wrong)
    verdicts = list(read_records(workspace.out / VERDICTS, Judgement))
    truths = [True] * len(right) + [False] * len(wrong)
    mistakes: dict[bool, list[tuple[Any, Judgement]]] = {True: [], False: []}
    for (query, _), truth, verdict in zip(right + wrong, truths, verdicts, strict=True):
        if verdict.correct != truth:
            mistakes[truth].append((query, verdict))
    accepted, rejected = len(right) - len(mistakes[True]), len(wrong) - len(mistakes[False])
    shares = {True: accepted / len(right), False: rejected / len(wrong)}
    passed = min(shares.values()) >= BAR
    if not (passed or workspace.stand_ins):
        worse = min(shares, key=shares.__getitem__)
        raise UserError(
            f"The judge failed its check, so nothing that needs it was run. It said yes to "
            f"{accepted} of {len(right)} gold answers, and no to {rejected} of {len(wrong)} "
            f"answers that belong to other questions. It needs {BAR:.0%} of each. For example:\n"
            f"{_shown(environment, *mistakes[worse][0])}\n"
            "Name a stronger model as the study's `judge`, reword `prompts.judge`, or set "
            "`judge: null` to match the answers' words."
        )
    return {
        "right_answers": len(right),
        "right_answers_accepted": accepted,
        "wrong_answers": len(wrong),
        "wrong_answers_rejected": rejected,
        "unreadable_verdicts": sum(verdict.correct is None for verdict in verdicts),
        "bar": BAR,
        "passed": passed,
        **grader.describe(),
    }


def _right_cases(environment: TwoSteps, records: Sequence[Path]) -> list[Case]:
    """Return a sample of the queries that have an answer, each with it. Earlier files go first."""

    def shuffled(file: Path) -> list[Case]:
        cases = [
            (posed.query, posed.answer)
            for record in read_records(file, environment.record)
            for posed in environment.posed([record], "")
            if posed.answer and environment.reference(posed.query) and is_an_answer(posed.answer)
        ]
        return Random(0).sample(cases, len(cases))

    return list(islice(chain.from_iterable(map(shuffled, records)), CASES))


def _wrong_cases(environment: TwoSteps, right: Sequence[Case]) -> Iterator[Case]:
    each = -(-FEWEST_WRONG // len(right))
    for at, case in enumerate(right):
        others = [*right[at + 1 :], *right[:at]]
        answers = [other[1] for other in others if not _may_agree(environment, case, other)]
        invented = [answer for answer in INVENTED if not environment.accepts(case[0], answer)]
        yield from ((case[0], answer) for answer in [*dict.fromkeys(answers or invented)][:each])


def _may_agree(environment: TwoSteps, one: Case, other: Case) -> bool:
    """Whether the other query's answer may be right for this one too, even in other words."""
    if environment.accepts(one[0], other[1]) or environment.accepts(other[0], one[1]):
        return True
    ours, theirs = _gist(environment.reference(one[0])), _gist(read_reply(other[1]).body)
    return ours <= theirs or theirs <= ours or _gist(read_reply(one[1]).body) <= theirs


def _gist(answer: str) -> set[str]:
    """Return an answer's words or, if it starts by saying yes or no, just that."""
    said = words(answer)
    return {SAME_MEANING[said[0]]} if said and said[0] in SAME_MEANING else set(said)


def _shown(environment: TwoSteps, query: Any, verdict: Judgement) -> str:
    texts = {
        "Question": query.self_contained,
        "Reference": environment.reference(query),
        "Answer": read_reply(verdict.answer).body,
        "The judge": verdict.output,
    }
    return "\n".join(f"  {label}: {text[:200]!r}" for label, text in texts.items())
