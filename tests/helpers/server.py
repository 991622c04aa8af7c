"""A loopback HTTP server whose behaviour is one function."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from whentoask.core import backoff


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # or a burst of connections would wait a second to be tried again


@contextmanager
def serving(respond):
    """`respond(request)` returns a status, a body (bytes, or data for JSON) and maybe headers."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.body = json.loads(content) if content else None
            status, body, *headers = respond(self)
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            usual = {"Content-Type": "application/json", "Content-Length": len(body)}
            for name, value in (usual | dict(*headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def chat_response(text, finish_reason="stop"):
    message = {"role": "assistant", "content": text}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


def graded(request):
    """Return the reference and the answer in a judge's prompt."""
    case = request.body["messages"][0]["content"].rpartition("\nReference: ")[2]
    reference, _, answer = case.rpartition("\nAnswer: ")
    return reference, answer


def fair_judge(request):
    reference, answer = graded(request)
    return chat_response("yes" if answer in reference.split(" or ") else "no")


@contextmanager
def refusing():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def fake_clock(monkeypatch):
    """Make every wait between attempts end at once. Return the list of their lengths."""
    waits = []
    monkeypatch.setattr(backoff, "pause", lambda seconds, stop: waits.append(seconds))
    return waits
