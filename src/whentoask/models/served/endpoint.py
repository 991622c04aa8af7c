"""A model behind an OpenAI-compatible server."""

import base64
import json
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from whentoask.core.errors import UserError
from whentoask.core.step import Statistics
from whentoask.models import tool_calls
from whentoask.models.checks import FIRST_REPLIES, FirstReplies
from whentoask.models.interface import Chat, Completion, Sampling, say
from whentoask.models.served.client import Client, EndpointError
from whentoask.models.served.responses import Choice, RequestBody, why_blank
from whentoask.models.source import ModelSource

MOST_STOPS, TOP_TOKENS = 4, 20  # the limits of OpenAI's API
FORCING_BIAS = 100  # likewise


class EndpointModel:
    """A `LanguageModel` that sends each chat to a server.

    Scoring and prefilling need the model's tokenizer, and a completions route, as vLLM and
    llama.cpp have.
    """

    def __init__(self, source: ModelSource) -> None:
        self.client = Client(source)
        self.endpoint = self.client.endpoint
        self.can_steer, self.plain = source.folder is not None, source.plain
        self.reply_tokens = source.reply_tokens
        self._first = FirstReplies(f"'{self.endpoint.model}' at {self.client.url}")
        if source.folder:
            from whentoask.models.chat import format_of

            self.format = format_of(source)

    def describe(self) -> Statistics:
        return {"served_as": self.endpoint.model}

    def check(self) -> str | None:
        """Raise unless the server answers one short request now. Return the model that it names."""
        asked = {"prompt": "Hello"} if self.plain else {"messages": [say("user", "Say OK.")]}
        sent = self.client.send(asked | self._decoding(Sampling(1)))
        return Choice.read(sent, of_chat=not self.plain).model

    def check_tools(self) -> None:
        """Raise if one fixed request, which is never cached, shows that no call would be parsed."""
        if self.endpoint.tools_in_words or self.plain:
            return
        sampling = tool_calls.PROBE_SAMPLING
        request = {"messages": tool_calls.PROBE_CHAT, "tools": sampling.tools}
        try:
            sent = self.client.send(request | self._decoding(sampling))
        except EndpointError as error:
            if "tool" not in error.reason.lower():
                raise
            raise self._no_parser(f"it refused a request with tools ({error.reason})") from None
        if tool_calls.shows_no_parser(Choice.read(sent, of_chat=True).completion()):
            raise self._no_parser("it returned one as text")

    def generate(self, chats: Sequence[Chat], sampling: Sampling) -> list[Completion]:
        if sampling.tools and self.endpoint.tools_in_words:
            return tool_calls.generate_in_words(self, chats, sampling)
        draws = sampling.temperature > 0 or self.endpoint.reasoning_tokens is not None
        repeats: Counter[int] = Counter()
        requests, with_room = [], sampling.with_room_for(self.reply_tokens)
        for chat in chats:
            request = self._decoding(with_room)
            if sampling.tools:
                request["tools"] = sampling.tools
            if self.plain and sampling.stop:  # or it would always write up to the cap
                request["stop"] = sampling.stop[:MOST_STOPS]
            asked: Sequence[Any]
            if self.plain or chat[-1]["role"] == "assistant":
                self._require_steering()
                asked = request["prompt"] = self.format.prompt(chat, room=sampling.max_new_tokens)
            else:
                asked = request["messages"] = list(map(as_sent, chat))
            # A server's noise depends on the seed alone, so each item and sample needs its own.
            item = zlib.crc32(json.dumps(asked).encode())
            repeats[item] += 1
            request["seed"] = (
                (item if draws else 0) + sampling.seed * 1009 + repeats[item]
            ) % 2**31
            requests.append(request)
        # The first few go alone, since blank replies may well come back before the others.
        first = 0 if self.plain or self._first.has_good_reply else FIRST_REPLIES
        replies = [
            reply
            for some in (requests[:first], requests[first:])
            for reply in self.client.ask_all(
                some, self._reply, self._trusted, sampling.max_new_tokens
            )
        ]
        if sampling.tools:
            replies = list(map(tool_calls.with_call, replies))
        return [reply.cut_at(sampling.stop) for reply in replies]

    def score(self, chats: Sequence[Chat], replies: Sequence[str]) -> list[list[float]]:
        self._require_steering()
        continuations = [
            self.format.continuation(chat, reply, ends_turn=False)
            for chat, reply in zip(chats, replies, strict=True)
        ]
        options = {"logprobs": 1, "max_tokens": 1, "temperature": 0}
        if self.endpoint.scoring == "token_by_token":
            requests = [
                {"prompt": prompt + target[:at], "logit_bias": {token: FORCING_BIAS}, **options}
                for prompt, target in continuations
                for at, token in enumerate(target)
            ]
            forced = iter(self.client.ask_all(requests, self._forced_logprob))
            return [list(islice(forced, len(target))) for _, target in continuations]
        requests = [
            {"prompt": prompt + target, "echo": True, **options} for prompt, target in continuations
        ]
        echoed = self.client.ask_all(requests, self._echoed_logprobs)
        pairs = zip(echoed, continuations, strict=True)
        return [logprobs[len(prompt) :] for logprobs, (prompt, _) in pairs]

    def first_words(self, chats: Sequence[Chat], words: Sequence[str]) -> list[list[float]]:
        """Look the words up among the likeliest first tokens, all that a chat route tells."""
        if self.endpoint.reasoning_tokens:
            return [[-math.inf] * len(words) for _ in chats]
        options = {"logprobs": True, "top_logprobs": TOP_TOKENS, **self._decoding(Sampling(1, 1))}
        requests = [{"messages": list(map(as_sent, chat)), **options} for chat in chats]
        likeliest = self.client.ask_all(requests, lambda _, choice: choice.first_tokens())
        return [[tokens.get(word, -math.inf) for word in words] for tokens in likeliest]

    def _reply(self, request: RequestBody, choice: Choice) -> Completion:
        if not self.plain:  # a base model may well write a blank line
            cap = request.get("max_tokens") or request["max_completion_tokens"]
            self._first.note(why_blank(choice, cap))
        return choice.completion()

    def _trusted(self, choice: Choice) -> bool:
        """Until the model has given some text, a blank reply may be a fault that is soon mended."""
        return self.plain or self._first.has_good_reply or not why_blank(choice, cap=0)

    def _decoding(self, sampling: Sampling) -> RequestBody:
        if room := self.endpoint.reasoning_tokens:
            return {"max_completion_tokens": room + sampling.max_new_tokens}
        tokens, temperature = sampling.max_new_tokens, sampling.temperature
        return {"max_tokens": tokens, "temperature": temperature, "top_p": 1}

    def _echoed_logprobs(self, request: RequestBody, choice: Choice) -> list[Any]:
        length = len(request["prompt"])
        logprobs = ((choice.logprobs and choice.logprobs.token_logprobs) or [])[:length]
        if len(logprobs) < length or None in logprobs[1:]:  # nothing predicts the first token
            raise UserError(
                f"{self.client.url} does not echo a prompt's log-probabilities, as vLLM does. If "
                "it is llama.cpp's server, give its `endpoint` `scoring: token_by_token`. Or "
                "remove `repo` and `path` from its entry, to do without scoring."
            )
        return logprobs

    def _forced_logprob(self, request: RequestBody, choice: Choice) -> float:
        """Return the probability from before the bias, which is the one that llama.cpp reports."""
        token = choice.first_token()
        if not token or token.id not in request["logit_bias"] or token.logprob is None:
            raise UserError(
                f"{self.client.url} did not score the token that it was given. "
                "`scoring: token_by_token` is only for llama.cpp's server."
            )
        return token.logprob

    def _no_parser(self, evidence: str) -> UserError:
        return UserError(
            f"{self.client.url} does not parse the tool calls of '{self.endpoint.model}': "
            f"{evidence}.\nStart vLLM with `--enable-auto-tool-choice --tool-call-parser NAME`, "
            "where NAME suits the model, as `hermes` does Qwen3. If jobs start it, put those in "
            "the `arguments` of its `server`. Or give its `endpoint` `tools_in_words: true`."
        )

    def _require_steering(self) -> None:
        if not self.can_steer:
            raise UserError(
                f"Scoring or steering '{self.endpoint.model}' needs its tokenizer: "
                "give its entry a `repo` and `revision`, or a `path`."
            )


def as_sent(message: dict[str, str]) -> dict[str, Any]:
    """Return a message in OpenAI's format, which holds an image itself and not its path."""
    if "image" not in message:
        return message
    encoded = base64.b64encode(Path(message["image"]).read_bytes()).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}
    text = {"type": "text", "text": message["content"]}
    return {"role": message["role"], "content": [image, text]}
