"""What a piece keeps of τ-bench's questions, gains and episodes, and how they are given back."""

import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from whentoask.benchmarks.taubench import reward
from whentoask.benchmarks.taubench.data import (
    ClarifierTurn,
    DialogueContext,
    DomainFiles,
    EpisodeLog,
    Gain,
)
from whentoask.benchmarks.taubench.episodes import OPENER, USER_ROLE, Conversation, EpisodeRules
from whentoask.benchmarks.taubench.simulator.domains import Domain, DomainTask, read_domain
from whentoask.benchmarks.taubench.simulator.episode import STOP, TaskEpisode
from whentoask.core.files import read_records
from whentoask.core.recording import Fields, Recorder, with_copies, without_copies
from whentoask.models.interface import Completion, ToolCall
from whentoask.models.tool_calls import arguments_of


class RecordedQuestions(Recorder):
    kind, item_at = ClarifierTurn, ("context",)
    contexts: Path

    @property
    def wording(self) -> list[str]:
        return [reward.CLARIFIER, reward.STRICT_USER]

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        for context in read_records(self.contexts, DialogueContext):
            shown = {"shown": context}
            for topic in reward.TOPICS.values():
                yield (
                    context.id,
                    shown | {"answer": reward.strict_reply(context.goal, topic.question)},
                )
            yield context.id, shown


class RecordedGains(Recorder):
    kind, item_at = Gain, ("asked", "context")
    arms: dict[str, Path]

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        for turns in self.arms.values():
            yield from (
                (turn.context, {"asked": turn}) for turn in read_records(turns, ClarifierTurn)
            )


class RecordedEpisodes(Recorder):
    """The tools' results are left out, and come back when the agent's calls are played again."""

    kind, derived = EpisodeLog, ("consulted",)
    domains: list[DomainFiles]
    characters: int | None
    play: EpisodeRules

    @property
    def wording(self) -> list[str]:
        return [USER_ROLE, OPENER, reward.CLARIFIER]

    def item_of(self, record: Fields) -> str:
        return f"{record['domain']}:{record['task']}"

    def posed(self, file: str) -> Iterator[tuple[str, Fields]]:
        for item, (_, task, policy) in self._tasks.items():
            yield item, {"instruction": task.instruction, "shown": policy}

    def hidden(self, item: str, own: Fields, given: Fields) -> Fields:
        source, messages = self.source(given), []
        for message in own["messages"]:
            is_result = message["role"] == "tool"
            messages.append(
                message | {"content": None} if is_result else without_copies(message, source)
            )
            source += message["content"] if is_result else ""
        said = without_copies(own["clarifier_said"], source)
        return own | {"messages": messages, "clarifier_said": said}

    def revealed(self, item: str, own: Fields, given: Fields) -> Fields:
        domain, task, _ = self._tasks[item]
        episode, source = TaskEpisode(domain, task, sys.maxsize), self.source(given)
        messages: list[Fields] = []
        for stored in own["messages"]:
            message = with_copies(stored, source)
            if message["role"] == "tool":
                call = _call_in(messages[-1])
                message["content"] = episode.call(call.name, arguments_of(call) or {})
                source += message["content"]
            messages.append(message)
        said = with_copies(own["clarifier_said"], source)
        return own | {"messages": messages, "clarifier_said": said}

    def completed(self, item: str, record: Fields) -> Fields:
        """Play the conversation again, for the dialogue at each point where it consults."""
        domain, task, policy = self._tasks[item]
        episode, said = TaskEpisode(domain, task, self.play.max_steps), record["clarifier_said"]
        again = Conversation(episode, policy, self.play, self.characters, full_intent=False)
        while not episode.end:
            turns = record["messages"][len(again.agent) - 1 :]
            if again.role == "clarifier":
                turns = [{"content": text} for text in said[len(again.clarifier_texts) :]]
            if not turns:  # it outgrew a window, or was filtered
                break
            stops = again.role == "user" and len(turns) == 1 and record["end"] == "stop"
            call = _call_in(turns[0]) if "tool_calls" in turns[0] else None
            text = (turns[0]["content"] or "") + STOP * stops
            again.receive(Completion(text=text, finished=True, call=call))
        return record | {"consulted": again.consulted}

    @cached_property
    def _tasks(self) -> dict[str, tuple[Domain, DomainTask, str]]:
        tasks = {}
        for files in self.domains:
            domain, policy = (
                read_domain(files.domain, files.tables),
                files.policy.read_text("utf-8"),
            )
            for at, task in files.chosen_tasks().items():
                tasks[f"{files.domain}:{at}"] = domain, task, policy
        return tasks


def _call_in(message: Fields) -> ToolCall:
    return ToolCall(**message["tool_calls"][0]["function"])
