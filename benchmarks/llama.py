"""llama.cpp's server as a peer, with its prompt cache and a slot for each dialogue at work."""

import json
import os
import runpy
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import psutil
from workload import NEW_TOKENS

from whentoask.core.layout import PROJECT
from whentoask.models.chat import ChatFormat
from whentoask.pipeline.cluster.servers import HOST, free_port, is_healthy

GGUF_TYPES = {"float32": "F32", "int8": "Q8_0"}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def settings(work):
    counts = sorted({1, min(4, len(work.dialogues)), min(16, len(work.dialogues))})
    return [{"slots": slots, "flash": flash} for slots in counts for flash in ("on", "off")]


def evaluate(work):
    """A dialogue's turns go to one slot in order, so each finds the one before it in the cache."""
    chat_format = ChatFormat(work.model)
    dialogues = [
        [chat_format.prompt(example.chat) for example in examples]
        for _, examples in groupby(work.demonstrations(), lambda example: example.group)
    ]
    slots = work.setting["slots"]
    longest = max(len(prompt) for prompts in dialogues for prompt in prompts) + NEW_TOKENS + 8
    server, url = _start(work, slots * longest)
    free = list(range(slots))

    def answer(prompts):
        slot = free.pop()
        options = {"n_predict": NEW_TOKENS, "temperature": 0, "samplers": ["temperature"]}
        options |= {"cache_prompt": True, "id_slot": slot, "return_tokens": True}
        replies = [_post(f"{url}/completion", options | {"prompt": prompt}) for prompt in prompts]
        free.append(slot)
        return [chat_format.decode(reply["tokens"]) for reply in replies]

    def run():
        try:
            with ThreadPoolExecutor(slots) as pool:
                texts = [text for texts in pool.map(answer, dialogues) for text in texts]
            return {"texts": texts, "peak_mb": server.memory_info().rss / 2**20}
        finally:
            server.kill()

    return run


def _start(work, context):
    file = work.scratch / f"{work.precision}.gguf"
    if not file.exists():
        convert = runpy.run_path(str(PROJECT / "scripts/to_gguf.py"))["convert"]
        convert(work.model, file, GGUF_TYPES[work.precision])
    port = free_port()
    flags = {"model": file, "host": HOST, "port": port, "ctx-size": context}
    flags |= {"parallel": work.setting["slots"], "flash-attn": work.setting["flash"]}
    flags |= {"threads": os.environ.get("OMP_NUM_THREADS") or psutil.cpu_count(logical=False)}
    flags |= {"cache-ram": 0}  # no dialogue comes back, so saving a slot's state would only cost
    words = [word for name, value in flags.items() for word in (f"--{name}", str(value))]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server, url = psutil.Popen(["llama-server", *words], **quiet), f"http://{HOST}:{port}"
    while server.poll() is None:
        if is_healthy(port):
            return server, url
        time.sleep(0.2)
    raise SystemExit(f"This stopped at its start: llama-server {' '.join(words)}")


def _post(url, body):
    with DIRECT.open(url, json.dumps(body).encode()) as response:
        return json.load(response)
