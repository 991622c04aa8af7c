"""What a plug-in imports. docs/your-method.md has an example of each kind.

Each decorator names its plug-in after the function, and leaves that function as it is.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from whentoask.core.plugin_files import reference_to
from whentoask.environments.qa.users import Asked, FunctionUser
from whentoask.environments.rollout import Episode
from whentoask.methods.finetuning import GRPO, train_grpo
from whentoask.models.connect import InPython, Model
from whentoask.models.interface import Chat, LanguageModel, Sampling
from whentoask.planning.arguments import function_argument
from whentoask.planning.benchmark import (
    DECLARATION,
    Declaration,
    Feature,
    ItemRows,
    Method,
    PlotStyle,
    PolicySpec,
    SimulatedUser,
    Task,
    default_style,
)

__all__ = ["Asked", "Episode", "Model", "benchmark", "method", "prompt", "reward", "user"]

Function = TypeVar("Function", bound=Callable[..., Any])


def reward(function: Function) -> Function:
    """A reward for GRPO, which takes an `Episode` and returns a number."""

    def policy(task: Task) -> PolicySpec:
        return train_grpo(task, reward=function_argument(reference_to(function)))

    style = _style(function, "GRPO, ")
    return _declared(function, replace(GRPO, name=function.__name__, style=style, policy=policy))


def method(function: Function) -> Function:
    """A prompting method, which takes a `Model` and a list of chats, and replies to each."""
    return _prompting(function, function)


def prompt(function: Function) -> Function:
    """Another prompt: a function from the text of each chat's first message to a new text."""

    def reply(model: Model, chats: list[Chat]) -> list[str]:
        for first, *_ in chats:
            first["content"] = function(first["content"])
        return model.reply(chats)

    return _prompting(function, reply)


def user(function: Function) -> Function:
    """A simulated user, which takes what it was `Asked` and returns its reply, or None."""
    vars(function)["as_model"] = partial(FunctionUser, function)
    return _declared(function, SimulatedUser(function.__name__, reference_to(function)))


def benchmark(function: Function) -> Function:
    """A benchmark: a function that yields rows with the columns of a user's data file."""
    return _declared(function, ItemRows(function.__name__, reference_to(function)))


def _prompting(function: Function, reply: Callable[[Model, list[Chat]], list[str]]) -> Function:
    def write(model: LanguageModel, chats: list[Chat], sampling: Sampling) -> list[str]:
        return reply(Model(model, sampling), chats)

    def policy(task: Task) -> PolicySpec:
        return PolicySpec(replace(task.model(), wrapper=function_argument(reference_to(function))))

    name = function.__name__
    vars(function)["around"] = lambda model: InPython(name, partial(write, model), model)
    return _declared(function, Method(name, _style(function), [Feature.DIALOGUE], policy))


def _style(function: Callable, prefix: str = "") -> PlotStyle:
    words = prefix + function.__name__.replace("_", " ")
    return default_style(function.__name__)._replace(label=words[0].upper() + words[1:])


def _declared(function: Function, declaration: Declaration) -> Function:
    setattr(function, DECLARATION, declaration)
    return function
