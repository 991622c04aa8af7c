"""The one way from text to tokens, for training, generation and scoring alike."""

import copy
import json
import random
import re
import sys
from collections.abc import Sequence
from datetime import date
from functools import cache, cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from transformers import (
    PROCESSOR_MAPPING,
    AutoConfig,
    AutoTokenizer,
    GenerationConfig,
    PreTrainedConfig,
)
from transformers.models.auto.image_processing_auto import AutoImageProcessor
from transformers.utils import GENERATION_CONFIG_NAME

from whentoask.core.errors import UserError
from whentoask.core.text.reasoning import is_marker, without_reasoning
from whentoask.models.interface import Chat, PromptTooLongError, say
from whentoask.models.local.tree import Tokens
from whentoask.models.source import ModelSource

# Some templates tell the model the date. With the real one, a result would depend on its day.
TODAY = date(2026, 1, 1)
ASKS_FOR_THE_DATE = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")


class Continuation(NamedTuple):
    """Tokens whose probability is wanted, and the tokens that they follow."""

    prompt: Tokens
    target: Tokens

    @property
    def inputs(self) -> Tokens:
        return self.prompt + self.target[:-1]  # nothing is predicted from the last token


class ChatFormat:
    """A model's tokenizer and chat template, with the tokens that end its replies."""

    plain = False

    def __init__(self, folder: Path, thinking: bool = False, padded_to: int | None = None) -> None:
        self.folder, self.thinking, self.padded_to = folder, thinking, padded_to
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.window = window_of(AutoConfig.from_pretrained(folder))
        self.end_of_turn = self._find_end_of_turn()
        self.stops = {self.end_of_turn, self.tokenizer.eos_token_id, *declared_stops(folder)}

    def prompt(self, chat: Chat, room: int = 0) -> Tokens:
        """Return the tokens that a reply follows, checked to leave `room` for that reply."""
        return self.prompts([chat], room)[0]

    def prompts(self, chats: Sequence[Chat], room: int = 0) -> list[Tokens]:
        """Do the same for many chats, which the tokenizer spreads over the cores."""
        return self._prompts(chats, [room] * len(chats))

    def _prompts(self, chats: Sequence[Chat], rooms: Sequence[int]) -> list[Tokens]:
        encoded = self._encode_messages(list(map(_without_opening, chats))) if chats else []
        return [self._finished(*parts) for parts in zip(chats, encoded, rooms, strict=True)]

    def _finished(self, chat: Chat, tokens: Tokens, room: int) -> Tokens:
        """Add the opening of the reply, if the chat has one, and any filler."""
        asked = _without_opening(chat)
        if len(asked) < len(chat) and chat[-1]["content"]:
            tokens += self._encode_reply(chat[-1]["content"])
        if self.padded_to:
            length = min(self.padded_to, self.window - room)
            tokens = self._filler(chat, length - len(tokens)) + tokens
        if len(tokens) + room > self.window:
            raise PromptTooLongError(
                f"A prompt of {len(tokens)} tokens and a reply of {room} do not fit the model's "
                f"window of {self.window}, and nothing is ever cut off. Use a model with a longer "
                f"window, or shorten the input that ends with {asked[-1]['content'][-80:]!r}."
            )
        return tokens

    def continuation(self, chat: Chat, reply: str, *, ends_turn: bool) -> Continuation:
        return self.continuations([chat], [reply], ends_turn=ends_turn)[0]

    def continuations(
        self, chats: Sequence[Chat], replies: Sequence[str], *, ends_turn: bool
    ) -> list[Continuation]:
        end = (self.end_of_turn,) if ends_turn else ()
        targets = [self._encode_reply(reply) + end for reply in replies]
        if not all(targets):
            raise ValueError("An empty reply has no tokens to score.")
        return list(map(Continuation, self._prompts(chats, list(map(len, targets))), targets))

    def bare(self, text: str) -> Tokens:
        """Encode a text on its own, as if it began a document."""
        start = self.tokenizer.bos_token or self.tokenizer.eos_token
        # Apart, or SentencePiece would leave out the mark with which a first word begins.
        return self._encode(start) + self._encode(text)

    def ending_at(self, texts: tuple[str, ...]) -> set[int]:
        """Return the stop tokens, and each token that holds one of these stop strings."""
        if not texts:
            return self.stops
        pieces = enumerate(self._pieces)
        return self.stops | {token for token, piece in pieces if any(t in piece for t in texts)}

    @cached_property
    def _pieces(self) -> list[str]:
        return self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])

    def decode(self, tokens: Sequence[int]) -> str:
        return without_reasoning(self.written(tokens))

    def written(self, tokens: Sequence[int]) -> str:
        """Return a reply's text with its reasoning."""
        return text_of(self.tokenizer, tokens, self._unwritten)

    @cached_property
    def _unwritten(self) -> set[int]:
        return self.stops | unwritten_tokens(self.tokenizer)

    @cached_property
    def opened_reasoning(self) -> str:
        """The tag with which the template itself opens a reply's reasoning, if it does."""
        prompt = self._render([say("user", "ping")], add_generation_prompt=True)
        return "<think>" if prompt.rstrip().endswith("<think>") else ""

    def save(self, folder: Path, max_new_tokens: int) -> None:
        """Write the files with which other programs prompt and decode just as this class does."""
        tokenizer = copy.copy(self.tokenizer)
        tokenizer.chat_template = self._standing_template()
        tokenizer.save_pretrained(folder)
        greedy = GenerationConfig(eos_token_id=sorted(self.stops), max_new_tokens=max_new_tokens)
        greedy.save_pretrained(folder)

    def _filler(self, chat: Chat, count: int) -> Tokens:
        """Return tokens that make a prompt as long as a real one. A conversation has its own."""
        first_turn = next(at for at, message in enumerate(chat) if message["role"] != "system")
        words = range(len(self.tokenizer) // 4, len(self.tokenizer) // 2)
        return tuple(random.Random(str(chat[: first_turn + 1])).choices(words, k=count))

    def _standing_template(self) -> str:
        thinking = f"{{%- set enable_thinking = {str(self.thinking).lower()} -%}}"
        return thinking + self._template

    @cached_property
    def _template(self) -> str:
        if not self.tokenizer.chat_template:
            raise UserError(
                f"The model in {self.folder} has no chat template. Use its instruct version, or "
                "give its entry `plain: true`."
            )
        return ASKS_FOR_THE_DATE.sub(
            lambda call: repr(TODAY.strftime(call[2])), self.tokenizer.get_chat_template()
        )

    def _render(self, chat: Chat, **options: bool) -> str:
        return self.tokenizer.apply_chat_template(
            chat,
            tokenize=False,
            enable_thinking=self.thinking,
            chat_template=self._template,
            **options,
        )

    def _encode(self, text: str) -> Tokens:
        return self._encode_all([text])[0]

    def _encode_all(self, texts: list[str]) -> list[Tokens]:
        # The template writes the BOS token where the model wants one.
        distinct = list(dict.fromkeys(texts))
        rows = self.tokenizer(distinct, add_special_tokens=False, return_attention_mask=False)
        encoded = dict(zip(distinct, map(tuple, rows["input_ids"]), strict=True))
        return [encoded[text] for text in texts]

    def _encode_messages(self, chats: list[Chat]) -> list[Tokens]:
        # Neighbours are often equal, as the rollouts of a group are.
        texts = []
        for chat, run in groupby(chats):
            texts += [self._render(chat, add_generation_prompt=True)] * len(list(run))
        return self._encode_all(texts)

    def _encode_reply(self, text: str) -> Tokens:
        return self._encode(text)

    def _find_end_of_turn(self) -> int:
        """Return the token with which the template closes a reply, which is often not EOS."""
        closing = self._render([say("user", "ping"), say("assistant", "pong")]).rpartition("pong")
        added = self.tokenizer.added_tokens_decoder
        special = (token for token in self._encode(closing[2]) if token in added)
        return next(special, self.tokenizer.eos_token_id)


class PlainFormat(ChatFormat):
    """A base model's format, in which messages are lines of one text that a reply continues."""

    plain, opened_reasoning = True, ""

    def _standing_template(self) -> str:
        return (
            "{{ bos_token or eos_token }}{% for message in messages %}"
            "{{ '' if loop.first else ' ' if message.role == 'assistant' else '\\n' }}"
            "{{ message.content }}{% endfor %}"
        )

    def _encode_messages(self, chats: list[Chat]) -> list[Tokens]:
        return list(map(self._encode_lines, chats))

    def _encode_lines(self, chat: Chat) -> Tokens:
        joints = [" " if message["role"] == "assistant" else "\n" for message in chat[1:]]
        lines = zip(["", *joints], chat, strict=True)
        return self.bare("".join(joint + message["content"] for joint, message in lines))

    def _encode_reply(self, text: str) -> Tokens:
        # As it is split after a cue. On its own, SentencePiece would double the space.
        return self._encode(f": {text}")[len(self._encode(":")) :]

    def _find_end_of_turn(self) -> int:
        return self.tokenizer.eos_token_id


def _without_opening(chat: Chat) -> Chat:
    return chat[:-1] if chat[-1]["role"] == "assistant" else chat


def format_of(source: ModelSource) -> ChatFormat:
    assert source.folder is not None
    kind = PlainFormat if source.plain else ChatFormat
    return kind(source.folder, source.thinking, source.padded_to)


def unwritten_tokens(tokenizer: Any) -> set[int]:
    """Return the special tokens, except those that tell reasoning from the reply."""
    added = tokenizer.added_tokens_decoder.items()
    special = {number for number, token in added if token.special} | {*tokenizer.all_special_ids}
    return special - {number for number, token in added if is_marker(token.content)}


def text_of(tokenizer: Any, tokens: Sequence[int], unwritten: set[int]) -> str:
    return tokenizer.decode([token for token in tokens if token not in unwritten])


def declared_stops(folder: Path) -> list[int]:
    """Return every token at which the model's own files say that a reply ends."""
    if (folder / GENERATION_CONFIG_NAME).exists():
        declared = json.loads((folder / GENERATION_CONFIG_NAME).read_bytes()).get("eos_token_id")
    else:
        config = AutoConfig.from_pretrained(folder).get_text_config()
        declared = getattr(config, "eos_token_id", None)
    return [declared] if isinstance(declared, int) else list(declared or ())


def window_of(config: PreTrainedConfig) -> int:
    """A model without position embeddings, such as Mamba, has no limit."""
    return getattr(config.get_text_config(), "max_position_embeddings", sys.maxsize)


def load_processor(folder: Path) -> Any:
    """Return the processor, which resizes with Pillow even where torchvision is installed.

    The two resample differently, so results would otherwise depend on the environment.
    """
    images = AutoImageProcessor.from_pretrained(folder, backend="pil")
    own_class = PROCESSOR_MAPPING[type(AutoConfig.from_pretrained(folder))]
    return without_video(own_class).from_pretrained(folder, image_processor=images)


@cache
def without_video(processor_class: Any) -> Any:
    """Return the class without its video processor, which exists only for torchvision."""
    parts = [name for name in processor_class.get_attributes() if name != "video_processor"]
    overrides = {"get_attributes": classmethod(lambda _: list(parts))}
    return type(processor_class.__name__, (processor_class,), overrides)
