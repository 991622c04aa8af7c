"""The benchmarks' files, each read as a list of questions."""

import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from whentoask.core.errors import UserError
from whentoask.core.json_files import parse_json
from whentoask.core.odd_rows import MayBeOdd, OddRows, parse_row
from whentoask.environments.questions.records import Question

Shape = TypeVar("Shape")
TRIVIAQA_MEMBER = "triviaqa-unfiltered/unfiltered-web-dev.json"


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
    """Ambiguous if any annotator thought so."""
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
    """An Ambig* set. The authors' `.jsonl` files hold one array, so either layout is read."""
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
    """A split's JSON file, or the official archive of the unfiltered splits."""
    content = _member(file, TRIVIAQA_MEMBER) if file.suffix == ".gz" else file.read_bytes()
    for row in odd.sift_list(file, "row", parse_json(file, content, _TriviaQa).Data):
        yield _question(row.QuestionId, row.Question, [row.Answer.Value, *row.Answer.Aliases])


def freebaseqa(file: Path, odd: OddRows) -> Iterator[Question]:
    rows = parse_json(file, file.read_bytes(), _FreebaseQa).Questions
    for row in odd.sift_list(file, "row", rows):
        names = [
            name for parsed in row.Parses for both in parsed.Answers for name in both.AnswersName
        ]
        yield _question(row.id, row.RawQuestion, names)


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
