"""Inference engines as peers: llama.cpp's server on a CPU, and vLLM's on a GPU."""

import json
import os
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import psutil
from workload import NEW_TOKENS

from whentoask.models.chat import ChatFormat
from whentoask.models.interface import Sampling
from whentoask.models.local.decoding import draw_noise
from whentoask.models.local.sampler import Sampler
from whentoask.models.source import Endpoint
from whentoask.pipeline.cluster.servers import HOST, QUIET, free_port, is_healthy

GGUF_TYPES = {"float32": "F32", "int8": "Q8_0"}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def llama_settings(work):
    counts = sorted({1, min(4, len(work.dialogues)), min(16, len(work.dialogues))})
    tried = [(slots, flash, 512) for slots in counts for flash in ("on", "off")]
    tried += [(counts[-1], flash, 128) for flash in ("on", "off")]
    return [dict(zip(["slots", "flash", "batch"], setting, strict=True)) for setting in tried]


def llama(work):
    """A dialogue's turns go to one slot in order, so each finds the one before it in the cache."""
    chat_format = ChatFormat(work.model)
    dialogues = [
        [chat_format.prompt(example.chat) for example in examples]
        for _, examples in groupby(work.demonstrations(), lambda example: example.group)
    ]
    file = work.scratch / f"{work.precision}.gguf"
    if not file.exists():
        _convert(work.model, file, GGUF_TYPES[work.precision])
    slots = work.setting["slots"]
    longest = max(len(prompt) for prompts in dialogues for prompt in prompts) + NEW_TOKENS + 8
    flags = {"model": file, "ctx-size": slots * longest, "parallel": slots}
    flags |= {"flash-attn": work.setting["flash"], "ubatch-size": work.setting["batch"]}
    flags |= {"threads": os.environ.get("OMP_NUM_THREADS") or psutil.cpu_count(logical=False)}
    flags |= {"cache-ram": 0}  # no dialogue comes back, so saving a slot's state would only cost
    server, url = _start(["llama-server"], flags)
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


def vllm(work):
    """All prompts are sent at once. vLLM batches them and shares their prefixes by itself."""
    chat_format, sampling = ChatFormat(work.model), Sampling(NEW_TOKENS)
    prompts = [chat_format.prompt(example.chat) for example in work.demonstrations()]
    flags = {"served-model-name": "peer", "generation-config": "vllm", "dtype": "bfloat16"}
    flags |= {"max-model-len": max(map(len, prompts)) + NEW_TOKENS, "gpu-memory-utilization": 0.5}
    server, url = _start(["vllm", "serve", str(work.model)], flags)
    sampler = Sampler(Endpoint(url=f"{url}/v1", model="peer", concurrency=256))

    def run():
        try:
            noise = draw_noise(prompts, sampling)
            replies = sampler.generate(prompts, noise, sampling, chat_format.stops)
            texts = [chat_format.decode(reply.tokens) for reply in replies]
            return {"texts": texts, "replies": replies}
        finally:
            server.terminate()

    return run


def _convert(model, file, gguf_type):
    from gguf_writer import write_gguf  # only these tasks need the package gguf

    write_gguf(model, unquantized := file.with_suffix(".f16"))
    command = ["llama-quantize", unquantized, file, gguf_type]
    ended = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if ended.returncode:
        raise SystemExit(f"llama-quantize failed:\n{ended.stderr[-1000:]}")
    unquantized.unlink()


def _start(command, flags):
    flags = flags | {"host": HOST, "port": (port := free_port())}
    command += [word for name, value in flags.items() for word in (f"--{name}", str(value))]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = psutil.Popen(command, env=os.environ | QUIET, **silent)
    while server.poll() is None:
        if is_healthy(port):
            return server, f"http://{HOST}:{port}"
        time.sleep(0.2)
    raise SystemExit(f"This stopped at its start: {' '.join(command)}")


def _post(url, body):
    with DIRECT.open(url, json.dumps(body).encode()) as response:
        return json.load(response)
