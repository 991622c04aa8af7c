"""The two-step protocol: the model answers or asks, the user replies, the model answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from whentoask.environments.questions.queries import ANSWER, ASK, BareQuery, Posed, parse
from whentoask.environments.questions.transcripts import TwoStepTranscript
from whentoask.models.interface import LanguageModel, Sampling, continue_from, say

Transcript = TypeVar("Transcript", bound=TwoStepTranscript)
User = Callable[[Sequence[BareQuery], Sequence[str]], Sequence[str]]  # replies to questions


@dataclass(frozen=True)
class TwoSteps(Generic[Transcript]):
    kind: type[Transcript]
    model: LanguageModel
    sampling: Sampling
    user: User | None = None  # None gives the data's own replies
    control: bool = False  # whether the self-contained wording is put too
    both_actions: bool = False  # whether the action that was not chosen is played too

    def play(self, posed: Sequence[Posed]) -> list[Transcript]:
        """Every call goes back to the same histories, which the model therefore encodes once."""
        transcripts = self._first_step(posed)
        if self.model.can_steer:
            self._score_actions(transcripts)
        if self.both_actions:
            self._take_other_action(transcripts)
        self.second_step(transcripts)
        return transcripts

    def second_step(self, transcripts: Sequence[Transcript]) -> None:
        """For each that has a question, get the user's reply and what the model says to it."""
        asked = [(one, one.question.text) for one in transcripts if one.question]
        queries = [transcript.query for transcript, _ in asked]
        replies = [query.recorded_reply for query in queries]
        if self.user:
            replies = list(self.user(queries, [question for _, question in asked]))
        replied, chats = [], []
        for (transcript, question), reply in zip(asked, replies, strict=True):
            if reply is not None:
                transcript.reply = reply
                replied.append(transcript)
                chats.append([*transcript.prompt, say("assistant", question), say("user", reply)])
        said = self.model.generate(chats, self.sampling)
        for transcript, answer in zip(replied, said, strict=True):
            transcript.after_reply = answer

    def _first_step(self, posed: Sequence[Posed]) -> list[Transcript]:
        chats, openings = [one.chat for one in posed], [""] * len(posed)
        if self.control:
            chats += [[*one.history, say("user", one.query.self_contained)] for one in posed]
            openings += [ANSWER if self.model.can_steer else ""] * len(posed)
        said = continue_from(self.model, chats, openings, self.sampling)
        transcripts = []
        for at, one in enumerate(posed):
            asks = parse(said[at].text).asks
            transcripts.append(
                self.kind(
                    dialogue=one.group,
                    query=one.query,
                    history=one.history,
                    first=said[at],
                    direct=None if asks else said[at],
                    question=said[at] if asks else None,
                    control=said[len(posed) + at] if self.control else None,
                )
            )
        return transcripts

    def _score_actions(self, transcripts: Sequence[Transcript]) -> None:
        chats = [transcript.prompt for transcript in transcripts for _ in (ASK, ANSWER)]
        scores = self.model.score(chats, [ASK, ANSWER] * len(transcripts))
        for transcript, ask, answer in zip(transcripts, scores[::2], scores[1::2], strict=True):
            transcript.ask_score = sum(ask) - sum(answer)

    def _take_other_action(self, transcripts: Sequence[Transcript]) -> None:
        openings = [ANSWER if transcript.question else ASK for transcript in transcripts]
        chats = [transcript.prompt for transcript in transcripts]
        said = continue_from(self.model, chats, openings, self.sampling)
        for transcript, other in zip(transcripts, said, strict=True):
            transcript.direct = transcript.direct or other
            transcript.question = transcript.question or other
