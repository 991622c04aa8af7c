"""One episode between agent, user and clarifier, written as the calls that it makes of them.

It is a generator, so that the calls of many episodes can be gathered into batches.
"""

from collections.abc import Generator
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from whentoask.core.schema import Settings
from whentoask.environments.clarifier import prompts
from whentoask.environments.taubench.episode import MAX_STEPS, STOP, Episode
from whentoask.models.interface import Chat, Completion, ToolCall, say
from whentoask.models.tool_calls import arguments_of, count_malformed

Role = Literal["agent", "user", "clarifier"]
Calls = Generator[tuple[Role, Chat], Completion, None]
LINES_SHOWN, LONGEST_LINE = 8, 600  # as in the logged contexts


class Play(Settings):
    max_steps: PositiveInt = MAX_STEPS
    max_new_tokens: PositiveInt = 1024  # of the agent and the user
    agent_temperature: NonNegativeFloat = 0
    user_temperature: NonNegativeFloat = 1
    budget: NonNegativeInt | None = None  # of questions in an episode
    consult_after_replies: bool = False  # as well as after tool results


class Conversation:
    def __init__(
        self, episode: Episode, policy: str, play: Play, characters: int | None, full_intent: bool
    ) -> None:
        """The clarifier is shown a dialogue's last `characters`. None means that there is none."""
        self.episode, self.play, self.characters = episode, play, characters
        intent = f"\n\nThe user has been told: {episode.task.instruction}" * full_intent
        self.agent: Chat = [say("system", policy + intent)]
        self.user: Chat = prompts.user(episode.task.instruction)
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
            said = yield "clarifier", prompts.clarifier(self.consulted[-1][-self.characters :])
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
