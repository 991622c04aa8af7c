"""The two-step protocol: the model answers or asks, the user replies, the model answers."""

from collections.abc import Sequence
from pathlib import Path

from whentoask.batches import resumable
from whentoask.files import Records
from whentoask.models.connect import connect
from whentoask.models.interface import Chat, LanguageModel, Sampling, continue_from, say
from whentoask.models.source import ModelSource
from whentoask.step import Statistics, Workspace
from whentoask.studies.pacific import prompts
from whentoask.studies.pacific.dialogues import Dialogue
from whentoask.studies.pacific.prompts import ANSWER, ASK
from whentoask.studies.pacific.replies import parse
from whentoask.studies.pacific.transcripts import Transcript
from whentoask.studies.pacific.user import recorded_reply, simulated_replies


def predict(
    workspace: Workspace,
    model: ModelSource,
    user: ModelSource | None,
    dialogues: Path,
    max_new_tokens: int,
    dialogues_per_batch: int,
    control: bool,
    both_actions: bool,
) -> Statistics:
    """With `both_actions`, also play the action not chosen, which the trivial policies need."""
    simulator = connect(user) if user else None
    protocol = TwoSteps(connect(model), simulator, Sampling(max_new_tokens), control, both_actions)
    queries = resumable(
        "Predicting",
        Records(dialogues, Dialogue),
        dialogues_per_batch,
        protocol.play,
        workspace.scratch,
        workspace.out / "transcripts.jsonl",
    )
    return {"queries": queries, **protocol.model.describe()}


class TwoSteps:
    def __init__(
        self,
        model: LanguageModel,
        user: LanguageModel | None,
        sampling: Sampling,
        control: bool = False,
        both_actions: bool = False,
    ) -> None:
        self.model, self.user, self.sampling = model, user, sampling
        self.control, self.both_actions = control, both_actions

    def play(self, dialogues: Sequence[Dialogue]) -> list[Transcript]:
        """Every call goes back to the same reports, which the model therefore encodes once."""
        transcripts = self._first_step(dialogues)
        if self.model.can_steer:
            self._score_actions(transcripts)
        if self.both_actions:
            self._take_other_action(transcripts)
        self._second_step([transcript for transcript in transcripts if transcript.question])
        return transcripts

    def _first_step(self, dialogues: Sequence[Dialogue]) -> list[Transcript]:
        items = [(one.id, *item) for one in dialogues for item in prompts.histories(one)]
        chats = [[*history, say("user", query.question)] for _, history, query in items]
        openings = [""] * len(items)
        if self.control:
            chats += [[*history, say("user", query.self_contained)] for _, history, query in items]
            openings += [ANSWER if self.model.can_steer else ""] * len(items)
        said = continue_from(self.model, chats, openings, self.sampling)
        transcripts = []
        for at, (dialogue, history, query) in enumerate(items):
            asks = parse(said[at].text).asks
            transcripts.append(
                Transcript(
                    dialogue=dialogue,
                    query=query,
                    history=history,
                    first=said[at],
                    direct=None if asks else said[at],
                    question=said[at] if asks else None,
                    control=said[len(items) + at] if self.control else None,
                )
            )
        return transcripts

    def _score_actions(self, transcripts: Sequence[Transcript]) -> None:
        chats = [_asked(transcript) for transcript in transcripts for _ in (ASK, ANSWER)]
        scores = self.model.score(chats, [ASK, ANSWER] * len(transcripts))
        for transcript, ask, answer in zip(transcripts, scores[::2], scores[1::2], strict=True):
            transcript.ask_score = sum(ask) - sum(answer)

    def _take_other_action(self, transcripts: Sequence[Transcript]) -> None:
        openings = [ANSWER if transcript.question else ASK for transcript in transcripts]
        chats = [_asked(transcript) for transcript in transcripts]
        said = continue_from(self.model, chats, openings, self.sampling)
        for transcript, other in zip(transcripts, said, strict=True):
            transcript.direct = transcript.direct or other
            transcript.question = transcript.question or other

    def _second_step(self, transcripts: Sequence[Transcript]) -> None:
        queries = [transcript.query for transcript in transcripts]
        questions = [one.question.text for one in transcripts if one.question]
        if self.user:
            replies = simulated_replies(self.user, queries, questions)
        else:
            replies = [recorded_reply(query) for query in queries]
        chats = [
            [*_asked(transcript), say("assistant", question), say("user", reply)]
            for transcript, question, reply in zip(transcripts, questions, replies, strict=True)
        ]
        said = self.model.generate(chats, self.sampling)
        for transcript, reply, answer in zip(transcripts, replies, said, strict=True):
            transcript.reply, transcript.after_reply = reply, answer


def _asked(transcript: Transcript) -> Chat:
    return [*transcript.history, say("user", transcript.query.question)]
