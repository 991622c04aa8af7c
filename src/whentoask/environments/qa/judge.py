"""A model grades the final answers, once it has passed a check on answers that are known.

Its verdicts are model-labelled.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import Any

from whentoask.core.batches import resumable
from whentoask.core.errors import UserError
from whentoask.core.files import read_records
from whentoask.core.recording import Fields, Recorder
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Versioned
from whentoask.core.text.replies import read_reply
from whentoask.core.text.verdicts import CORRECT, verdict
from whentoask.core.text.words import words
from whentoask.data.records import ANSWER
from whentoask.environments.qa.clarify_then_answer import ClarifyThenAnswer
from whentoask.models.checks import FIRST_REPLIES, FirstReplies
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, LanguageModel, Sampling, say
from whentoask.models.source import ModelSource

ANSWERS_PER_BATCH = 256
JUDGE_CAP = 8  # tokens of a verdict, unless the judge's `reply_tokens` are more
VERDICTS = "judgements.jsonl"

AnswerToGrade = tuple[Any, str]  # a query, and an answer to it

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


class Judgement(Versioned):
    """A model's verdict on one answer to one query."""

    query: str
    answer: str
    output: str
    correct: bool | None  # None if the output is neither yes nor no


def judge(
    workspace: Workspace, model: ModelSource, environment: ClarifyThenAnswer, transcripts: Path
) -> Statistics:
    grader = connect(model)
    answers = {
        (transcript.query.id, answer.text): (transcript.query, answer.text)
        for transcript in read_records(transcripts, environment.transcript)
        for answer in (transcript.direct, transcript.after_reply, transcript.control)
        if answer and is_an_answer(answer.text) and environment.reference(transcript.query)
    }
    count = write_verdicts(workspace, grader, environment, [*answers.values()])
    return {"answers": count, "labels": "model-labelled", **grader.describe()}


def write_verdicts(
    workspace: Workspace,
    grader: LanguageModel,
    environment: ClarifyThenAnswer,
    cases: Sequence[AnswerToGrade],
) -> int:
    """Write a `Judgement` for each case, in order, and return their number."""
    grade, out = partial(graded, grader, environment), workspace.out / VERDICTS
    return resumable("Judging", cases, ANSWERS_PER_BATCH, grade, workspace.scratch, out)


def graded(
    grader: LanguageModel, environment: ClarifyThenAnswer, cases: Sequence[AnswerToGrade]
) -> list[Judgement]:
    def request(query: Any, answer: str) -> Chat:
        case = f"Question: {query.self_contained}\nReference: {environment.reference(query)}"
        given = read_reply(answer).body
        return [say("user", f"{environment.prompt('judge')}\n\n{case}\nAnswer: {given}")]

    outputs = grader.generate([request(*case) for case in cases], Sampling(JUDGE_CAP))
    return [
        Judgement(
            query=query.id, answer=answer, output=out.text, correct=verdict(out.text, CORRECT)
        )
        for (query, answer), out in zip(cases, outputs, strict=True)
    ]


def is_an_answer(text: str) -> bool:
    """A question or a blank is wrong without a judge, which might well pass it."""
    reply = read_reply(text)
    return bool(reply.body) and not reply.asks


def read_verdicts(file: Path | None) -> dict[tuple[str, str], bool | None]:
    """By the query's id and the answer."""
    judgements = read_records(file, Judgement) if file else ()
    return {(judgement.query, judgement.answer): judgement.correct for judgement in judgements}


def check(
    workspace: Workspace, model: ModelSource, environment: ClarifyThenAnswer, records: list[Path]
) -> Statistics:
    if not (right := _right_cases(environment, records)):  # so the judge will grade nothing
        return {"right_answers": 0, "wrong_answers": 0}
    wrong, grader = list(_wrong_cases(environment, right)), connect(model)
    if not workspace.stand_ins:
        first = FirstReplies("the judge", "gave no verdict")
        for one in graded(grader, environment, right[:FIRST_REPLIES]):
            fault = f"It said {one.output[:200]!r}. {NO_VERDICT}"
            first.note(fault if one.correct is None else None)
    write_verdicts(workspace, grader, environment, right + wrong)
    verdicts = list(read_records(workspace.out / VERDICTS, Judgement))
    truths = [True] * len(right) + [False] * len(wrong)
    mistakes: dict[bool, list[tuple[Any, Judgement]]] = {True: [], False: []}
    for (query, _), truth, judgement in zip(right + wrong, truths, verdicts, strict=True):
        if judgement.correct != truth:
            mistakes[truth].append((query, judgement))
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


class RecordedVerdicts(Recorder):
    kind, item_at = Judgement, ("query",)
    environment: ClarifyThenAnswer
    transcripts: Path

    @property
    def wording(self) -> list[str]:
        return self.environment.wording

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        for one in read_records(self.transcripts, self.environment.transcript):
            yield one.query.id, {"shown": [one.history, one.query]}


class RecordedCheck(Recorder):
    kind, item_at = Judgement, ("query",)
    environment: ClarifyThenAnswer
    records: list[Path]

    @property
    def wording(self) -> list[str]:
        return self.environment.wording

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        right = _right_cases(self.environment, self.records)
        for query, answer in chain(right, _wrong_cases(self.environment, right)):
            yield query.id, {"answer": answer, "shown": query}


def _right_cases(environment: ClarifyThenAnswer, records: Sequence[Path]) -> list[AnswerToGrade]:
    """Return a sample of the queries that have an answer, each with it. Earlier files go first."""

    def shuffled(file: Path) -> list[AnswerToGrade]:
        cases = [
            (posed.query, posed.answer)
            for record in read_records(file, environment.record)
            for posed in environment.posed([record], "")
            if posed.answer and environment.reference(posed.query) and is_an_answer(posed.answer)
        ]
        return Random(0).sample(cases, len(cases))

    return list(islice(chain.from_iterable(map(shuffled, records)), CASES))


def _wrong_cases(
    environment: ClarifyThenAnswer, right: Sequence[AnswerToGrade]
) -> Iterator[AnswerToGrade]:
    each = -(-FEWEST_WRONG // len(right))
    for at, case in enumerate(right):
        others = [*right[at + 1 :], *right[:at]]
        answers = [other[1] for other in others if not _may_agree(environment, case, other)]
        invented = [answer for answer in INVENTED if not environment.accepts(case[0], answer)]
        yield from ((case[0], answer) for answer in [*dict.fromkeys(answers or invented)][:each])


def _may_agree(environment: ClarifyThenAnswer, one: AnswerToGrade, other: AnswerToGrade) -> bool:
    """Whether the other query's answer may be right for this one too, even in other words."""
    if environment.accepts(one[0], other[1]) or environment.accepts(other[0], one[1]):
        return True
    ours, theirs = _gist(environment.reference(one[0])), _gist(read_reply(other[1]).body)
    return ours <= theirs or theirs <= ours or _gist(read_reply(one[1]).body) <= theirs


def _gist(answer: str) -> set[str]:
    """Return an answer's words or, if it starts by saying yes or no, just that."""
    its = words(answer)
    return {SAME_MEANING[its[0]]} if its and its[0] in SAME_MEANING else set(its)


def _shown(environment: ClarifyThenAnswer, query: Any, verdict: Judgement) -> str:
    texts = {
        "Question": query.self_contained,
        "Reference": environment.reference(query),
        "Answer": read_reply(verdict.answer).body,
        "The judge": verdict.output,
    }
    return "\n".join(f"  {label}: {text[:200]!r}" for label, text in texts.items())
