"""Send requests to an OpenAI-compatible server: cached, retried, metered and side by side."""

import json
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import openai

from whentoask.core import backoff, credentials
from whentoask.core.backoff import TransientError
from whentoask.core.credentials import hidden, without_key
from whentoask.core.errors import UserError, shortened
from whentoask.models.interface import PromptTooLongError
from whentoask.models.served import reported, responses, spending
from whentoask.models.served.responses import Choice, RequestBody
from whentoask.models.source import ModelSource

Result = TypeVar("Result")
CHARACTERS_READ, CHARACTERS_QUOTED = 100_000, 400  # of a server's error
INVALID = ("status 400", "status 413", "status 422")  # as servers refuse a cap, in many wordings
NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout")  # the HTTP client's exceptions

# Of the check that a server reads whole prompts.
SMALLEST_WINDOW = 256  # tokens. A count below it is no sign of a prompt that was cut.
TOKENS_PER_WORD = 0.75  # at the very least, since tokenizers hardly join two words
WINDOW_STEP, NEAR = 512, 6  # a window is a multiple of so many tokens, give or take so many
PADDING = "\n".join(map(str, range(20))) + "\n"  # at least a token a line
LONG_CHAT, GROWTH = 1_000, 1.05  # chats of so many tokens are tried, at such steps


class EndpointError(UserError):
    """A request that failed for good."""

    def __init__(self, url: str, model: str, reason: str) -> None:
        super().__init__(
            f"The endpoint {url} failed for model '{model}': {reason}\n"
            "Check the server, then run again: finished responses are kept."
        )
        self.reason = reason


class Client:
    """A client that pays for no response twice, and never passes on a failure as a reply."""

    def __init__(self, source: ModelSource) -> None:
        assert source.endpoint is not None
        endpoint = self.endpoint = source.endpoint
        self.cache, self.scratch = source.response_cache, source.scratch
        if not endpoint.address:
            variable = credentials.named(endpoint.url_variable)
            raise UserError(f"Set {variable} to the server's base URL.")
        self.url = endpoint.address
        self._key = credentials.key_in(endpoint.key_variable) if endpoint.key_variable else ""
        if endpoint.key_variable and not self._key:
            variable = credentials.named(endpoint.key_variable)
            raise UserError(f"Set {variable} to the API key for {self.url}.")
        if spending.cap() is not None and endpoint.lacks_price:
            raise UserError(f"--max-cost cannot hold, since '{endpoint.model}' has no `price`.")
        self._openai = openai.OpenAI(
            base_url=self.url,
            api_key=self._key or "none",  # or the client would send OPENAI_API_KEY to any server
            max_retries=0,  # each attempt has to pass the meter
            timeout=endpoint.timeout,
        )
        self._prompts = WholePrompts(
            f"The server of '{endpoint.model}' at {self.url}",
            lambda request: Choice.read(self.send(request), of_chat=True),
            is_free=endpoint.price is None,
        )
        self.meter = None
        if endpoint.price and self.cache:
            file = self.cache.with_name(spending.FILE)
            self.meter = spending.Meter(file, endpoint.model, endpoint.price, endpoint.timeout)

    def ask_all(
        self,
        requests: Sequence[RequestBody],
        read: Callable[[RequestBody, Choice], Result],
        trusted: Callable[[Choice], bool] = lambda _: True,
        least_tokens: int | None = None,
    ) -> list[Result]:
        """Return what `read` makes of each response. A failure cancels the requests not yet sent.

        An overlong prompt cancels none, since the caller may go on without it. A `max_tokens` that
        is refused is lowered, as far as `least_tokens`. Only what is `trusted` meets the cache.
        """
        stop, failures = threading.Event(), []

        def within_limits(request: RequestBody) -> Result:
            try:
                return self._ask(request, read, trusted, stop)
            except (PromptTooLongError, EndpointError) as error:
                cap = request.get("max_tokens", 0)
                is_other = isinstance(error, EndpointError) and not error.reason.startswith(INVALID)
                if is_other or not least_tokens or cap <= least_tokens:
                    raise
            return within_limits(request | {"max_tokens": max(cap // 4, least_tokens)})

        def ask(request: RequestBody) -> Any:
            try:
                return None if stop.is_set() else within_limits(request)
            except PromptTooLongError as error:
                return error
            except Exception as error:
                failures.append(error)
                stop.set()

        with ThreadPoolExecutor(self.endpoint.concurrency) as pool:
            try:
                results = list(pool.map(ask, requests))
            finally:
                stop.set()  # after Ctrl-C, no thread sits out its wait
        for error in [*failures, *results]:
            if isinstance(error, Exception):
                raise error
        return results

    def send(self, request: RequestBody, stop: threading.Event | None = None) -> Any:
        """Return the first choice of a usable response, from the server and not the cache."""
        endpoint = self.endpoint
        whole = {"model": endpoint.model} | request | endpoint.extra_body
        limits = endpoint.retries, endpoint.patience_minutes
        try:
            return backoff.retry(lambda: self._attempt(whole), self.url, *limits, stop)
        except TransientError as error:
            raise self.failure(str(error)) from None

    def tell(self, route: str, body: RequestBody) -> None:
        """Send a request that changes the server, and whose response says nothing."""
        try:
            self._openai.post(route, body=body, cast_to=bytes)
        except openai.APIError as error:
            raise self.failure(self._quoted(str(error))) from None

    def failure(self, reason: str) -> EndpointError:
        return EndpointError(self.url, self.endpoint.model, reason)

    def _ask(
        self,
        request: RequestBody,
        read: Callable[[RequestBody, Choice], Result],
        trusted: Callable[[Choice], bool],
        stop: threading.Event,
    ) -> Result:
        digest = self.endpoint.digest_of(request)
        entry = self.cache and self.cache / digest[:2] / f"{digest}.json"
        choice = sent = None
        # An entry may be missing, cut short, or a failure that an earlier release kept.
        with suppress(FileNotFoundError, ValueError):
            if entry:
                choice = Choice.read(json.loads(entry.read_bytes()), "messages" in request)
        if not (choice and trusted(choice)):
            sent = self.send(request, stop)
            choice = Choice.read(sent, "messages" in request)
            self._prompts.check(request, choice.prompt_tokens)
        result = read(request, choice)  # first, so that an unusable response is not kept
        for folder in (self.cache, self.scratch):
            if folder and choice.model:
                reported.hold(folder, self.endpoint, choice.model)
        if entry and sent and trusted(choice):
            # Not forced onto the disk, which would take longer than a fast server does.
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_text(json.dumps(sent))
        if choice.filtered and self.scratch:
            reported.note_filtered(self.scratch, digest)
        return result

    def _attempt(self, request: RequestBody) -> Any:
        try:
            body = self._metered_post(request)
        except openai.APIStatusError as error:
            if error.code in responses.REFUSED_BY_FILTER:
                return {"finish_reason": responses.FILTER}
            if "tools" in request and responses.CALL_NOT_SENT in str(error.body):
                return responses.UNREADABLE_CALL
            raise self._explained(error) from None
        except openai.APIConnectionError as error:
            raise TransientError(self._quoted(f"{error} {error.__cause__ or ''}")) from None
        try:
            sent = without_key(responses.first_choice(body), self._key)
            Choice.read(sent, "messages" in request)
        except ValueError as error:
            quoted = self._quoted(body.decode(errors="replace"))
            raise TransientError(f"it sent {error}: {quoted}") from None
        return sent

    def _metered_post(self, request: RequestBody) -> bytes:
        if not self.meter:
            return self._post(request)
        reservation = self.meter.reserve(request)
        try:
            body = self._post(request)
        except openai.APIError as error:
            never_sent = type(error.__cause__).__name__ in NEVER_SENT
            if never_sent or isinstance(error, openai.APIStatusError):
                self.meter.release(reservation)
            else:  # the server may have done the work, and billed it
                self.meter.settle(reservation, None)
            raise
        self.meter.settle(reservation, responses.billed(body))
        return body

    def _post(self, request: RequestBody) -> bytes:
        route = "/chat/completions" if "messages" in request else "/completions"
        return self._openai.post(route, body=request, cast_to=bytes)

    def _explained(self, error: openai.APIStatusError) -> Exception:
        body, model = str(error.body or ""), self.endpoint.model
        reason = self._quoted(f"status {error.status_code} {body}")
        if responses.TOO_LONG.search(body):
            return PromptTooLongError(
                f"A prompt does not fit the window of '{model}' at {self.url}: {reason}\n"
                "Serve it with a longer one, such as by vLLM's --max-model-len or llama.cpp's "
                "--ctx-size. If its own earlier turns fill the window, lower its `reply_tokens`."
            )
        passing = backoff.transient(reason, error.status_code, error.response.headers)
        if passing and error.code != "insufficient_quota":  # a 429 that waiting does not cure
            return passing
        return self.failure(reason)

    def _quoted(self, text: str) -> str:
        """Return the start of a server's words, without the key that some of them repeat."""
        text = " ".join(hidden(text[:CHARACTERS_READ]).split())
        return shortened(text.encode(errors="backslashreplace").decode(), CHARACTERS_QUOTED)


class WholePrompts:
    """Finds a server that cuts a long prompt instead of refusing it, as Ollama does.

    A prompt is in doubt if the server's count of its tokens is too low for its words, or looks like
    a window. So is each chat that is the longest so far, since dropping its early turns leaves no
    such sign. It is sent again, with and without padding in its first turn. A server that reads
    all of it counts the padding.
    """

    def __init__(self, server: str, send: Callable[[RequestBody], Choice], is_free: bool) -> None:
        self.server, self.send, self.is_free = server, send, is_free
        self.most_tokens = self.longest = 0  # of the prompts that were shown to be read whole
        self._lock = threading.Lock()

    def check(self, request: RequestBody, counted: int | None) -> None:
        if not counted or counted < SMALLEST_WINDOW:
            return
        if "messages" in request:
            with self._lock:
                self._check_chat(request, counted)
        elif not isinstance(tokens := request["prompt"], str) and counted < len(tokens) - NEAR:
            raise self._cut(f"{len(tokens):,} tokens", counted)

    def _check_chat(self, request: RequestBody, counted: int) -> None:
        messages = request["messages"]
        text = " ".join(map(_text_of, messages))
        if counted > len(text.encode()):  # so it is no count of this text
            return
        turns = [at for at, message in enumerate(messages) if message["role"] != "system"]
        fewest = TOKENS_PER_WORD * len(text.split())
        is_low = counted < fewest and len(text) > self.longest
        is_round = (counted + NEAR) % WINDOW_STEP <= 2 * NEAR and counted > self.most_tokens
        is_longest = len(turns) > 1 and counted >= LONG_CHAT and len(text) > GROWTH * self.longest
        if not (is_low or is_round or (is_longest and self.is_free)):
            return
        # Each starts differently, since some servers do not count a prefix that they have cached.
        brief = request | ({"max_tokens": 1} if "max_tokens" in request else {})
        padded = _starting(_starting(brief, PADDING, min(turns, default=0)), "B\n")
        try:
            plain, more = (
                self.send(one).prompt_tokens for one in (_starting(brief, "A\n"), padded)
            )
        except PromptTooLongError:  # so it refuses what does not fit
            plain = more = None
        if plain and more and (plain < fewest or more <= plain + NEAR):
            raise self._cut(f"{len(text.split()):,} words", counted)
        self.most_tokens = max(self.most_tokens, counted)
        self.longest = max(self.longest, len(text))

    def _cut(self, size: str, counted: int) -> UserError:
        return UserError(
            f"{self.server} truncates prompts: of one with {size}, it read only {counted:,} "
            "tokens. Serve the model with a longer context window, such as by Ollama's "
            "OLLAMA_CONTEXT_LENGTH or llama.cpp's --ctx-size, and run again."
        )


def _text_of(message: dict[str, Any]) -> str:
    content = message["content"] or ""
    return content if isinstance(content, str) else " ".join(p.get("text", "") for p in content)


def _starting(request: RequestBody, text: str, at: int = 0) -> RequestBody:
    """Return the request with this text at the start of one of its messages."""
    messages = list(request["messages"])
    content = messages[at]["content"] or ""
    as_part = {"type": "text", "text": text}
    longer = text + content if isinstance(content, str) else [as_part, *content]
    messages[at] = messages[at] | {"content": longer}
    return request | {"messages": messages}
