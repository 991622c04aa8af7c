"""A vision-language model in this process.

An image goes through the vision tower once, whichever job asks about it, and a prompt is encoded
once for all of its samples.
"""

import copy
import hashlib
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoModelForImageTextToText
from transformers.modeling_outputs import BaseModelOutputWithPooling

from whentoask.core.errors import UserError
from whentoask.core.files import atomic
from whentoask.core.step import Statistics
from whentoask.core.text.reasoning import without_reasoning
from whentoask.models.chat import declared_stops, load_processor, text_of, unwritten_tokens
from whentoask.models.counters import count_decoding, count_forward
from whentoask.models.interface import Chat, Completion, Sampling, first_words_by_scoring
from whentoask.models.local.decoding import choose, draw_noise
from whentoask.models.local.loading import prepare_device
from whentoask.models.local.tree import Tokens
from whentoask.models.source import PRECISION, ModelSource

PIXELS = ("pixel_values", "pixel_attention_mask")  # what only the vision tower reads


class Prefilled(NamedTuple):
    chat: Chat
    tokens: Tokens
    logits: Tensor
    cache: Any

    def branches(self, count: int) -> tuple[Tensor, Any]:
        cache = copy.deepcopy(self.cache)
        cache.batch_repeat_interleave(count)
        return self.logits.expand(count, -1), cache


class VisionModel:
    can_steer = plain = False
    first_words = first_words_by_scoring

    def __init__(self, source: ModelSource) -> None:
        prepare_device(source.device, quantised=False)
        assert source.folder is not None
        self.source = source
        self.processor = load_processor(source.folder)
        self.network = AutoModelForImageTextToText.from_pretrained(
            source.folder,
            dtype=getattr(torch, PRECISION[source.device]),
            device_map=source.device,
            use_safetensors=True,
        ).eval()
        self.tokenizer = self.processor.tokenizer
        self.stops = {self.tokenizer.eos_token_id, *declared_stops(source.folder)}
        self._unwritten = unwritten_tokens(self.tokenizer)
        self.images_encoded = 0
        self._last: Prefilled | None = None

    def describe(self) -> Statistics:
        return {"images_encoded": self.images_encoded}

    @torch.no_grad()
    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        replies, sampling = [], sampling.with_room_for(self.source.reply_tokens)
        for chat, repeats in groupby(chats):
            replies += self._sample(self._prefill(chat), len(list(repeats)), sampling)
        return replies

    def score(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[list[float]]:
        return [self._logprobs(chat, reply) for chat, reply in zip(chats, replies, strict=True)]

    @torch.no_grad()
    def _logprobs(self, chat: Chat, reply: str) -> list[float]:
        prefilled, target = self._prefill(chat), self._as_reply(reply)
        logits = prefilled.logits
        if len(target) > 1:
            logits = torch.cat([logits, self._go_on([target[:-1]], prefilled.branches(1)[1])[0]])
        return logits.log_softmax(1)[range(len(target)), target].tolist()

    def _sample(self, prefilled: Prefilled, count: int, sampling: Sampling) -> list[Completion]:
        noise = draw_noise([prefilled.tokens] * count, sampling)
        logits, cache = prefilled.branches(count)
        tokens: list[list[int]] = [[] for _ in range(count)]
        logprobs: list[list[float]] = [[] for _ in range(count)]
        live = list(range(count))
        for step in range(sampling.max_new_tokens):
            chosen = choose(logits, noise[:, step], sampling.temperature).tolist()
            count_decoding(1, len(live))
            for row in live:
                tokens[row].append(chosen[row])
                logprobs[row].append(logits[row].log_softmax(0)[chosen[row]].item())
            live = [row for row in live if chosen[row] not in self.stops]
            if not live or step + 1 == sampling.max_new_tokens:
                break
            logits = self._go_on([[token] for token in chosen], cache)[:, 0]
        return [
            Completion(
                text=without_reasoning(
                    text_of(self.tokenizer, tokens[row], self._unwritten)
                ).strip(),
                finished=row not in live,
                logprobs=logprobs[row],
                prompt_tokens=len(prefilled.tokens),
            ).cut_at(sampling.stop)
            for row in range(count)
        ]

    def _go_on(self, tokens: list[list[int]], cache: Any) -> Tensor:
        inputs = torch.tensor(tokens, device=self.network.device)
        count_forward(inputs.numel())
        return self.network(input_ids=inputs, cache=cache, use_cache=True).logits.float()

    def _prefill(self, chat: Chat) -> Prefilled:
        # Only the last is kept: Qwen's network remembers the positions of the prompt that it saw.
        if self._last is None or self._last.chat != chat:
            files = [Path(message["image"]) for message in chat if "image" in message]
            if len(files) != 1:
                raise UserError("A vision-language model takes one image in each conversation.")
            with Image.open(files[0]) as image:
                inputs = self.processor(
                    text=self._render(chat, add_generation_prompt=True),
                    images=[image.convert("RGB")],
                    add_special_tokens=False,
                    return_tensors="pt",
                    **(self.source.vision or {}),
                ).to(self.network.device)
            output = self.network(
                **{name: value for name, value in inputs.items() if name not in PIXELS},
                mm_encoder_outputs={"image": self._features(files[0], inputs)},
                use_cache=True,
                logits_to_keep=1,
            )
            tokens = tuple(inputs["input_ids"][0].tolist())
            count_forward(len(tokens))
            self._last = Prefilled(chat, tokens, output.logits[0].float(), output.cache)
        return self._last

    def _features(self, image: Path, inputs: Any) -> BaseModelOutputWithPooling:
        assert self.source.image_cache is not None
        stored = self.source.image_cache / hashlib.sha256(image.read_bytes()).hexdigest()
        if not stored.exists():
            seen = {name: inputs[name] for name in (*PIXELS, "image_grid_thw") if name in inputs}
            parts = self.network.get_image_features(**seen, return_dict=True).pooler_output
            self.images_encoded += 1
            with atomic(stored) as draft:
                save_file({"features": torch.cat(list(parts))}, draft)
        features = load_file(stored, device=str(self.network.device))["features"]
        return BaseModelOutputWithPooling(pooler_output=(features,))

    def _render(self, chat: Chat, **options: bool) -> str:
        messages = []
        for message in chat:
            images = [{"type": "image"}] if "image" in message else []
            parts = [*images, {"type": "text", "text": message["content"]}]
            messages.append({"role": message["role"], "content": parts})
        return self.processor.apply_chat_template(messages, tokenize=False, **options)

    def _as_reply(self, reply: str) -> list[int]:
        """Encode a reply with what the template puts before it, which for SmolVLM is a space."""
        ping = [{"role": "user", "content": "ping"}]
        cue = self._render(ping, add_generation_prompt=True)
        whole = self._render([*ping, {"role": "assistant", "content": "pong"}])
        gap = whole.removeprefix(cue).partition("pong")[0] if whole.startswith(cue) else ""
        return self.tokenizer.encode(gap + reply, add_special_tokens=False)
