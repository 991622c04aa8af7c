"""A model behind an OpenAI-compatible server. No response is ever paid for twice."""

import base64
import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import openai

from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.step import Statistics
from whentoask.models.interface import Chat, Completion, Sampling, ToolCall, without_thoughts
from whentoask.models.source import ModelSource

Request = dict[str, Any]
MOST_STOPS, TOP_TOKENS = 4, 20  # the limits of OpenAI's API


class EndpointModel:
    """Steering needs the model's tokenizer, and a completions route that echoes, as vLLM's does."""

    def __init__(self, source: ModelSource) -> None:
        assert source.endpoint is not None
        self.endpoint, self.cache = source.endpoint, source.response_cache
        self.url = self.endpoint.address
        if not self.url:
            raise UserError(f"Set {self.endpoint.url_variable} to the server's base URL.")
        variable = self.endpoint.key_variable
        self._key = os.environ.get(variable, "") if variable else ""
        if variable and not self._key:
            raise UserError(f"Set {variable} to the API key for {self.url}.")
        self.client = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",  # or the client would send OPENAI_API_KEY to any server
            max_retries=self.endpoint.retries,
            timeout=self.endpoint.timeout,
        )
        self.can_steer, self.plain = source.folder is not None, source.plain
        if source.folder:
            from whentoask.models.chat import format_of

            self.format = format_of(source)

    def describe(self) -> Statistics:
        return {"served_as": self.endpoint.model}

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        repeats: Counter[str] = Counter()
        requests = []
        for chat in chats:
            repeats[json.dumps(chat)] += 1
            request: Request = {
                **self._decoding(sampling),
                # Each sample of a chat has its own seed, and so its own entry in the cache.
                "seed": (sampling.seed * 1009 + repeats[json.dumps(chat)]) % 2**31,
            }
            if sampling.tools:
                request["tools"] = sampling.tools
            if self.plain and sampling.stop:  # or it would always write up to the cap
                request["stop"] = sampling.stop[:MOST_STOPS]
            if self.plain or chat[-1]["role"] == "assistant":
                self._require_steering()
                request["prompt"] = self.format.prompt(chat, room=sampling.max_new_tokens)
            else:
                request["messages"] = list(map(_message, chat))
            requests.append(request)
        return [one.cut_at(sampling.stop) for one in self._ask_all(requests, _completion)]

    def score(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[list[float]]:
        self._require_steering()
        continuations = [
            self.format.continuation(chat, reply, ends_turn=False)
            for chat, reply in zip(chats, replies, strict=True)
        ]
        echo = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        requests = [{"prompt": prompt + target, **echo} for prompt, target in continuations]
        echoed = self._ask_all(requests, self._echoed_logprobs)
        pairs = zip(echoed, continuations, strict=True)
        return [logprobs[len(prompt) :] for logprobs, (prompt, _) in pairs]

    def first_words(self, chats: Sequence[Chat], words: Sequence[str]) -> list[list[float]]:
        """From the likeliest first tokens, which is all that a chat route tells."""
        if self.endpoint.reasoning_tokens:
            return [[-math.inf] * len(words) for _ in chats]
        options = {"logprobs": True, "top_logprobs": TOP_TOKENS, **self._decoding(Sampling(1, 1))}
        requests = [{"messages": list(map(_message, chat)), **options} for chat in chats]
        found = self._ask_all(requests, _first_tokens)
        return [[tokens.get(word, -math.inf) for word in words] for tokens in found]

    def _decoding(self, sampling: Sampling) -> Request:
        if room := self.endpoint.reasoning_tokens:
            return {"max_completion_tokens": room + sampling.max_new_tokens}
        tokens, temperature = sampling.max_new_tokens, sampling.temperature
        return {"max_tokens": tokens, "temperature": temperature, "top_p": 1}

    def _ask_all(self, requests: Sequence[Request], read: Callable[[Request, Any], Any]) -> list:
        def ask(request: Request) -> Any:
            request = {
                "model": self.endpoint.model,
                "extra_body": self.endpoint.extra_body,
            } | request
            digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
            entry = self.cache and self.cache / digest[:2] / f"{digest}.json"
            with suppress(FileNotFoundError, json.JSONDecodeError):  # not kept, or not whole
                if entry:
                    return read(request, json.loads(entry.read_bytes()))
            choice = self._send(request)
            result = read(request, choice)  # first, so that an unusable response is not kept
            if entry:
                write_text(entry, json.dumps(choice))
            return result

        with ThreadPoolExecutor(self.endpoint.concurrency) as pool:
            return list(pool.map(ask, requests))  # a failure cancels those not yet sent

    def _send(self, request: Request) -> Any:
        route: Any = self.client.chat if "messages" in request else self.client
        try:
            response = route.completions.create(**request)
        except openai.OpenAIError as error:
            # Some servers quote the key that they reject.
            reason = str(error).replace(self._key, "<key>") if self._key else str(error)
            raise UserError(
                f"The endpoint {self.url} failed for model '{self.endpoint.model}': "
                f"{reason}\nCheck the server, then run again: finished responses are kept."
            ) from None
        if not getattr(response, "choices", None):
            raise UserError(f"{self.url} did not answer as an OpenAI-compatible server.")
        return response.choices[0].to_dict()

    def _echoed_logprobs(self, request: Request, choice: Any) -> list[float]:
        logprobs = (choice.get("logprobs") or {}).get("token_logprobs") or []
        if len(logprobs) < len(request["prompt"]):
            raise UserError(
                f"{self.url} does not echo a prompt's log-probabilities. Serve the model "
                "with vLLM, or remove `repo` and `path` from its entry to do without scoring."
            )
        return logprobs[: len(request["prompt"])]

    def _require_steering(self) -> None:
        if not self.can_steer:
            raise UserError(
                f"Scoring or steering '{self.endpoint.model}' needs its tokenizer: "
                "give its entry a `repo` and `revision`, or a `path`."
            )


def _message(message: dict[str, str]) -> dict[str, Any]:
    if "image" not in message:
        return message
    encoded = base64.b64encode(Path(message["image"]).read_bytes()).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}
    return {
        "role": message["role"],
        "content": [image, {"type": "text", "text": message["content"]}],
    }


def _first_tokens(request: Request, choice: Any) -> dict[str, float]:
    first = ((choice.get("logprobs") or {}).get("content") or [{}])[0]
    found: dict[str, float] = {}
    for token in first.get("top_logprobs") or []:
        word = token["token"].strip()  # with a space and without, it is one word
        found[word] = float(np.logaddexp(found.get(word, -math.inf), token["logprob"]))
    return found


def _completion(request: Request, choice: Any) -> Completion:
    text = choice["message"].get("content") if "messages" in request else choice["text"]
    finished = choice.get("finish_reason") != "length"
    calls = choice.get("message", {}).get("tool_calls")
    call = ToolCall.model_validate(calls[0]["function"]) if calls else None
    return Completion(text=without_thoughts(text or ""), finished=finished, call=call)
