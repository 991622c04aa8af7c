"""What paid endpoints have cost, in one file that every thread, job and node of a scale shares.

A request first reserves the most that it could cost, and afterwards settles for what it did cost.
So requests in flight can never pass the cap together.
"""

import json
import math
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import SoftFileLease
from pydantic import BaseModel, Field

from whentoask.core import backoff
from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.stored import Versioned, read_stored
from whentoask.models.served.responses import Billed
from whentoask.models.source import Price

FILE = "spending.json"  # in results/<scale>/
CAP_VARIABLE = "WHENTOASK_MAX_COST"  # the cap reaches jobs as their API keys do
TEMPLATE_TOKENS, IMAGE_TOKENS = 200, 4_000  # the most that a server is taken to add to a prompt
SECONDS_TO_BREAK_LOCK = 30  # its holder was killed, since a change takes milliseconds
SECONDS_BETWEEN_LOOKS = 0.1

_threads = threading.Lock()  # so that a process's threads queue, rather than poll for the file


class Account(BaseModel):
    """One model's requests."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0
    unconfirmed_dollars: float = 0  # the most that requests cost whose usage never arrived


class Reservation(BaseModel):
    dollars: float
    until: float  # later, its process is taken to have been killed


class Spending(Versioned):
    accounts: dict[str, Account] = Field(default_factory=dict)  # by the endpoint's `model`
    reservations: dict[str, Reservation] = Field(default_factory=dict)
    cap: float | None = None  # under which the last request was made

    @property
    def dollars(self) -> float:
        """The dollars that have been spent, or may have been."""
        accounts = self.accounts.values()
        settled = sum(account.dollars + account.unconfirmed_dollars for account in accounts)
        return settled + sum(held.dollars for held in self.reservations.values())

    @property
    def in_flight(self) -> float:
        return sum(held.dollars for held in self.reservations.values() if held.until > time.time())


class Meter:
    """Charges one model's requests to a scale's file."""

    def __init__(self, file: Path, model: str, price: Price, timeout: float) -> None:
        self.file, self.model, self.price, self.timeout = file, model, price, timeout
        self.cap = cap()

    def reserve(self, request: dict[str, Any]) -> str:
        """Return the name of a reservation, waiting if only others' stand in its way."""
        most, name = self.price.of(*most_tokens(request)), uuid.uuid4().hex
        limit = math.inf if self.cap is None or not most else self.cap
        while True:
            with self._changing() as spending:
                spending.cap = self.cap
                if spending.dollars + most <= limit:
                    until = time.time() + self.timeout + SECONDS_TO_BREAK_LOCK
                    spending.reservations[name] = Reservation(dollars=most, until=until)
                    return name
            if (spent := spending.dollars - spending.in_flight) + most > limit:
                raise UserError(
                    f"Stopped before the cap of {in_dollars(limit)}: {in_dollars(spent)} is spent "
                    f"in {self.file.parent}, and the next request to {self.model} could cost "
                    f"{in_dollars(most)}. Every response is kept. To go on, run the same command "
                    "with a higher --max-cost. `whentoask plan` estimates what is left."
                )
            backoff.pause(SECONDS_BETWEEN_LOOKS, threading.Event())

    def settle(self, reservation: str, used: Billed | None) -> None:
        """Charge what was used or, if the server never said, all that was reserved."""
        with self._changing() as spending:
            held = spending.reservations.pop(reservation, None)
            account = spending.accounts.setdefault(self.model, Account())
            account.requests += 1
            if used:
                account.input_tokens += used.prompt_tokens
                account.output_tokens += used.completion_tokens
                account.dollars += self.price.of(
                    used.prompt_tokens, used.completion_tokens, used.cached_tokens
                )
            elif held:
                account.unconfirmed_dollars += held.dollars

    def release(self, reservation: str) -> None:
        """Charge nothing, for a request that the server turned away."""
        with self._changing() as spending:
            spending.reservations.pop(reservation, None)

    @contextmanager
    def _changing(self) -> Iterator[Spending]:
        with locked(self.file):
            spending = read_spending(self.file)
            before = spending.model_dump_json(indent=1)
            yield spending
            if (after := spending.model_dump_json(indent=1)) != before:
                write_text(self.file, after)


def read_spending(file: Path) -> Spending:
    return read_stored(file, Spending) if file.exists() else Spending()


def cap() -> float | None:
    """Return the run's cap in dollars, if it has one."""
    if not (text := os.environ.get(CAP_VARIABLE)):
        return None
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise UserError(f"--max-cost (or {CAP_VARIABLE}) must be dollars, such as 20, not {text!r}.")


def set_cap(dollars: float | None) -> None:
    """Put this process, and all that it starts, under a cap."""
    if dollars is not None:
        os.environ[CAP_VARIABLE] = str(dollars)
    cap()


def in_dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def most_tokens(request: dict[str, Any]) -> tuple[int, int]:
    """Return the most tokens that a request can read, and write. No token is under a byte long."""
    read = TEMPLATE_TOKENS + _size(request.get("tools", []))
    prompt = request.get("prompt", "")
    read += len(prompt.encode() if isinstance(prompt, str) else prompt)
    for message in request.get("messages", []):
        parts = message["content"] if isinstance(message["content"], list) else []
        images = [part for part in parts if part["type"] == "image_url"]
        read += _size(message) + sum(IMAGE_TOKENS - _size(image) for image in images)
    longest = max(request.get(name) or 0 for name in ("max_tokens", "max_completion_tokens"))
    return read, longest * (request.get("n") or 1)


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Take a lock file, and not flock, which some cluster file systems lack or keep to one node."""
    lock = SoftFileLease(file.with_suffix(".lock"), lease_duration=SECONDS_TO_BREAK_LOCK)
    with _threads, lock.acquire(poll_interval=0.005):
        yield


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
