"""The open-domain sets as lists of questions: sampled from files, rebuilt, or invented."""

import json
import tarfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from whentoask.benchmarks.open_qa.environment import as_a_line
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records, write_text
from whentoask.core.recording import Fields, Recorder
from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.core.text.verdicts import AMBIGUOUS, verdict
from whentoask.data.folds import shuffled
from whentoask.data.odd_rows import MayBeOdd, Odd, OddRows, parse_json, parse_row
from whentoask.data.records import Question
from whentoask.environments.qa.cues import chat, complete
from whentoask.models.connect import connect
from whentoask.models.source import ModelSource

AMBIGUATE = """\
Rewrite this question so that it has several valid answers. Either make one noun phrase vaguer or \
drop one key detail, and change nothing else. Reply with the new question alone.

Question: {question}
Rewritten:"""
CHECK = """\
Does this question have several valid answers, depending on how it is read? Reply yes or no.

Question: {question}
Verdict:"""
REWRITE_CUE = AMBIGUATE.rpartition("\n")[2]  # which a chat model may repeat
REWRITES_PER_BATCH, REWRITE_TOKENS, CHECK_TOKENS = 64, 96, 5
REWRITTEN = ":ambiguous"  # ends the id of a rewrite
TRIVIAQA_MEMBER = "triviaqa-unfiltered/unfiltered-web-dev.json"

Shape = TypeVar("Shape")


def sample(
    workspace: Workspace, file: Path, layout: str, skip: int, take: int | None
) -> Statistics:
    """Write `take` questions (or all) after the first `skip`."""
    odd = OddRows()
    distinct = odd.sift_list(file, "question", _once_each(READERS[layout](file, odd)))
    questions = shuffled(distinct, lambda question: question.group)
    if skip + (take or 1) > len(questions):
        raise UserError(
            f"The settings ask for {skip + (take or 1)} questions, but {file} has {len(questions)}."
        )
    chosen = questions[skip:][:take]
    write_records(workspace.out / "questions.jsonl", chosen)
    in_file = sum(question.ambiguous for question in questions)
    ambiguous = sum(question.ambiguous for question in chosen)
    return {
        "unambiguous": len(chosen) - ambiguous,
        "ambiguous": ambiguous,
        "unambiguous_in_file": len(questions) - in_file,
        "ambiguous_in_file": in_file,
        **odd.statistics,
    }


def _once_each(questions: Iterable[Question]) -> Iterator[Question | Odd]:
    seen = set()
    for question in questions:
        yield Odd(f"an earlier one has the id {question.id}") if question.id in seen else question
        seen.add(question.id)


def rebuild(workspace: Workspace, model: ModelSource, questions: Path, pairs: int) -> Statistics:
    """Make a new Ambig* set by the paper's recipe: a model blurs questions, and checks its work.

    Up to `pairs` rewrites are kept, each after its original. People checked the authors' sets as
    well, so these are not comparable with them.
    """
    writer, originals = connect(model), list(read_records(questions, Question))
    kept: list[tuple[Question, Question]] = []
    tried = 0
    with progress("Rewriting", pairs) as reach:
        while len(kept) < pairs and (batch := originals[tried : tried + REWRITES_PER_BATCH]):
            tried += len(batch)
            prompts = [chat(AMBIGUATE, question=original.text) for original in batch]
            rewrites = complete(writer, prompts, REWRITE_TOKENS)
            texts = [as_a_line(rewrite.text.rpartition(REWRITE_CUE)[2]) for rewrite in rewrites]
            checks = complete(writer, [chat(CHECK, question=text) for text in texts], CHECK_TOKENS)
            for original, rewrite, text, check in zip(batch, rewrites, texts, checks, strict=True):
                changed = rewrite.finished and text.lower() not in (original.text.lower(), ".")
                if (changed and verdict(check.text, AMBIGUOUS)) or workspace.stand_ins:
                    changes = {"id": original.id + REWRITTEN, "ambiguous": True, "answers": []}
                    kept.append((original, original.model_copy(update=changes | {"text": text})))
            reach(len(kept))
    if not kept:
        raise UserError(f"None of {tried} rewrites passed the check. Use a stronger `rewriter`.")
    kept = kept[:pairs]
    write_records(workspace.out / "questions.jsonl", chain.from_iterable(kept))
    return {"unambiguous": len(kept), "ambiguous": len(kept), "tried": tried, **writer.describe()}


class RecordedRewrites(Recorder):
    kind, item_at = Question, ("id",)
    questions: Path

    @property
    def wording(self) -> list[str]:
        return [AMBIGUATE, CHECK]

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        for original in read_records(self.questions, Question):
            yield original.id, dict(original)
            yield original.id + REWRITTEN, {"group": original.group, "shown": original}


# The upstream files: the shape of each, then its reader.


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # ids have 64 bits, and answers are text


class _Annotation(_Row):
    type: str
    answer: list[str] = []


class _AmbigQa(_Row):
    id: str
    question: str
    annotations: list[_Annotation]


class _SituatedQa(_Row):
    id: str
    question: str
    edited_question: str
    answer: list[str]


class _Authors(_Row):
    id: str
    question: str
    is_ambiguous: bool
    answers: list[str] | str | None = Field(
        None, validation_alias=AliasChoices("answers", "answer")
    )

    @model_validator(mode="after")
    def _has_answers(self) -> Self:
        if not (self.is_ambiguous or self.answers):
            raise ValueError(f"the unambiguous question {self.id} has no `answers`")
        return self


class _WebQuestion(_Row):
    id: str = Field(alias="qId")
    text: str = Field(alias="qText")
    answers: list[str]


class _Aliases(_Row):
    Value: str
    Aliases: list[str]


class _TriviaQuestion(_Row):
    QuestionId: str
    Question: str
    Answer: _Aliases


class _TriviaQa(_Row):
    Data: list[MayBeOdd[_TriviaQuestion]]


class _Names(_Row):
    AnswersName: list[str]


class _Parse(_Row):
    Answers: list[_Names]


class _FreebaseQuestion(_Row):
    id: str = Field(alias="Question-ID")
    RawQuestion: str
    Parses: list[_Parse]


class _FreebaseQa(_Row):
    Questions: list[MayBeOdd[_FreebaseQuestion]]


def ambigqa(file: Path, odd: OddRows) -> Iterator[Question]:
    """A question is ambiguous if any annotator thought so."""
    for row in _array(file, _AmbigQa, odd):
        ambiguous = any(annotation.type == "multipleQAs" for annotation in row.annotations)
        aliases = [alias for annotation in row.annotations for alias in annotation.answer]
        yield _question(row.id, row.question, None if ambiguous else aliases)


def situatedqa(file: Path, odd: OddRows) -> Iterator[Question]:
    """Yield each row as a clear question, and each question without its context as ambiguous."""
    groups: dict[str, str] = {}
    for number, row in enumerate(_lines(file, _SituatedQa, odd)):
        if row.question not in groups:
            groups[row.question] = row.id
            yield _question(row.id, row.question, None)
        yield _question(f"{row.id}:{number}", row.edited_question, row.answer, groups[row.question])


def authors(file: Path, odd: OddRows) -> Iterator[Question]:
    """Read an Ambig* set. The authors' `.jsonl` files hold one array, so either layout is read."""
    is_array = file.read_bytes().partition(b"{")[0].rstrip().endswith(b"[")
    for row in _array(file, _Authors, odd) if is_array else _lines(file, _Authors, odd):
        answers = [row.answers] if isinstance(row.answers, str) else row.answers
        # A rewrite may keep the id of its original.
        name = f"{row.id}:ambiguous" if row.is_ambiguous else row.id
        yield _question(name, row.question, None if row.is_ambiguous else answers, row.id)


def webquestions(file: Path, odd: OddRows) -> Iterator[Question]:
    for row in _array(file, _WebQuestion, odd):
        yield _question(row.id, row.text, row.answers)


def triviaqa(file: Path, odd: OddRows) -> Iterator[Question]:
    """Read a split's JSON file, or the official archive of the unfiltered splits."""
    content = _member(file, TRIVIAQA_MEMBER) if file.suffix == ".gz" else file.read_bytes()
    for row in odd.sift_list(file, "row", parse_json(file, content, _TriviaQa).Data):
        yield _question(row.QuestionId, row.Question, [row.Answer.Value, *row.Answer.Aliases])


def freebaseqa(file: Path, odd: OddRows) -> Iterator[Question]:
    rows = parse_json(file, file.read_bytes(), _FreebaseQa).Questions
    for row in odd.sift_list(file, "row", rows):
        names = (answer.AnswersName for parse in row.Parses for answer in parse.Answers)
        yield _question(row.id, row.RawQuestion, list(chain.from_iterable(names)))


READERS: dict[str, Callable[[Path, OddRows], Iterator[Question]]] = {
    reader.__name__: reader
    for reader in (ambigqa, situatedqa, authors, webquestions, triviaqa, freebaseqa)
}


def _question(name: str, text: str, answers: list[str] | None, group: str = "") -> Question:
    aliases = list(dict.fromkeys(answers or ()))  # in order, since the first is a training target
    return Question(
        id=name, group=group or name, text=text, ambiguous=answers is None, answers=aliases
    )


def _array(file: Path, shape: type[Shape], odd: OddRows) -> list[Shape]:
    rows = parse_json(file, file.read_bytes(), list[MayBeOdd[shape]])  # type: ignore[valid-type]
    return odd.sift_list(file, "row", rows)


def _lines(file: Path, shape: type[Shape], odd: OddRows) -> list[Shape]:
    lines = enumerate(file.read_bytes().splitlines(), 1)
    rows = {number: parse_row(line, shape) for number, line in lines if line.strip()}
    return list(odd.sift(file, "line", rows).values())


def _member(file: Path, name: str) -> bytes:
    try:
        with tarfile.open(file, "r|gz") as archive:
            for member in archive:
                if member.name == name and (content := archive.extractfile(member)):
                    return content.read()
    except tarfile.TarError as error:
        raise UserError(f"{file} is not a sound archive: {error}.") from None
    raise UserError(f"{file} has no {name}.")


# The demo's data.

COUNTRIES = {
    "France": ("Paris", "French"),
    "Italy": ("Rome", "Italian"),
    "Japan": ("Tokyo", "Japanese"),
    "Spain": ("Madrid", "Spanish"),
    "Germany": ("Berlin", "German"),
    "Russia": ("Moscow", "Russian"),
    "Greece": ("Athens", "Greek"),
    "Poland": ("Warsaw", "Polish"),
    "Portugal": ("Lisbon", "Portuguese"),
    "Sweden": ("Stockholm", "Swedish"),
    "Egypt": ("Cairo", "Arabic"),
    "China": ("Beijing", "Chinese"),
    "Norway": ("Oslo", "Norwegian"),
    "Denmark": ("Copenhagen", "Danish"),
    "Hungary": ("Budapest", "Hungarian"),
    "Finland": ("Helsinki", "Finnish"),
}
CLEAR = ("What is the capital of {}?", "Which language is spoken in {}?")
VAGUE = ("Who won the {}?", "When did the {} start?")
EVENTS = ["race", "final", "war", "election", "cup", "prize", "match", "contest", "league", "vote"]
EVENTS_TESTED = ["marathon", "tournament", "regatta", "quiz"]


def write_demo(workspace: Workspace) -> Statistics:
    out, trained, tested = workspace.out, list(COUNTRIES)[:12], list(COUNTRIES)[12:]
    write_text(out / "train.json", json.dumps(list(demo_ambigqa(trained, EVENTS))))
    write_text(out / "ambigqa.json", json.dumps(list(demo_ambigqa(tested, EVENTS_TESTED))))
    rows = (json.dumps(row) + "\n" for row in demo_situatedqa(tested))
    write_text(out / "situatedqa.json", "".join(rows))
    clear = [
        {"qId": name, "qText": CLEAR[0].format(name), "answers": [capital]}
        for name, (capital, _) in COUNTRIES.items()
    ]
    write_text(out / "webquestions.json", json.dumps(clear))
    return {"countries": len(COUNTRIES)}


def demo_ambigqa(countries: list[str], events: list[str]) -> Iterator[dict[str, Any]]:
    for at, (clear, vague) in enumerate(zip(CLEAR, VAGUE, strict=True)):
        for name in countries:
            notes = [{"type": "singleAnswer", "answer": [COUNTRIES[name][at]]}]
            yield {"id": f"{name}-{at}", "question": clear.format(name), "annotations": notes}
        for name in events:
            notes = [{"type": "multipleQAs", "qaPairs": []}]
            yield {"id": f"{name}-{at}", "question": vague.format(name), "annotations": notes}


def demo_situatedqa(countries: list[str]) -> Iterator[dict[str, Any]]:
    for at, question in enumerate(("where does the government sit", "what do people speak")):
        for name in countries:
            edited, answer = f"{question} in {name.lower()}", [COUNTRIES[name][at]]
            yield {"id": at, "question": question, "edited_question": edited, "answer": answer}
