"""Three jobs that need one server. As a script, this is that server, and it records its callers."""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

CALLERS = ("first", "second", "third")


def give_three_jobs_one_server(project, folder):
    """The server refuses a caller while there is a file `refuse-CALLER`.

    While there is a file `hold`, it keeps every caller but its first waiting.
    """
    server = {"path": str(folder), "memory_gb": 1, "command": [sys.executable, __file__, "{port}"]}
    models = {
        name: {"endpoint": {"model": "one", "extra_body": {"caller": name}}, "server": server}
        for name in CALLERS
    }
    (project.root / "config/models.yaml").write_text(json.dumps(models))
    study = {"models": CALLERS, "methods": ["base"]}
    (project.root / "three.yaml").write_text(json.dumps({"studies": {"pacific": study}}))
    return "--config", "three.yaml"


def servers_by_caller(project):
    """The process numbers of the servers that each caller has reached."""
    calls = [path.name.split("-")[1:] for path in project.root.glob("called-*")]
    return {name: {pid for caller, pid in calls if caller == name} for name in CALLERS}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {})

    def do_POST(self):
        caller = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["caller"]
        Path(f"called-{caller}-{os.getpid()}").touch()
        while Path("hold").exists() and len(list(Path().glob("called-*"))) > 1:
            time.sleep(0.1)
        if Path(f"refuse-{caller}").exists():
            self.answer(400, {"error": {"message": "Not you."}})
        else:
            message = {"role": "assistant", "content": f"Answer: {caller}"}
            self.answer(200, {"choices": [{"message": message, "finish_reason": "stop"}]})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    HTTPServer.request_queue_size = 128
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
