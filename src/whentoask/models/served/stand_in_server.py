"""Serve a stand-in on loopback, by as much of OpenAI's API as `EndpointModel` uses.

It lets a rehearsal start, call and stop a server. It says nothing about vLLM itself.
"""

import base64
import json
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import torch

from whentoask.models.architecture import Architecture
from whentoask.models.chat import Continuation
from whentoask.models.connect import connect
from whentoask.models.interface import Sampling, say
from whentoask.models.local.likelihood import score_micro_batch
from whentoask.models.local.random_models import VISION
from whentoask.models.source import ModelSource

MOST_TOKENS = 8  # more noise would prove no more
NOISE = "~"  # in place of a blank reply, which would be taken for a broken server


class ServedStandIn:
    def __init__(self, folder: Path, scratch: Path) -> None:
        shape = Architecture.from_folder(folder)
        self.sees, self.scratch = bool(shape and shape.model_type in VISION), scratch
        source = ModelSource(folder=folder, vision={} if self.sees else None, image_cache=scratch)
        self.model: Any = connect(source)
        self.lock = threading.Lock()

    def choice(self, request: dict[str, Any]) -> dict[str, Any]:
        with self.lock, torch.no_grad():
            if request.get("echo"):
                return {"text": "", "logprobs": {"token_logprobs": self._echo(request["prompt"])}}
            sampling = Sampling(
                min(request["max_tokens"], MOST_TOKENS),
                request["temperature"],
                request.get("seed", 0),
                tools=request.get("tools", ()),
            )
            if "prompt" in request:
                chat = [say("user", self.model.format.decode(request["prompt"]))]
            else:
                chat = list(map(self._message, request["messages"]))
            (reply,) = self.model.generate([chat], sampling)
        ending = "stop" if reply.finished else "length"
        return {
            "text": reply.text,
            "message": say("assistant", reply.text if reply.text.strip() else NOISE),
            "finish_reason": ending,
        }

    def _echo(self, tokens: list[int]) -> list[float | None]:
        whole = Continuation(tuple(tokens[:1]), tuple(tokens[1:]))
        (logprobs,) = score_micro_batch(self.model.network, [whole], len(tokens)).logprobs
        return [None, *logprobs.tolist()]

    def _message(self, message: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(message["content"], list):
            return message
        image, text = message["content"]
        if not self.sees:
            return say(message["role"], text["text"])
        with tempfile.NamedTemporaryFile(dir=self.scratch, delete=False) as file:
            file.write(base64.b64decode(image["image_url"]["url"].partition(",")[2]))
        return say(message["role"], text["text"]) | {"image": file.name}


def serve(stand_in: ServedStandIn, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.reply(200, {})

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                self.reply(200, {"choices": [stand_in.choice(request)]})
            except Exception as error:  # not a 500, which the client would retry for a minute
                self.reply(400, {"error": {"message": f"{type(error).__name__}: {error}"}})

        def reply(self, status: int, body: dict[str, Any]) -> None:
            content = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as images:
        serve(ServedStandIn(Path(sys.argv[1]), Path(images)), int(sys.argv[2]))
