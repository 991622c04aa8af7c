"""Open a model: a local one, an endpoint, or a user's Python function.

The imports are lazy, so that a job that only calls an endpoint needs no torch.
"""

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

from whentoask.core.errors import UserError
from whentoask.core.files import version_of
from whentoask.core.plugin_files import resolve
from whentoask.core.step import Statistics
from whentoask.core.text.reasoning import without_reasoning
from whentoask.models.checks import FirstReplies
from whentoask.models.interface import Chat, Completion, LanguageModel, Sampling
from whentoask.models.source import ModelSource

Writer = Callable[[list[Chat], Sampling], Sequence[str]]
NO_TEXT = "It returns no text, or only reasoning."

_networks_in_use: WeakValueDictionary[tuple, Any] = WeakValueDictionary()
in_memory = SimpleNamespace()  # the functions that are `held`


def connect(source: ModelSource) -> LanguageModel:
    """Load the model that the source describes, or make a client for it."""
    if source.wrapper:
        return resolve(source.wrapper).around(connect(source.model_copy(update={"wrapper": None})))

    if source.endpoint and source.endpoint.python:
        return as_model(resolve(source.endpoint.python))

    if source.endpoint:
        from whentoask.models.served.endpoint import EndpointModel

        return EndpointModel(source)

    if source.vision is not None:
        from whentoask.models.local.vision import VisionModel

        return VisionModel(source)

    return _local_model(source)


def _local_model(source: ModelSource) -> LanguageModel:
    """Return a model with a cache of its own. Roles that name the same weights share one copy."""
    from whentoask.models.local.loading import load_for_inference
    from whentoask.models.local.model import LocalModel

    folders = [version_of(folder.resolve()) for folder in (source.folder, *source.tuned) if folder]
    weights = (*folders, source.device, source.precision, source.share_prefixes)
    if (network := _networks_in_use.get(weights)) is None:
        network = _networks_in_use[weights] = load_for_inference(source)
    return LocalModel.load(source, network)


class Model:
    """What a prompting method is handed."""

    def __init__(self, model: LanguageModel, sampling: Sampling) -> None:
        self._model, self._sampling = model, sampling

    def reply(
        self,
        chats: Sequence[Chat],
        temperature: float = 0,
        seed: int = 0,
        max_new_tokens: int | None = None,
    ) -> list[str]:
        """Reply to each chat, all in one batch. Repeat a chat to draw several samples of it."""
        tokens = max_new_tokens or self._sampling.max_new_tokens
        how = replace(self._sampling, temperature=temperature, seed=seed, max_new_tokens=tokens)
        return [completion.text for completion in self._model.generate(chats, how)]


class InPython:
    """A Python function as a `LanguageModel`. It has no log-probabilities, and takes no prefill."""

    can_steer = False

    def __init__(self, name: str, write: Writer, around: LanguageModel | None = None) -> None:
        """A prompting method stands `around` a model, which watches its own first replies."""
        self.name, self.write, self.plain = name, write, bool(around and around.plain)
        self._first = None if around else FirstReplies(name)

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        copies = [[dict(message) for message in chat] for chat in chats]  # which it may change
        texts = list(self.write(copies, sampling)) if chats else []
        if len(texts) != len(chats) or not all(isinstance(text, str) for text in texts):
            raise UserError(f"{self.name} must give one text for each chat, not {texts!r:.200}.")
        replies = [Completion(text=without_reasoning(text), finished=True) for text in texts]
        if self._first:
            for reply in replies:
                self._first.note(None if reply.text.strip() else NO_TEXT)
        return [reply.cut_at(sampling.stop) for reply in replies]

    def score(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[list[float]]:
        raise UserError(f"{self.name} gives no probabilities, which this method needs.")

    def first_words(self, chats: Sequence[Chat], words: Sequence[str]) -> list[list[float]]:
        return [[-math.inf] * len(words) for _ in chats]

    def describe(self) -> Statistics:
        return {"written_by": self.name}


@contextmanager
def held(policy: Any) -> Iterator[str]:
    """Yield a reference by which this process's jobs find a policy that no file defines."""
    setattr(in_memory, name := f"policy_{uuid.uuid4().hex}", policy)
    try:
        yield f"{__name__}:in_memory.{name}"
    finally:
        delattr(in_memory, name)


def as_model(policy: Any) -> LanguageModel:
    """Wrap a callable that takes a chat and returns a reply, or a class of such callables."""
    if hasattr(policy, "as_model"):  # a plug-in that knows better
        return policy.as_model()
    reply = policy() if isinstance(policy, type) else policy
    name = getattr(policy, "__name__", type(policy).__name__)
    return InPython(name, lambda chats, _: list(map(reply, chats)))
