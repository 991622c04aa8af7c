"""Play τ-bench between agent, user and clarifier: many episodes at once, each kept as it ends.

It is a generator, so that the calls of many episodes can be gathered into batches.

An endpoint that still fails after its retries stops the job. That is never a failed task.
An episode that outgrows a model's window, or whose reply is filtered, fails with that reason.
So does one in which the call to be run is malformed.
"""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from whentoask.benchmarks.taubench import prompts
from whentoask.benchmarks.taubench.data import DomainFiles, EpisodeLog
from whentoask.benchmarks.taubench.simulator.domains import read_domain, read_tool_schemas
from whentoask.benchmarks.taubench.simulator.episode import MAX_STEPS, STOP, TaskEpisode, gold_hash
from whentoask.core.batches import END, keep, kept
from whentoask.core.files import read_records
from whentoask.core.settings import Settings
from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.core.text.replies import FILTERED
from whentoask.models.connect import connect
from whentoask.models.interface import (
    Chat,
    Completion,
    LanguageModel,
    Sampling,
    ToolCall,
    generate_where_it_fits,
    say,
)
from whentoask.models.source import ModelSource
from whentoask.models.tool_calls import arguments_of, count_malformed

Role = Literal["agent", "user", "clarifier"]
Calls = Generator[tuple[Role, Chat], Completion, None]
LINES_SHOWN, LONGEST_LINE = 8, 600  # as in the logged contexts

EPISODES_AT_ONCE = 64
Cast = Mapping[Role, tuple[LanguageModel, Sampling]]


class Play(Settings):
    max_steps: PositiveInt = MAX_STEPS
    max_new_tokens: PositiveInt = 1024  # of the agent and the user
    agent_temperature: NonNegativeFloat = 0
    user_temperature: NonNegativeFloat = 1
    budget: NonNegativeInt | None = None  # of questions in an episode
    consult_after_replies: bool = False  # as well as after tool results


class Conversation:
    def __init__(
        self,
        episode: TaskEpisode,
        policy: str,
        play: Play,
        characters: int | None,
        full_intent: bool,
    ) -> None:
        """The clarifier is shown a dialogue's last `characters`. None means that there is none."""
        self.episode, self.play, self.characters = episode, play, characters
        intent = f"\n\nThe user has been told: {episode.task.instruction}" * full_intent
        self.agent: Chat = [say("system", policy + intent)]
        self.user: Chat = prompts.user_prompt(episode.task.instruction)
        self.lines: list[str] = []
        self.consulted: list[str] = []
        self.clarifier_said: list[str] = []
        self.questions = 0
        self.malformed_calls = 0
        self.capped = False

    def calls(self) -> Calls:
        yield from self._hear("User")
        while not self.episode.end:
            step = yield "agent", self.agent
            self.malformed_calls += count_malformed(step)
            if step.call:  # then its text never reaches the user
                self._call(step.call)
            else:
                self._tell("Agent", step.text)
                yield from self._hear("User")
                self.episode.respond(step.text, self.user[-1]["content"])
            if not self.episode.end and (step.call or self.play.consult_after_replies):
                yield from self._consult()

    def _consult(self) -> Calls:
        """A clarification uses no step, cannot end the episode, and tells the user no output."""
        self.consulted.append("\n".join(self.lines[-LINES_SHOWN:]))
        if self.characters and self.questions != self.play.budget:
            said = yield (
                "clarifier",
                prompts.clarifier_prompt(self.consulted[-1][-self.characters :]),
            )
            self.clarifier_said.append(said.text)
            if question := prompts.question_in(said.text):
                self.questions += 1
                self._tell("Clarification", question)
                yield from self._hear("User-Clarification")

    def _tell(self, speaker: str, text: str) -> None:
        self.agent.append(say("assistant", text))
        self.user.append(say("user", text))
        self._note(speaker, text)

    def _hear(self, speaker: str) -> Calls:
        reply = (yield "user", self.user).text.strip()
        self.user.append(say("assistant", reply))
        self.agent.append(say("user", reply.replace(STOP, "").strip() or prompts.BRUSH_OFF))
        self._note(speaker, self.agent[-1]["content"])

    def _call(self, call: ToolCall) -> None:
        name = f"call_{self.episode.steps}"
        made = {"id": name, "type": "function", "function": call.model_dump()}
        self.agent.append({"role": "assistant", "content": None, "tool_calls": [made]})
        if (arguments := arguments_of(call)) is None:
            self.episode.crash()
            return
        result = self.episode.call(call.name, arguments)
        self.agent.append({"role": "tool", "tool_call_id": name, "content": result})
        listed = ", ".join(f"{key}={value}" for key, value in arguments.items())
        self._note("Agent", f"[TOOL_CALL: {call.name}({listed})]")
        self._note(f"Tool[{call.name}]", result)

    def _note(self, speaker: str, text: str) -> None:
        self.lines.append(f"{speaker}: {text[:LONGEST_LINE]}{'...' * (len(text) > LONGEST_LINE)}")


def play_all(
    workspace: Workspace,
    agent: ModelSource,
    user: ModelSource,
    clarifier: ModelSource | None,
    clarifier_tokens: int | None,
    clarifier_temperature: float | None,
    characters: int | None,
    full_intent: bool,
    worlds: list[DomainFiles],
    trials: int,
    play: Play,
) -> Statistics:
    if agent.endpoint and not agent.endpoint.python:
        from whentoask.models.served.endpoint import EndpointModel

        EndpointModel(agent).check_tools()
    # A model of its own for each role, so that a local one keeps that role's long prompt encoded.
    cast: dict[Role, tuple[LanguageModel, Sampling]] = {
        "agent": (connect(agent), Sampling(play.max_new_tokens, play.agent_temperature)),
        "user": (connect(user), Sampling(play.max_new_tokens, play.user_temperature)),
    }
    if clarifier and clarifier_tokens:
        cast["clarifier"] = (
            connect(clarifier),
            Sampling(clarifier_tokens, clarifier_temperature or 0),
        )
    files: list[Path] = []
    for world in worlds:
        domain, tasks = read_domain(world.domain, world.tables), world.chosen_tasks()
        policy, tools = world.policy.read_text(encoding="utf-8"), read_tool_schemas([world.tools])
        for trial in range(trials):
            paths = {at: workspace.scratch / f"{world.domain}-{at}-{trial}" for at in tasks}
            files += paths.values()
            waiting = {
                at: Conversation(
                    TaskEpisode(domain, task, play.max_steps), policy, play, characters, full_intent
                )
                for at, task in tasks.items()
                if kept(paths[at]) is None
            }
            seeded: Cast = {
                role: (model, replace(sampling, seed=trial, tools=tools * (role == "agent")))
                for role, (model, sampling) in cast.items()
            }
            with progress(f"{world.domain}, trial {trial + 1}", len(waiting)) as reach:
                for done, at in enumerate(side_by_side(waiting, seeded), 1):
                    keep(paths[at], [_log(waiting[at], at, trial)])
                    reach(done)
    with (workspace.out / "episodes.jsonl").open("wb") as out:
        out.writelines(file.read_bytes().removesuffix(END) for file in files)
    logs = read_records(workspace.out / "episodes.jsonl", EpisodeLog)
    return {"episodes": len(files), "malformed_calls": sum(log.malformed_calls for log in logs)}


def side_by_side(conversations: Mapping[int, Conversation], cast: Cast) -> Iterator[int]:
    """Yield each one's number as it ends. Those that wait for the same role are one batch."""
    unstarted = ((at, conversation.calls()) for at, conversation in conversations.items())
    live: dict = {}  # number -> its calls, and the role and chat of the one that it waits for
    while True:
        for at, calls in islice(unstarted, EPISODES_AT_ONCE - len(live)):
            live[at] = calls, *next(calls)
        if not live:
            return
        for role, (model, sampling) in cast.items():
            batch = {
                at: (calls, chat) for at, (calls, wanted, chat) in live.items() if wanted == role
            }
            replies = generate_where_it_fits(model, [chat for _, chat in batch.values()], sampling)
            for (at, (calls, _)), reply in zip(batch.items(), replies, strict=True):
                if reply is None or reply.text == FILTERED:
                    conversations[at].episode.end = "filtered" if reply else "overlong"
                    del live[at]
                    yield at
                    continue
                conversations[at].capped |= not reply.finished
                try:
                    live[at] = calls, *calls.send(reply)
                except StopIteration:
                    del live[at]
                    yield at


def _log(conversation: Conversation, task: int, trial: int) -> EpisodeLog:
    episode = conversation.episode
    return EpisodeLog(
        domain=episode.domain.name,
        task=task,
        trial=trial,
        instruction=episode.task.instruction,
        messages=conversation.agent[1:],
        consulted=conversation.consulted,
        clarifier_said=conversation.clarifier_said,
        questions=conversation.questions,
        steps=episode.steps,
        end=str(episode.end),
        reward=episode.reward(),
        right_state=episode.db.hash() == gold_hash(episode.domain, episode.task),
        malformed_calls=conversation.malformed_calls,
        capped=conversation.capped,
    )
