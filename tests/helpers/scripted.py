"""A policy whose reply follows from its last message, as a function and behind a server."""

import re
import zlib
from contextlib import contextmanager

from helpers.server import chat_response, serving

REPLIES = ["Clarify: Which year do you mean?", "Answer: {number}", "{number}", "Which one?"]
REPLIES += ["<think>Hm?</think>Answer: Rome", "That is unclear.", "Paris", "second"]
REPLIES += ["YES What is your order id?", "NO"]
QUESTIONS = ["Ask: What price?", "Which brand?", "Ask: What colour is it?"]


def reply(chat):
    last = chat[-1]["content"]
    text = last if isinstance(last, str) else last[-1]["text"]
    draw = zlib.crc32(f"{len(chat)} {text}".encode())
    if possible := re.search(r"Possible: ([\d ]+)$", text):
        first, *others = possible[1].split()
        return QUESTIONS[draw % 3] if others and draw % 5 else f"Answer: {first}."
    numbers = re.findall(r"\d+", str(chat[0]["content"])) or ["7"]
    return REPLIES[draw % len(REPLIES)].format(number=numbers[draw % len(numbers)])


@contextmanager
def endpoint(before=lambda request: None, policy=reply):
    """Yield its URL and the bodies of its requests. `before` may answer one in its place."""
    bodies = []

    def respond(request):
        bodies.append(request.body)
        if other := before(request):
            return other
        status, body = chat_response(policy(request.body["messages"]))
        return status, body | {"id": "a", "object": "chat.completion", "created": 0, "model": "m"}

    with serving(respond) as url:
        yield f"{url}/v1", bodies
