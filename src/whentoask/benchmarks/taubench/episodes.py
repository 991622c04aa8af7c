"""Episodes of τ-bench between agent, user and clarifier: many at once, each kept as it ends.

An endpoint that still fails after its retries stops the job. That is never a failed task.
An episode that outgrows a model's window, or whose reply is filtered, fails with that reason.
So does one in which the call to be run is malformed.
"""

from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from whentoask.benchmarks.taubench.data import DomainFiles, EpisodeLog
from whentoask.benchmarks.taubench.reward import BRUSH_OFF, clarifier_prompt, question_in
from whentoask.benchmarks.taubench.simulator.domains import read_domain, read_tool_schemas
from whentoask.benchmarks.taubench.simulator.episode import MAX_STEPS, STOP, TaskEpisode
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
ModelCalls = Generator[tuple[Role, Chat], Completion, None]
Participants = Mapping[Role, tuple[LanguageModel, Sampling]]

EPISODES_AT_ONCE = 64
LINES_SHOWN, LONGEST_LINE = 8, 600  # as in the logged contexts
OPENER = "Hi! How can I help you today?"
USER_ROLE = f"""\
You are a customer, talking to a service agent. This is your situation: {{instruction}}

Write one line each turn, in your own words and in character. Tell the agent only what it needs \
for the step at hand. If it asks for something that you were not given, say that you forget. \
Once all that you want is done, write {STOP} and nothing else."""


class EpisodeRules(Settings):
    max_steps: PositiveInt = MAX_STEPS
    max_new_tokens: PositiveInt = 1024  # of the agent and the user
    agent_temperature: NonNegativeFloat = 0
    user_temperature: NonNegativeFloat = 1
    budget: NonNegativeInt | None = None  # of questions in an episode
    consult_after_replies: bool = False  # as well as after tool results


def run_episodes(
    workspace: Workspace,
    agent: ModelSource,
    user: ModelSource,
    clarifier: ModelSource | None,
    clarifier_tokens: int | None,
    clarifier_temperature: float | None,
    characters: int | None,
    full_intent: bool,
    domains: list[DomainFiles],
    trials: int,
    play: EpisodeRules,
) -> Statistics:
    """Play each chosen task `trials` times. With `full_intent`, the agent is told the task."""
    if agent.endpoint and not agent.endpoint.python:
        from whentoask.models.served.endpoint import EndpointModel

        EndpointModel(agent).check_tools()
    # A model of its own for each role, so that a local one keeps that role's long prompt encoded.
    models: dict[Role, tuple[LanguageModel, Sampling]] = {
        "agent": (connect(agent), Sampling(play.max_new_tokens, play.agent_temperature)),
        "user": (connect(user), Sampling(play.max_new_tokens, play.user_temperature)),
    }
    if clarifier and clarifier_tokens:
        sampling = Sampling(clarifier_tokens, clarifier_temperature or 0)
        models["clarifier"] = connect(clarifier), sampling
    parts: list[Path] = []
    for files in domains:
        domain, tasks = read_domain(files.domain, files.tables), files.chosen_tasks()
        policy, tools = files.policy.read_text(encoding="utf-8"), read_tool_schemas([files.tools])
        for trial in range(trials):
            paths = {at: workspace.scratch / f"{domain.name}-{at}-{trial}" for at in tasks}
            parts += paths.values()
            waiting = {
                at: Conversation(
                    TaskEpisode(domain, task, play.max_steps), policy, play, characters, full_intent
                )
                for at, task in tasks.items()
                if kept(paths[at]) is None
            }
            participants: Participants = {
                role: (model, replace(sampling, seed=trial, tools=tools if role == "agent" else []))
                for role, (model, sampling) in models.items()
            }
            with progress(f"{domain.name}, trial {trial + 1}", len(waiting)) as reach:
                for done, at in enumerate(_in_batches(waiting, participants), 1):
                    keep(paths[at], [waiting[at].log(at, trial)])
                    reach(done)
    with (workspace.out / "episodes.jsonl").open("wb") as out:
        out.writelines(part.read_bytes().removesuffix(END) for part in parts)
    logs = read_records(workspace.out / "episodes.jsonl", EpisodeLog)
    return {"episodes": len(parts), "malformed_calls": sum(log.malformed_calls for log in logs)}


class Conversation:
    """One episode's chats. It waits for the model of `role` to complete `prompt`.

    Its course is written as a generator, so that the calls of many can be gathered into batches.
    """

    def __init__(
        self,
        episode: TaskEpisode,
        policy: str,
        rules: EpisodeRules,
        characters: int | None,
        full_intent: bool,
    ) -> None:
        """The clarifier is shown a dialogue's last `characters`. None means that there is none."""
        self.episode, self.rules, self.characters = episode, rules, characters
        instruction = episode.task.instruction
        intent = f"\n\nThe user has been told: {instruction}" if full_intent else ""
        self.agent: Chat = [say("system", policy + intent)]
        # In the user's chat the roles are swapped: the agent's words are its "user" turns.
        self.user: Chat = [
            say("system", USER_ROLE.format(instruction=instruction)),
            say("user", OPENER),
        ]
        self.lines: list[str] = []
        self.consulted: list[str] = []
        self.clarifier_texts: list[str] = []
        self.questions = 0
        self.malformed_calls = 0
        self.capped = False
        self._calls = self._course()
        self.role, self.prompt = next(self._calls)

    def receive(self, completion: Completion | None) -> None:
        """Go on to the next call, or to the episode's end. None is for an overlong prompt."""
        if completion is None or completion.text == FILTERED:
            self.episode.end = "filtered" if completion else "overlong"
            return
        self.capped |= not completion.finished
        with suppress(StopIteration):  # the episode has ended
            self.role, self.prompt = self._calls.send(completion)

    def log(self, task: int, trial: int) -> EpisodeLog:
        episode = self.episode
        return EpisodeLog(
            domain=episode.domain.name,
            task=task,
            trial=trial,
            instruction=episode.task.instruction,
            messages=self.agent[1:],
            consulted=self.consulted,
            clarifier_said=self.clarifier_texts,
            questions=self.questions,
            steps=episode.steps,
            end=str(episode.end),
            reward=episode.reward(),
            right_state=episode.has_right_state(),
            malformed_calls=self.malformed_calls,
            capped=self.capped,
        )

    def _course(self) -> ModelCalls:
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
            if not self.episode.end and (step.call or self.rules.consult_after_replies):
                yield from self._consult()

    def _consult(self) -> ModelCalls:
        """A clarification uses no step, cannot end the episode, and tells the user no output."""
        self.consulted.append(dialogue := "\n".join(self.lines[-LINES_SHOWN:]))
        if self.characters and self.questions != self.rules.budget:
            completion = yield "clarifier", clarifier_prompt(dialogue[-self.characters :])
            self.clarifier_texts.append(completion.text)
            if question := question_in(completion.text):
                self.questions += 1
                self._tell("Clarification", question)
                yield from self._hear("User-Clarification")

    def _tell(self, speaker: str, text: str) -> None:
        self.agent.append(say("assistant", text))
        self.user.append(say("user", text))
        self._note(speaker, text)

    def _hear(self, speaker: str) -> ModelCalls:
        reply = (yield "user", self.user).text.strip()
        self.user.append(say("assistant", reply))
        self.agent.append(say("user", reply.replace(STOP, "").strip() or BRUSH_OFF))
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
        shown = f"{text[:LONGEST_LINE]}..." if len(text) > LONGEST_LINE else text
        self.lines.append(f"{speaker}: {shown}")


def _in_batches(conversations: Mapping[int, Conversation], models: Participants) -> Iterator[int]:
    """Yield each conversation's number as it ends. Those that wait for one role are one batch."""
    unstarted = iter(conversations)
    running = list(islice(unstarted, EPISODES_AT_ONCE))
    while running:
        for role, (model, sampling) in models.items():
            batch = [at for at in running if conversations[at].role == role]
            prompts = [conversations[at].prompt for at in batch]
            completions = generate_where_it_fits(model, prompts, sampling)
            for at, completion in zip(batch, completions, strict=True):
                conversations[at].receive(completion)
                if conversations[at].episode.end:
                    running.remove(at)
                    yield at
        running += islice(unstarted, EPISODES_AT_ONCE - len(running))
