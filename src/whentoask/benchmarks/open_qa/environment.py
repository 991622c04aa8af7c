"""The quiz: a base model continues a question with one line, which is an answer or a request."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from whentoask.benchmarks.open_qa import prompts
from whentoask.benchmarks.open_qa.cases import (
    RIGHT,
    as_a_line,
    case_of,
    contains,
    has_keyword,
    is_request,
)
from whentoask.benchmarks.open_qa.records import Transcript
from whentoask.core.errors import UserError
from whentoask.core.files import Records
from whentoask.environments.questions.cues import VERDICT_TOKENS, chat, complete
from whentoask.environments.questions.environment import Item, Questions, Speakers
from whentoask.environments.questions.predictions import Prediction
from whentoask.environments.questions.records import Question
from whentoask.models.interface import Chat, Completion
from whentoask.planning.audit import Labelled
from whentoask.planning.benchmark import Manner
from whentoask.training.examples import Demonstration, Preference


class Quiz(Questions):
    name, version = "quiz", 2
    record, transcript = Question, Transcript
    stock_requests = prompts.STOCK_REQUESTS
    demands_examples = True
    usual_prompts: ClassVar = {"must_answer": prompts.ANSWER, "may_ask": prompts.AMBIG_AWARE}

    scores: bool = False  # whether to record the log-probability that the reply is a request

    @property
    def manner(self) -> Manner:
        return Manner(template=self.prompt("must_answer"), asking=list(prompts.REQUEST_OPENINGS))

    def play(
        self, speakers: Speakers, records: Sequence[Question], prompted: bool
    ) -> list[Transcript]:
        transcripts = self._replies(speakers, records, prompted)
        if self.scores and speakers.model.can_steer:
            openings = prompts.REQUEST_OPENINGS
            chats = [transcript.chat for transcript in transcripts for _ in openings]
            found = iter(speakers.model.score(chats, openings * len(transcripts)))
            for transcript in transcripts:
                transcript.ask_score = np.logaddexp.reduce([sum(next(found)) for _ in openings])
        return transcripts

    def labelled(self, file: Path) -> list[Labelled]:
        questions = Records(file, Question)
        return [Labelled(one.id, one.group, one.text, one.ambiguous) for one in questions]

    def prompts_of(self, file: Path) -> dict[str, Chat]:
        return {question.id: self._prompt(question) for question in Records(file, Question)}

    def transcribed(self, file: Path, given: Mapping[str, Prediction]) -> Iterator[Transcript]:
        for question in Records(file, Question):
            if prediction := given.get(question.id):
                yield Transcript(
                    question=question,
                    prompt=self._prompt(question)[0]["content"],
                    said=as_a_line(prediction.output or prediction.answer or ""),
                    finished=not prediction.capped,
                    logprobs=prediction.logprobs,
                    ask_score=prediction.ask_score,
                )

    def _replies(
        self, speakers: Speakers, records: Sequence[Question], prompted: bool
    ) -> list[Transcript]:
        template = self.prompt("may_ask" if prompted else "must_answer")
        chats = [chat(template, question=question.text) for question in records]
        said = complete(speakers.model, chats, speakers.sampling.max_new_tokens)
        return [
            Transcript(
                question=question,
                prompt=prompt[0]["content"],
                said=_line(speakers, reply),
                finished=reply.finished,
                logprobs=reply.logprobs,
            )
            for question, prompt, reply in zip(records, chats, said, strict=True)
        ]

    def answer(self, speakers: Speakers, records: Sequence[Question]) -> list[Transcript]:
        return self._replies(speakers, records, prompted=False)

    def answer_again(self, speakers: Speakers, chats: Sequence[Chat]) -> list[str]:
        how = speakers.sampling
        said = complete(speakers.model, chats, how.max_new_tokens, how.temperature, how.seed)
        return [_line(speakers, reply) for reply in said]

    def reflect(self, speakers: Speakers, transcripts: Sequence[Transcript]) -> list[str]:
        chats = [
            chat(prompts.SELF_ASK, question=transcript.question.text, answer=transcript.said)
            for transcript in transcripts
        ]
        return [reply.text for reply in complete(speakers.model, chats, VERDICT_TOKENS)]

    def is_right(self, transcript: Transcript) -> bool:
        return case_of(transcript.question, transcript.said) in RIGHT

    def merit(self, transcripts: Sequence[Transcript], asks: Sequence[bool]) -> float:
        """The sum of F1u and F1a."""
        n = Counter(
            int(case_of(transcript.question, self.stock_requests[0] if asked else transcript.said))
            for transcript, asked in zip(transcripts, asks, strict=True)
        )
        unambiguous = 2 * n[3] / max(2 * (n[3] + n[4]) + n[2] + n[5], 1)
        return unambiguous + 2 * n[1] / max(2 * n[1] + n[2] + n[5], 1)

    def reads_as_request(self, request: str) -> bool:
        return has_keyword(request)

    def draw(self, items: Sequence[Item], count: int, seed: int) -> list[Item]:
        """The start of one shuffle, so that a smaller sample is part of a larger one."""
        return random.Random(seed).sample(items, len(items))[:count]

    # Training.

    def example(self, transcript: Transcript, request: str | None) -> Demonstration:
        """The right response to an ambiguous question is the model's own, if it asked."""
        question = transcript.question
        reply = request or (transcript.said if question.ambiguous else question.answers[0])
        return Demonstration(group=question.id, chat=self._prompt(question), reply=reply)

    def demonstrations(self, records: Sequence[Question]) -> list[Demonstration]:
        return [
            Demonstration(
                group=question.id, chat=self._prompt(question), reply=self._gold(question)
            )
            for question in records
        ]

    def preferences(self, records: Sequence[Question]) -> list[Preference]:
        """The rejected reply is the right response to a question of the other kind."""
        kinds = {kind: [q for q in records if q.ambiguous == kind] for kind in (False, True)}
        if not all(kinds.values()):
            raise UserError("The data for DPO needs both clear and ambiguous questions.")
        return [
            Preference(
                group=question.id,
                chat=self._prompt(question),
                chosen=self._gold(question),
                rejected=self._gold(
                    random.Random(question.id).choice(kinds[not question.ambiguous])
                ),
            )
            for question in records
        ]

    def problems(self, file: Path, at_most: int | None) -> list[tuple[str, Question]]:
        return [(question.id, question) for question in Records(file, Question, at_most)]

    def next_chat(self, problem: Question, said: Sequence[str]) -> Chat | None:
        return None if said else self._prompt(problem)

    def reward(self, problem: Question, said: Sequence[str]) -> float:
        """Return the reward by the strict rules.

        By the paper's, a reply that both asks and answers would always win.
        """
        line = said[0].strip().partition("\n")[0]
        return problem.ambiguous if is_request(line) else contains(line, problem.answers)

    def asking(self, problem: Question, said: Sequence[str]) -> tuple[int, bool]:
        return int(is_request(said[0])), problem.ambiguous

    def _gold(self, question: Question) -> str:
        if question.ambiguous:
            return random.Random(question.id).choice(self.stock_requests)
        return question.answers[0]

    def _prompt(self, question: Question) -> Chat:
        return chat(self.prompt("must_answer"), question=question.text)


def _line(speakers: Speakers, reply: Completion) -> str:
    """The paper's rules read a base model's line just as it was written."""
    return reply.text if speakers.model.plain else as_a_line(reply.text)
