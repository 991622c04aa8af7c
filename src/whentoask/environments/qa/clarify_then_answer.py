"""The environment in which a model answers or asks, the user replies, and the model answers."""

import random
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import PositiveFloat, PositiveInt

from whentoask.core.errors import UserError
from whentoask.core.files import Records
from whentoask.core.recording import Fields
from whentoask.core.text.replies import read_reply
from whentoask.data.examples import Demonstration, Preference, decision_weights
from whentoask.data.predictions import Prediction
from whentoask.data.records import ANSWER, ASK, STOCK_QUESTION, PosedQuery, asking, normalise
from whentoask.environments.qa.cues import VERDICT_TOKENS
from whentoask.environments.qa.environment import EvalModels, QAEnvironment, Row
from whentoask.environments.qa.transcripts import ClarifyTranscript
from whentoask.environments.qa.users import simulated_replies, strict_reply
from whentoask.environments.rollout import BELIEF_FEATURES
from whentoask.models.interface import Chat, Completion, LanguageModel, continue_from, say
from whentoask.planning.audit import Labelled
from whentoask.planning.benchmark import PromptFormat

SELF_ASK = "In one word, was my question ambiguous or unambiguous?"


class ClarifyState(NamedTuple):
    """A query, and what has been said about it."""

    posed: PosedQuery
    actions: tuple[str, ...] = ()
    reply: str | None = None  # the user's, to the first action

    @property
    def over(self) -> bool:
        """An episode ends with an answer, with a question that gets no reply, or at two turns."""
        return len(self.actions) == (1 if self.reply is None else 2)

    @property
    def item(self) -> str:
        return self.posed.query.id

    @property
    def group(self) -> str:
        return self.posed.group

    @property
    def should_ask(self) -> bool:
        return self.posed.query.clarification is not None

    @property
    def questions(self) -> int:
        return sum(read_reply(action).asks for action in self.actions)

    @property
    def readable(self) -> bool:
        return all(read_reply(action).body for action in self.actions)


class ClarifyThenAnswer(QAEnvironment[ClarifyState]):
    """A reply starts with "Clarify:" or "Answer:". A benchmark adds its prompts and its scorer."""

    openings: ClassVar[tuple[str, str]] = ASK, ANSWER
    version = 3
    transcript: ClassVar[type[ClarifyTranscript]]
    stock_requests = (STOCK_QUESTION,)

    strict_user: bool = False  # whether the data's reply is given only to a question on target
    control: bool = False  # whether the self-contained wording is put too
    both_actions: bool = False  # whether the action that was not chosen is played too
    action_weight: PositiveFloat = 1  # in SFT's loss, of the token that decides whether to ask
    clear_per_ambiguous: PositiveInt | None = None  # the most DPO pairs of clear queries

    @property
    def prompt_format(self) -> PromptFormat:
        return PromptFormat(system=self.prompt("may_ask"), asking=[ASK], answering=ANSWER)

    @abstractmethod
    def posed(self, records: Iterable[Any], instruction: str) -> list[PosedQuery]:
        """Return each query of these records, after a history that starts with the instruction."""

    @abstractmethod
    def gold_answer(self, query: Any) -> str | None:
        """The data's own answer, written as a model should write it."""

    def reference(self, query: Any) -> str:
        """The right answer as a judge is shown it, or nothing if the data has none."""
        return " or ".join(self.right_answers(query))

    def right_answers(self, query: Any) -> list[str]:
        """Each answer that the data has, without a label."""
        return [read_reply(self.gold_answer(query) or "").body]

    @abstractmethod
    def accepts(self, query: Any, text: str) -> bool:
        """Whether this is right as the final answer to a query."""

    @abstractmethod
    def answer_reward(self, query: Any, text: str) -> float:
        """The reward for a final answer, from 0 to 1. It is half of an episode's reward."""

    # The episode.

    def starts(self, split: Path, limit: int | None) -> list[ClarifyState]:
        queries = self.posed(Records(split, self.record, limit), self.prompt("may_ask"))
        return list(map(ClarifyState, queries))

    def observe(self, state: ClarifyState) -> Chat | None:
        if state.over:
            return None
        if state.reply is None:
            return state.posed.chat
        return [*state.posed.chat, say("assistant", state.actions[0]), say("user", state.reply)]

    def step(self, states: Sequence[ClarifyState], actions: Sequence[str]) -> list[ClarifyState]:
        return [
            self._ask_user([state.posed], [action])[0]
            if not state.actions and read_reply(action).asks
            else state._replace(actions=(*state.actions, action))
            for state, action in zip(states, actions, strict=True)
        ]

    def rewards(self, states: Sequence[ClarifyState]) -> list[float]:
        """Half a point for the right action in the first turn, and half for the last turn."""
        rewards = []
        for state in states:
            first = read_reply(state.actions[0])
            right_action = first.valid and first.asks == state.should_ask
            final_answer = self.answer_reward(state.posed.query, state.actions[-1])
            rewards.append((right_action + final_answer) / 2)
        return rewards

    def _ask_user(
        self,
        asked: Sequence[PosedQuery],
        questions: Sequence[str],
        user: LanguageModel | None = None,
    ) -> list[ClarifyState]:
        """Return the states in which the user has had each question, and has replied or not."""
        queries = [posed.query for posed in asked]
        if user:
            replies = simulated_replies(user, self.prompt("user"), queries, questions)
        elif self.strict_user:
            replies = list(map(strict_reply, queries, questions))
        else:
            replies = [query.recorded_reply for query in queries]
        return list(map(ClarifyState, asked, zip(questions), replies))

    # For ArCHer and BACE.

    def may_ask(self, state: ClarifyState) -> bool:
        return not state.actions

    def is_settled(self, state: ClarifyState) -> bool:
        return bool(state.actions) or not state.should_ask

    def earned(self, state: ClarifyState) -> float:
        return self.rewards([state])[0] if state.over else 0

    def belief_features(self, state: ClarifyState, action: str | None) -> list[float]:
        """Only whether it has asked and asks. A count of readings would give the label away."""
        has_asked, asks = bool(state.actions), action is not None and read_reply(action).asks
        return [0, 0, 0, has_asked, not has_asked, *[0] * (BELIEF_FEATURES - 6), asks]

    # Evaluation. Every call goes back to the same histories, which a local model encodes once.

    def play(self, models: EvalModels, records: Sequence[Any], prompted: bool) -> list[Any]:
        transcripts = self._first_step(models, self.posed(records, self.prompt("may_ask")))
        if models.model.can_steer:
            _score_actions(models, transcripts)
            if self.both_actions:
                _take_other_action(models, transcripts)
        self._second_step(models, transcripts)
        return transcripts

    def play_after(
        self,
        first_turns: Callable[
            [Sequence[ClarifyState]], Sequence[tuple[Completion, Completion, float]]
        ],
        models: EvalModels,
        records: Sequence[Any],
    ) -> list[Any]:
        """Play on from a question and an answer for each query, and a score that asks above 0."""
        queries = self.posed(records, self.prompt("may_ask"))
        chosen = first_turns(list(map(ClarifyState, queries)))
        transcripts = []
        for posed, (question, answer, score) in zip(queries, chosen, strict=True):
            transcripts.append(
                begun := self._after_first(
                    posed, question if score > 0 else answer, ask_score=score
                )
            )
            if self.both_actions:
                begun.direct, begun.question = begun.direct or answer, begun.question or question
        self._second_step(models, transcripts)
        return transcripts

    def answer(self, models: EvalModels, records: Sequence[Any]) -> list[Any]:
        queries = self.posed(records, self.prompt("must_answer"))
        answers = _answers(models, [posed.chat for posed in queries])
        pairs = zip(queries, answers, strict=True)
        return [
            self._begun(posed, first=completion, direct=completion) for posed, completion in pairs
        ]

    def add_requests(self, models: EvalModels, transcripts: Sequence[Any]) -> None:
        for transcript in transcripts:
            transcript.question = Completion(text=asking(STOCK_QUESTION), finished=True)
        self._second_step(models, transcripts)

    def answer_again(self, models: EvalModels, chats: Sequence[Chat]) -> list[str]:
        return [completion.text for completion in _answers(models, chats)]

    def self_ask(self, models: EvalModels, transcripts: Sequence[Any]) -> list[str]:
        chats = [[*done.exchange(asks=False), say("user", SELF_ASK)] for done in transcripts]
        sampling = replace(models.sampling, max_new_tokens=VERDICT_TOKENS)
        return [completion.text for completion in models.model.generate(chats, sampling)]

    def is_right(self, transcript: Any) -> bool:
        """Say whether the first answer was right. To an ambiguous question, no answer is."""
        return not transcript.item.ambiguous and self.accepts(transcript.query, transcript.answer)

    def normalised(self, answer: str) -> str:
        return normalise(read_reply(answer).body)

    def labelled(self, file: Path) -> list[Labelled]:
        """A shortcut reads the query alone, which is seldom enough to tell if it is ambiguous."""
        return [
            Labelled(query.id, self.group_of(posed), query.question, bool(query.clarification))
            for posed in self.posed(Records(file, self.record), "")
            for query in [posed.query]
        ]

    def rows(self, file: Path) -> Iterator[Row]:
        for posed in self.posed(Records(file, self.record), ""):
            query, (system, *history) = posed.query, posed.history
            yield Row(
                id=query.id,
                group=self.group_of(posed),
                question=query.question,
                context=system["content"].strip(),
                history=history,
                ambiguous=query.clarification is not None,
                answer=self.right_answers(query),
                clarifying_question=query.gold_questions,
                reply=query.clarification.reply if query.clarification else None,
            )

    @property
    def wording(self) -> list[str]:
        return [*super().wording, SELF_ASK, f"{ASK} {STOCK_QUESTION}"]

    def given(self, file: Path) -> Iterator[tuple[str, Fields]]:
        for name in ("may_ask", "must_answer"):
            for group, history, query, _ in self.posed(
                Records(file, self.record), self.prompt(name)
            ):
                given = {"dialogue": group, "query": query, "history": history}
                yield query.id, given | {"reply": query.recorded_reply}
                yield query.id, given

    def follow_up(self, start: ClarifyState, given: Prediction) -> Chat | None:
        asked = self.transcribed(start, given).question
        return self.observe(self.step([start], [asked.text])[0]) if asked else None

    def transcribed(self, start: ClarifyState, given: Prediction) -> ClarifyTranscript:
        posed = start.posed

        def turn(text: str | None, label: str | None = ANSWER) -> Completion | None:
            if text is None:
                return None
            reply = read_reply(text)
            # An answer or a question that comes bare, in a column of its own, needs no label.
            is_bare = reply.body == text.strip() and "\n" not in reply.body
            if label and text != given.output and is_bare:
                text = f"{label} {text}"
            return Completion(text=text, finished=not given.capped, logprobs=given.logprobs)

        in_words = given.output is not None and read_reply(given.output).asks
        asks = in_words if given.asked is None else given.asked
        # Where `asked` overrules the output, the output is not the turn that was taken.
        first = turn(given.output) if asks == in_words else None
        if asks:
            reply = posed.query.recorded_reply
            # What follows a first turn in the model's own words is in its own words too.
            after = turn(given.answer, None if first else ANSWER) if reply else None
            first = first or turn(given.question or STOCK_QUESTION, ASK)
            turns = {"question": first, "reply": reply, "after_reply": after}
        else:
            first = first or turn(given.answer or "")
            turns = {"direct": turn(given.answer) or first}
        control = turn(given.self_contained)
        return self._begun(posed, first=first, control=control, ask_score=given.ask_score, **turns)

    def group_of(self, posed: PosedQuery) -> str:
        """The group that intervals resample."""
        return posed.group

    # Training.

    def demonstrations(self, records: Sequence[Any]) -> list[Demonstration]:
        posed = self.posed(records, self.prompt("may_ask"))
        return list(_demonstrations(posed, self.action_weight, self.ask_weight))

    def preferences(self, records: Sequence[Any]) -> list[Preference]:
        return _preferences(self.posed(records, self.prompt("may_ask")), self.clear_per_ambiguous)

    def example(self, transcript: Any, request: str | None) -> Demonstration:
        system, *turns = transcript.chat
        context = system["content"].removeprefix(self.prompt("must_answer"))
        return Demonstration(
            group=transcript.dialogue,
            chat=[say("system", self.prompt("may_ask") + context), *turns],
            reply=asking(request) if request else self.gold_answer(transcript.query) or "",
            first_token_weight=self.action_weight,  # not `ask_weight`: the caller sets the balance
        )

    def _begun(self, posed: PosedQuery, **turns: Any) -> ClarifyTranscript:
        return self.transcript(
            dialogue=posed.group, query=posed.query, history=posed.history, **turns
        )

    def _first_step(
        self, models: EvalModels, queries: Sequence[PosedQuery]
    ) -> list[ClarifyTranscript]:
        chats, openings = [posed.chat for posed in queries], [""] * len(queries)
        if self.control:
            chats += [
                [*posed.history, say("user", posed.query.self_contained)] for posed in queries
            ]
            openings += [ANSWER if models.model.can_steer else ""] * len(queries)
        completions = continue_from(models.model, chats, openings, models.sampling)
        firsts, controls = completions[: len(queries)], completions[len(queries) :]
        return [
            self._after_first(posed, first, control=control)
            for posed, first, control in zip_longest(queries, firsts, controls)
        ]

    def _after_first(self, posed: PosedQuery, first: Completion, **more: Any) -> ClarifyTranscript:
        action = "question" if read_reply(first.text).asks else "direct"
        return self._begun(posed, first=first, **{action: first}, **more)

    def _second_step(self, models: EvalModels, transcripts: Sequence[ClarifyTranscript]) -> None:
        """Get the user's reply to each question, and what the model says to that reply."""
        asked = [(begun, begun.question.text) for begun in transcripts if begun.question]
        queries = [PosedQuery(one.dialogue, one.history, one.query, None) for one, _ in asked]
        states = self._ask_user(queries, [question for _, question in asked], models.user)
        replied, chats = [], []
        for (transcript, _), state in zip(asked, states, strict=True):
            if chat := self.observe(state):
                transcript.reply = state.reply
                replied.append(transcript)
                chats.append(chat)
        answers = models.model.generate(chats, models.sampling)
        for transcript, answer in zip(replied, answers, strict=True):
            transcript.after_reply = answer


def _answers(models: EvalModels, chats: Sequence[Chat]) -> list[Completion]:
    opening = ANSWER if models.model.can_steer else ""
    return continue_from(models.model, chats, [opening] * len(chats), models.sampling)


def _score_actions(models: EvalModels, transcripts: Sequence[ClarifyTranscript]) -> None:
    chats = [transcript.chat for transcript in transcripts for _ in (ASK, ANSWER)]
    scores = models.model.score(chats, [ASK, ANSWER] * len(transcripts))
    for transcript, ask, answer in zip(transcripts, scores[::2], scores[1::2], strict=True):
        transcript.ask_score = sum(ask) - sum(answer)


def _take_other_action(models: EvalModels, transcripts: Sequence[ClarifyTranscript]) -> None:
    openings = [ANSWER if transcript.question else ASK for transcript in transcripts]
    chats = [transcript.chat for transcript in transcripts]
    others = continue_from(models.model, chats, openings, models.sampling)
    for transcript, other in zip(transcripts, others, strict=True):
        transcript.direct = transcript.direct or other
        transcript.question = transcript.question or other


def _demonstrations(
    posed: Sequence[PosedQuery], action_weight: float = 1, ask_weight: float | None = 1
) -> Iterator[Demonstration]:
    """The token that decides weighs `action_weight` times the weight of its kind of decision."""
    weights = decision_weights((bool(case.query.clarification) for case in posed), ask_weight)
    for case in posed:
        turns = case.exchange
        decision = action_weight * weights[bool(case.query.clarification)]
        for at in range(1, len(turns), 2):
            yield Demonstration(
                group=case.group,
                chat=case.history + turns[:at],
                reply=turns[at]["content"],
                first_token_weight=decision if at == 1 else 1,
            )


def _preferences(
    posed: Sequence[PosedQuery], clear_per_ambiguous: int | None = None
) -> list[Preference]:
    """An ambiguous query prefers its question to its final answer given at once. A clear query
    prefers its answer to a question drawn from those of the others.

    Where most queries are clear, all of them together mostly teach never to ask:
    `clear_per_ambiguous` limits how many each group gives.
    """
    questions = [case.query.clarification.question for case in posed if case.query.clarification]
    if not questions:
        raise UserError("The data for DPO has no ambiguous query. Give it more.")
    pairs = []
    for group, members in groupby(posed, lambda case: case.group):
        draw = random.Random(group)
        ambiguous: list[Preference] = []
        clear: list[Preference] = []
        for case in members:
            if case.answer is None:
                continue
            if clarification := case.query.clarification:
                chosen, rejected = asking(clarification.question), case.answer
            else:
                chosen, rejected = case.answer, asking(draw.choice(questions))
            pair = Preference(group=group, chat=case.chat, chosen=chosen, rejected=rejected)
            (ambiguous if clarification else clear).append(pair)
        if clear_per_ambiguous is not None:
            clear = draw.sample(clear, min(len(clear), clear_per_ambiguous * len(ambiguous)))
        pairs += ambiguous + clear
    return pairs
