"""Is the user's reply used? Each ambiguous query is answered with it, and in three other ways.

The clarifying question is the data's own, and the answer is a span, which needs no arithmetic. So
a wrong answer is down to neither the asking nor the sums.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from whentoask.benchmarks.pacific.data import Dialogue, PacificQuery
from whentoask.benchmarks.pacific.environment import official_score, pose
from whentoask.core.batches import resumable
from whentoask.core.files import read_records
from whentoask.core.recording import Fields, Recorder
from whentoask.core.step import Statistics, Workspace
from whentoask.core.stored import Versioned
from whentoask.core.text.replies import read_reply
from whentoask.core.text.words import plain_number
from whentoask.data.folds import shuffled
from whentoask.data.records import ANSWER, PosedQuery
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, Completion, Sampling, continue_from, say
from whentoask.models.source import ModelSource

DATASET = "pacific_spans"
SPANS = ("span", "multi-span")

_WORD = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|[^\W\d_]+")
_IGNORED = re.compile(r"an?|the|(thousand|million|billion|percent)s?")
_YEAR = re.compile(r"(19|20)\d\d")


class Attempt(Versioned):
    dialogue: str
    query: PacificQuery
    condition: str
    chat: Chat
    said: Completion

    @property
    def is_right(self) -> bool:
        gold, reply = self.query.gold, read_reply(self.said.text)
        spans = gold.answer if isinstance(gold.answer, list) else []
        return official_score(self.said.text, gold)[0] == 1 or (
            not reply.asks and gives_the_spans(reply.body, spans, self.query.self_contained)
        )


def predict(
    workspace: Workspace, model: ModelSource, dialogues: Path, max_new_tokens: int, batch: int
) -> Statistics:
    chosen = _suitable(dialogues)
    strangers, policy = _replies_of_others(chosen), connect(model)

    def attempts(some: Sequence[Dialogue]) -> list[Attempt]:
        cases = _cases(some, strangers)
        openings = [ANSWER if policy.can_steer else ""] * len(cases)
        sampling = Sampling(max_new_tokens)
        answers = continue_from(policy, [chat for *_, chat in cases], openings, sampling)
        return [
            Attempt(dialogue=posed.group, query=posed.query, condition=name, chat=chat, said=answer)
            for (posed, name, chat), answer in zip(cases, answers, strict=True)
        ]

    out = workspace.out / "attempts.jsonl"
    count = resumable("Answering", chosen, batch, attempts, workspace.scratch, out)
    return {"attempts": count, **policy.describe()}


class RecordedAttempts(Recorder):
    kind, item_at = Attempt, ("query", "id")
    dialogues: Path

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        chosen = _suitable(self.dialogues)
        for posed, _, chat in _cases(chosen, _replies_of_others(chosen)):
            yield posed.query.id, {"dialogue": posed.group, "query": posed.query, "chat": chat}


def _suitable(dialogues: Path) -> list[Dialogue]:
    return [one for one in read_records(dialogues, Dialogue) if any(map(_suits, one.queries))]


def _cases(
    dialogues: Sequence[Dialogue], strangers: dict[str, str]
) -> list[tuple[PosedQuery, str, Chat]]:
    return [
        (posed, *way)
        for posed in pose(dialogues)
        if isinstance(posed.query, PacificQuery) and _suits(posed.query)
        for way in _ways(posed, strangers[posed.query.id])
    ]


def _suits(query: PacificQuery) -> bool:
    return bool(query.clarification) and query.gold.answer_type in SPANS


def _ways(posed: PosedQuery, strangers_reply: str) -> Iterator[tuple[str, Chat]]:
    *asked, reply, _ = posed.exchange
    yield "true_reply", [*posed.history, *asked, reply]
    yield "shuffled_reply", [*posed.history, *asked, say("user", strangers_reply)]
    yield "no_reply", posed.chat
    yield "self_contained", [*posed.history, say("user", posed.query.self_contained)]


def _replies_of_others(dialogues: Sequence[Dialogue]) -> dict[str, str]:
    """For each query, the next reply that differs from its own, in a fixed random order."""
    queries = [query for dialogue in dialogues for query in dialogue.queries if _suits(query)]
    order = shuffled(queries, lambda query: query.id)
    replies = [str(query.recorded_reply) for query in order]
    return {
        query.id: next((other for other in replies[at:] + replies if other != replies[at]), "")
        for at, query in enumerate(order)
    }


def gives_the_spans(answer: str, spans: Sequence[str], question: str) -> bool:
    """The answer has each span, and no rival figure, so that listing every reading earns nothing.

    Where the answer is a year, the rivals are other years. Elsewhere they are figures that are
    neither years nor in the question.
    """
    written, wanted = _words(answer), [_words(span) for span in spans]
    gold = {word for span in wanted for word in span}
    figures = {word for word in written if word[0].isdigit()} - gold
    if all(len(span) == 1 and _YEAR.fullmatch(span[0]) for span in wanted):
        rivals = {figure for figure in figures if _YEAR.fullmatch(figure)}
    else:
        rivals = {figure for figure in figures if not _YEAR.fullmatch(figure)}
        rivals -= set(_words(question))
    return bool(gold) and not rivals and all(_has(written, span) for span in wanted)


def _words(text: str) -> list[str]:
    words = _WORD.findall(text.lower())
    return [plain_number(word) for word in words if not _IGNORED.fullmatch(word)]


def _has(words: list[str], span: list[str]) -> bool:
    return f" {' '.join(span)} " in f" {' '.join(words)} "
