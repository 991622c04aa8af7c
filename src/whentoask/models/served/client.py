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
from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.models.counters import note_filtered
from whentoask.models.interface import PromptTooLongError
from whentoask.models.served import reported, responses, spending
from whentoask.models.served.responses import Choice
from whentoask.models.set_up import Request, WholePrompts
from whentoask.models.source import ModelSource

Result = TypeVar("Result")
CHARACTERS_READ, CHARACTERS_QUOTED = 100_000, 400  # of a server's error
INVALID = ("status 400", "status 413", "status 422")  # as servers refuse a cap, in many wordings
NEVER_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout")  # the HTTP client's exceptions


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
        requests: Sequence[Request],
        read: Callable[[Request, Choice], Result],
        trusted: Callable[[Choice], bool] = lambda _: True,
        least_tokens: int | None = None,
    ) -> list[Result]:
        """Return what `read` makes of each response. A failure cancels the requests not yet sent.

        An overlong prompt cancels none, since the caller may go on without it. A `max_tokens` that
        is refused is lowered, as far as `least_tokens`. Only what is `trusted` meets the cache.
        """
        stop, failures = threading.Event(), []

        def within_limits(request: Request) -> Result:
            try:
                return self._ask(request, read, trusted, stop)
            except (PromptTooLongError, EndpointError) as error:
                cap = request.get("max_tokens", 0)
                is_other = isinstance(error, EndpointError) and not error.reason.startswith(INVALID)
                if is_other or not least_tokens or cap <= least_tokens:
                    raise
            return within_limits(request | {"max_tokens": max(cap // 4, least_tokens)})

        def ask(request: Request) -> Any:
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

    def send(self, request: Request, stop: threading.Event | None = None) -> Any:
        """Return the first choice of a usable response, from the server and not the cache."""
        endpoint = self.endpoint
        whole = {"model": endpoint.model} | request | endpoint.extra_body
        try:
            return backoff.retry(
                lambda: self._attempt(whole),
                self.url,
                endpoint.retries,
                endpoint.patience_minutes,
                stop,
            )
        except TransientError as error:
            raise EndpointError(self.url, endpoint.model, str(error)) from None

    def tell(self, route: str, body: Request) -> None:
        """Send a request that changes the server, and whose response says nothing."""
        try:
            self._openai.post(route, body=body, cast_to=bytes)
        except openai.APIError as error:
            raise EndpointError(self.url, self.endpoint.model, self._quoted(str(error))) from None

    def _ask(
        self,
        request: Request,
        read: Callable[[Request, Choice], Result],
        trusted: Callable[[Choice], bool],
        stop: threading.Event,
    ) -> Result:
        digest = self.endpoint.digest_of(request)
        entry = self.cache and self.cache / digest[:2] / f"{digest}.json"
        choice = sent = None
        # An entry may be missing, cut short, or a failure that an earlier version kept.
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
            write_text(entry, json.dumps(sent))
        if choice.filtered and self.scratch:
            note_filtered(self.scratch, digest)
        return result

    def _attempt(self, request: Request) -> Any:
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

    def _metered_post(self, request: Request) -> bytes:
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

    def _post(self, request: Request) -> bytes:
        route = "/chat/completions" if "messages" in request else "/completions"
        return self._openai.post(route, body=request, cast_to=bytes)

    def _explained(self, error: openai.APIStatusError) -> Exception:
        said, model = str(error.body or ""), self.endpoint.model
        reason = self._quoted(f"status {error.status_code} {said}")
        if responses.TOO_LONG.search(said):
            return PromptTooLongError(
                f"A prompt does not fit the window of '{model}' at {self.url}: {reason}\n"
                "Serve it with a longer one, such as by vLLM's --max-model-len or llama.cpp's "
                "--ctx-size. If its own earlier turns fill the window, lower its `reply_tokens`."
            )
        passing = backoff.transient(reason, error.status_code, error.response.headers)
        if passing and error.code != "insufficient_quota":  # a 429 that waiting does not cure
            return passing
        return EndpointError(self.url, model, reason)

    def _quoted(self, text: str) -> str:
        """Return the start of a server's words, without the key that some of them repeat."""
        text = " ".join(hidden(text[:CHARACTERS_READ]).split())
        text = text.encode(errors="backslashreplace").decode()
        return f"{text[:CHARACTERS_QUOTED]}..." if len(text) > CHARACTERS_QUOTED else text
