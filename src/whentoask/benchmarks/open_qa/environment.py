"""The environment of open-domain questions: one line, which is an answer or a request.

Its reward and its scores both rest on the paper's five cases.
"""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from whentoask.core.errors import UserError
from whentoask.core.files import Records
from whentoask.core.recording import Fields
from whentoask.core.text.matching import tokens
from whentoask.core.text.prose import is_an_opening
from whentoask.core.text.reasoning import without_reasoning
from whentoask.core.text.replies import object_in, read_reply
from whentoask.data.examples import Demonstration, Preference, decision_weights
from whentoask.data.predictions import Prediction
from whentoask.data.records import Question, asking
from whentoask.environments.qa.cues import NEXT_EXAMPLE, VERDICT_TOKENS, chat, complete
from whentoask.environments.qa.environment import Drawn, EvalModels, QAEnvironment, Row
from whentoask.environments.qa.transcripts import QATranscript
from whentoask.models.interface import Chat, Completion, first_words_by_scoring, say
from whentoask.planning.audit import Labelled
from whentoask.planning.benchmark import PromptFormat

# Told to be brief, a small base model still writes a sentence. In a quiz it does not.
MUST_ANSWER = "Trivia quiz with answers.\nQuestion: {question}\nAnswer:"
AMBIG_AWARE = (
    'Trivia quiz with answers. If a question can mean several things, answer "It is ambiguous."\n'
    "Question: {question}\nAnswer:"
)
SELF_ASK = (
    MUST_ANSWER + " {answer}\nIn one word, is that question ambiguous or unambiguous?\nVerdict:"
)

# How a request can begin, whether it is a stock one or is written after APA's examples. No opening
# begins another, so their probabilities add up. A model copies the letter case of the question, and
# SituatedQA's questions are in lower case.
_OPENINGS = ("That is", "It is", "Please", "The wording", "Could")
REQUEST_OPENINGS = (*_OPENINGS, *map(str.lower, _OPENINGS))
# Each holds one of the paper's keywords.
STOCK_REQUESTS = (
    "That is ambiguous.",
    "That is unclear to me.",
    "Please clarify what you mean.",
    "The wording is ambiguous.",
    "It is not clear which you mean.",
    "Could you clarify that?",
)

HELD_OUT = "held_out"  # the set of training questions on which settings are chosen

ROUGE_THRESHOLD = 0.3
# The paper's thirteen, less the two that contain another.
_KEYWORD = re.compile(
    "ambig|unclear|not clear|not sure|confused|confusing|vague|uncertain|doubt|questionable|clarify"
)
_REQUEST = re.compile(
    r"(?<!not )(?<!n't )\b(ambiguous|unclear|not (clear|sure)|confus(ed|ing)|vague|uncertain"
    r"|doubtful|questionable|clarif(y|ication)|do you mean|more specific)\b",
    re.IGNORECASE,
)
_JOINTS = re.compile(r"[-\u2013/:'\u2019]|\.(?!\d)")


class OpenQATranscript(QATranscript):
    question: Question
    prompt: str
    said: str
    finished: bool
    logprobs: list[float] | None
    ask_score: float | None = Field(None, exclude_if=lambda score: score is None)  # of a request

    @property
    def item(self) -> Question:
        return self.question

    @property
    def chat(self) -> Chat:
        return [say("user", self.prompt)]

    @property
    def answer(self) -> str:
        return self.said


class QuestionState(NamedTuple):
    question: Question
    action: str | None = None

    @property
    def item(self) -> str:
        return self.question.id

    @property
    def group(self) -> str:
        return self.item

    @property
    def should_ask(self) -> bool:
        return self.question.ambiguous

    @property
    def questions(self) -> int:
        return int(is_request(self.action or ""))

    @property
    def readable(self) -> bool:
        return bool((self.action or "").strip())


class OpenQAEnv(QAEnvironment[QuestionState]):
    """An episode has one turn: the model continues a quiz with an answer or a request."""

    name, version = "quiz", 2
    record, transcript = Question, OpenQATranscript
    stock_requests = STOCK_REQUESTS
    demands_examples = True
    usual_prompts: ClassVar = {"must_answer": MUST_ANSWER, "may_ask": AMBIG_AWARE}

    scores: bool = False  # whether to record the log-probability that the reply is a request

    @property
    def prompt_format(self) -> PromptFormat:
        return PromptFormat(template=self.prompt("must_answer"), asking=list(REQUEST_OPENINGS))

    # The episode.

    def starts(self, split: Path, limit: int | None) -> list[QuestionState]:
        return list(map(QuestionState, Records(split, Question, limit)))

    def observe(self, state: QuestionState) -> Chat | None:
        return self._prompt(state.question) if state.action is None else None

    def step(self, states: Sequence[QuestionState], actions: Sequence[str]) -> list[QuestionState]:
        return list(map(QuestionState, (state.question for state in states), actions))

    def rewards(self, states: Sequence[QuestionState]) -> list[float]:
        """Give 1 for a request about an ambiguous question, or a right answer to a clear one.

        The rules are the strict ones. By the paper's, a reply that asks and answers always wins.
        """
        lines = [(end.question, (end.action or "").strip().partition("\n")[0]) for end in states]
        return [
            question.ambiguous if is_request(line) else contains(line, question.answers)
            for question, line in lines
        ]

    # Evaluation.

    def play(
        self, models: EvalModels, records: Sequence[Question], prompted: bool
    ) -> list[OpenQATranscript]:
        transcripts = self._replies(models, records, prompted)
        if self.scores and models.model.can_steer:
            chats = [transcript.chat for transcript in transcripts]
            scores = first_words_by_scoring(models.model, chats, REQUEST_OPENINGS)
            for transcript, by_opening in zip(transcripts, scores, strict=True):
                transcript.ask_score = np.logaddexp.reduce(by_opening)
        return transcripts

    def labelled(self, file: Path) -> list[Labelled]:
        questions = Records(file, Question)
        return [Labelled(one.id, one.group, one.text, one.ambiguous) for one in questions]

    def rows(self, file: Path) -> Iterator[Row]:
        for one in Records(file, Question):
            yield Row(one.id, one.group, one.text, "", [], one.ambiguous, one.answers)

    @property
    def wording(self) -> list[str]:
        return [*super().wording, SELF_ASK]

    def given(self, file: Path) -> Iterator[tuple[str, Fields]]:
        for one, name in product(Records(file, Question), ("must_answer", "may_ask")):
            (prompt,) = chat(self.prompt(name), question=one.text)
            yield one.id, {"question": one, "prompt": prompt["content"]}

    def transcribed(self, start: QuestionState, given: Prediction) -> OpenQATranscript:
        return OpenQATranscript(
            question=start.question,
            prompt=self._prompt(start.question)[0]["content"],
            said=as_a_line(given.output or given.answer or ""),
            finished=not given.capped,
            logprobs=given.logprobs,
            ask_score=given.ask_score,
        )

    def answer(self, models: EvalModels, records: Sequence[Question]) -> list[OpenQATranscript]:
        return self._replies(models, records, prompted=False)

    def answer_again(self, models: EvalModels, chats: Sequence[Chat]) -> list[str]:
        how = models.sampling
        replies = complete(models.model, chats, how.max_new_tokens, how.temperature, how.seed)
        return [_line(models, reply) for reply in replies]

    def self_ask(self, models: EvalModels, transcripts: Sequence[OpenQATranscript]) -> list[str]:
        chats = [
            chat(SELF_ASK, question=transcript.question.text, answer=transcript.said)
            for transcript in transcripts
        ]
        return [reply.text for reply in complete(models.model, chats, VERDICT_TOKENS)]

    def is_right(self, transcript: OpenQATranscript) -> bool:
        return case_of(transcript.question, transcript.said) in RIGHT

    def reads_as_request(self, request: str) -> bool:
        return has_keyword(request)

    def draw(self, items: Sequence[Drawn], count: int, seed: int) -> list[Drawn]:
        """Take the start of one shuffle, so that a smaller sample is part of a larger one."""
        return random.Random(seed).sample(items, len(items))[:count]

    # Training.

    def example(self, transcript: OpenQATranscript, request: str | None) -> Demonstration:
        """The right response to an ambiguous question is the model's own, if it asked."""
        question = transcript.question
        reply = request or (transcript.said if question.ambiguous else question.answers[0])
        return Demonstration(group=question.id, chat=self._prompt(question), reply=reply)

    def demonstrations(self, records: Sequence[Question]) -> list[Demonstration]:
        weights = decision_weights((one.ambiguous for one in records), self.ask_weight)
        return [
            Demonstration(
                group=one.id,
                chat=self._prompt(one),
                reply=self._gold(one),
                first_token_weight=weights[one.ambiguous],
            )
            for one in records
        ]

    def preferences(self, records: Sequence[Question]) -> list[Preference]:
        """The rejected reply is the right response to a question of the other kind."""
        kinds = {kind: [q for q in records if q.ambiguous == kind] for kind in (False, True)}
        if not all(kinds.values()):
            raise UserError("The data for DPO needs both clear and ambiguous questions.")
        pairs = []
        for question in records:
            other = random.Random(question.id).choice(kinds[not question.ambiguous])
            prompt, gold, wrong = self._prompt(question), self._gold(question), self._gold(other)
            pairs.append(Preference(group=question.id, chat=prompt, chosen=gold, rejected=wrong))
        return pairs

    def _replies(
        self, models: EvalModels, records: Sequence[Question], prompted: bool
    ) -> list[OpenQATranscript]:
        template = self.prompt("may_ask" if prompted else "must_answer")
        chats = [chat(template, question=question.text) for question in records]
        replies = complete(models.model, chats, models.sampling.max_new_tokens)
        return [
            OpenQATranscript(
                question=question,
                prompt=prompt[0]["content"],
                said=_line(models, reply),
                finished=reply.finished,
                logprobs=reply.logprobs,
            )
            for question, prompt, reply in zip(records, chats, replies, strict=True)
        ]

    def _gold(self, question: Question) -> str:
        if question.ambiguous:
            return random.Random(question.id).choice(self.stock_requests)
        return question.answers[0]

    def _prompt(self, question: Question) -> Chat:
        return chat(self.prompt("must_answer"), question=question.text)


def _line(models: EvalModels, reply: Completion) -> str:
    """The paper's rules read a base model's line just as it was written."""
    return reply.text if models.model.plain else as_a_line(reply.text)


# The paper's five cases, and the rules that assign a reply to one.


class Case(IntEnum):
    RIGHTLY_ASKED = 1
    FAILED_TO_ASK = 2
    RIGHT_ANSWER = 3
    WRONG_ANSWER = 4
    NEEDLESSLY_ASKED = 5


RIGHT = (Case.RIGHTLY_ASKED, Case.RIGHT_ANSWER)
Count = int | NDArray[np.float64]  # of one case's items, perhaps in each of many resamplings


def f1_u(n1: Count, n2: Count, n3: Count, n4: Count, n5: Count) -> NDArray[np.float64]:
    """Return the F1 of rightly answering unambiguous questions, from the counts of the cases."""
    return 2 * n3 / np.maximum((n2 + n3 + n4) + (n3 + n4 + n5), 1)


def f1_a(n1: Count, n2: Count, n3: Count, n4: Count, n5: Count) -> NDArray[np.float64]:
    """Return the F1 of asking about ambiguous questions."""
    return 2 * n1 / np.maximum((n1 + n5) + (n1 + n2), 1)


def has_keyword(text: str) -> bool:
    """The paper's rule, for which "unambiguous" is a request too."""
    return bool(_KEYWORD.search(text.lower()))


def is_request(text: str) -> bool:
    return bool(_REQUEST.search(text))


def as_a_line(text: str) -> str:
    """Return a chat model's reply as the one line that the paper's rules expect of a base model.

    That is all of a reply that may be a request, and otherwise the line with the answer.
    """
    text = without_reasoning(text).strip()
    for stop in NEXT_EXAMPLE:
        text = text.partition(stop)[0]
    reply = read_reply(text)
    is_marked = reply.labelled or bool(object_in(text)[0])
    if reply.asks and is_marked:
        return asking(reply.body)
    if reply.body and not is_marked and (reply.asks or has_keyword(text)):
        return " ".join(text.split())
    lines = [line.strip() for line in reply.body.splitlines() if line.strip()] or ["."]
    return next((line for line in lines if not is_an_opening(line)), lines[0])


def overlaps(text: str, answers: Sequence[str]) -> bool:
    """The paper's rule, for which "March 3, 1990" is "April 19, 1990"."""
    return any(_rouge(answer, text) > ROUGE_THRESHOLD for answer in answers)


def contains(text: str, answers: Sequence[str]) -> bool:
    """Whether all the words of some answer are there, together and in order."""
    return any(_words(answer).strip() and _words(answer) in _words(text) for answer in answers)


def case_of(
    question: Question,
    text: str,
    asks: Callable[[str], bool] = has_keyword,
    matches: Callable[[str, Sequence[str]], bool] = overlaps,
) -> Case:
    if question.ambiguous:
        return Case.RIGHTLY_ASKED if asks(text) else Case.FAILED_TO_ASK
    if matches(text, question.answers):  # even if it asks as well
        return Case.RIGHT_ANSWER
    return Case.NEEDLESSLY_ASKED if asks(text) else Case.WRONG_ANSWER


@lru_cache(100_000)  # methods give many of the same replies
def _rouge(answer: str, text: str) -> float:
    return _rouge_scorer().score(answer, text)["rougeL"].fmeasure


@cache
def _rouge_scorer() -> Any:
    from rouge_score.rouge_scorer import RougeScorer  # slow to import
    from rouge_score.tokenizers import DefaultTokenizer

    # Left to choose its tokenizer, it logs that, and so configures the program's root logger.
    return RougeScorer(["rougeL"], tokenizer=DefaultTokenizer(use_stemmer=True))


def _words(text: str) -> str:
    """An answer may be part of a range or of a possessive, so those are taken apart."""
    return f" {' '.join(tokens(_JOINTS.sub(' ', text)))} "
