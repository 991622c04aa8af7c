"""The prompting baselines of the reference game, whose instructions are in its `prompts`."""

from functools import partial

from pydantic import PositiveInt

from whentoask.core.schema import Settings
from whentoask.environments.reference_game.environment import MOVE_TOKENS
from whentoask.planning.benchmark import Feature, Look, Policy, Task
from whentoask.planning.method import Method


class ProcotSettings(Settings):
    reasoning_tokens: PositiveInt  # that it gets on top of `max_new_tokens`


def _told(task: Task) -> Policy:
    return Policy(task.model(), arguments={"baseline": task.arm.method})


def _ask_if_unsure(task: Task) -> Policy | None:
    return _told(task) if "folder" in task.model() else None  # scoring needs a tokenizer


def _procot(task: Task) -> Policy:
    thinking = task.settings.reasoning_tokens
    arguments = {"baseline": "procot", "max_new_tokens": task.settings.max_new_tokens + thinking}
    return Policy(task.model(), arguments=arguments, replies=1 + thinking / MOVE_TOKENS)


_method = partial(Method, needs=[Feature.CANDIDATES])
METHODS = [
    _method("no_instruction", Look("No instruction", "#EEDD88", 20), policy=_told),
    _method("answer_at_once", Look("Told to answer", "#FFAABB", 30), policy=_told),
    _method("one_question", Look("Told to ask once", "#99DDFF", 40), policy=_told),
    _method("ask_if_unsure", Look("Ask if unsure", "#44BB99", 50), policy=_ask_if_unsure),
    _method("procot", Look("ProCoT", "#BBCC33", 60), policy=_procot, settings_kind=ProcotSettings),
]
