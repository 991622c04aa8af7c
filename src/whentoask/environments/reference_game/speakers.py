"""Players that do whatever the model writes: the prompting baselines, and the tuned models."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from whentoask.core.step import Statistics, Workspace
from whentoask.environments.reference_game import moves, prompts
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.moves import ANSWER, ASK
from whentoask.environments.reference_game.play import evaluate
from whentoask.environments.reference_game.rules import Rules, View
from whentoask.environments.reference_game.transcripts import Turn
from whentoask.models.connect import connect
from whentoask.models.interface import (
    Chat,
    Completion,
    LanguageModel,
    Sampling,
    continue_from,
    first_words_by_scoring,
)
from whentoask.models.source import ModelSource

SURE = 0.6  # the authors' threshold on the likeliest candidate's probability


def predict(
    workspace: Workspace,
    model: ModelSource,
    baseline: str | None,
    episodes: Path,
    rules: Rules,
    view: View,
    max_new_tokens: int,
    episodes_per_batch: int,
) -> Statistics:
    speaker = Speaker(connect(model), view, Sampling(max_new_tokens), baseline)
    played = evaluate(workspace, speaker, speaker.chat, episodes, rules, episodes_per_batch)
    return {"episodes": played, **speaker.model.describe()}


class Speaker:
    def __init__(
        self, model: LanguageModel, view: View, sampling: Sampling, baseline: str | None = None
    ) -> None:
        self.model, self.view, self.sampling, self.baseline = model, view, sampling, baseline

    def chat(self, state: State) -> Chat:
        instruction = prompts.INSTRUCTIONS[self.baseline] if self.baseline else None
        return prompts.chat(state, self.view, instruction)

    def __call__(self, states: Sequence[State]) -> list[Turn]:
        start = time.perf_counter()
        chats = [self.chat(state) for state in states]
        if self.baseline == "ask_if_unsure":
            turns = self._ask_if_unsure(states, chats)
        else:
            openings = [self._opening(state) if self.model.can_steer else "" for state in states]
            turns = list(map(_turn, continue_from(self.model, chats, openings, self.sampling)))
        for turn in turns:
            turn.seconds = (time.perf_counter() - start) / len(turns)
        if not self.baseline and self.model.can_steer and not states[0].exchanges:
            scores = first_words_by_scoring(self.model, chats, [ASK, ANSWER])
            for turn, (asking, answering) in zip(turns, scores, strict=True):
                turn.ask_score = asking - answering
        return turns

    def _opening(self, state: State) -> str:
        if self.baseline == "one_question":
            return ANSWER if state.exchanges else ASK
        return ANSWER if self.baseline == "answer_at_once" else ""

    def _ask_if_unsure(self, states: Sequence[State], chats: Sequence[Chat]) -> list[Turn]:
        # The question comes first, needed or not: scoring then finds the prompts already encoded.
        turns = list(
            map(_turn, continue_from(self.model, chats, [ASK] * len(chats), self.sampling))
        )
        options = [
            [moves.answer(candidate.id) for candidate in state.episode.candidates]
            for state in states
        ]
        repeated = [chat for chat, answers in zip(chats, options, strict=True) for _ in answers]
        scores = iter(
            self.model.score(repeated, [answer for answers in options for answer in answers])
        )
        for state, turn, answers in zip(states, turns, options, strict=True):
            logprobs = {answer: sum(next(scores)) for answer in answers}
            best = max(logprobs, key=logprobs.__getitem__)
            confidence = 1 / sum(
                math.exp(logprob - logprobs[best]) for logprob in logprobs.values()
            )
            turn.ask_score = 1 - confidence
            if confidence >= SURE or not state.may_ask:
                turn.said, turn.considered, turn.capped = best, [turn.said], False
        return turns


def _turn(completion: Completion) -> Turn:
    written = None if completion.logprobs is None else len(completion.logprobs)
    return Turn(
        said=completion.text,
        tokens_read=completion.prompt_tokens,
        tokens_written=written,
        capped=not completion.finished,
    )
