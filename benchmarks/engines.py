"""Inference engines as peers: OpenVINO GenAI and llama.cpp's server on a CPU, and vLLM on a GPU."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from workload import compared

from whentoask.models.chat import ChatFormat
from whentoask.models.interface import Sampling
from whentoask.models.local.cpu import has_bfloat16
from whentoask.models.local.decoding import draw_noise
from whentoask.models.local.sampler import Sampler
from whentoask.models.source import Endpoint
from whentoask.pipeline.cluster.servers import HOST, QUIET, free_port, is_healthy

# For each precision, the types of its weights, of its arithmetic, and of its KV cache.
OPENVINO = {
    "float32": ("F16", "f32", "f32"),
    "bfloat16": ("F16", "bf16", "bf16"),
    "int8": ("Q8_0", "bf16", "bf16") if has_bfloat16() else ("Q8_0", "f32", "u8"),
}
LLAMA = {"float32": "F32", "bfloat16": "BF16", "int8": "Q8_0"}
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def openvino_settings(work):
    """It shares a prefix only with earlier calls, so the order of the calls matters most."""
    requests = work.requests()
    has_choice = not requests.in_turns and max(map(len, requests.conversations)) > 1
    orders = ["longest first", "in turns"] if has_choice else ["in turns"]
    return [{"order": order, "batch": 256} for order in orders] + [
        {"order": orders[0], "batch": 1024}
    ]


def openvino(work):
    import openvino_genai as genai
    from openvino import Tensor

    chat_format, requests = ChatFormat(work.model), work.requests()
    weights, arithmetic, cache = OPENVINO[work.precision]
    scheduler, greedy = genai.SchedulerConfig(), genai.GenerationConfig()
    scheduler.enable_prefix_caching = True
    scheduler.max_num_batched_tokens = work.setting["batch"]
    greedy.max_new_tokens, greedy.stop_token_ids = requests.new_tokens, set(chat_format.stops)
    options = {"INFERENCE_PRECISION_HINT": arithmetic, "KV_CACHE_PRECISION": cache}
    options["INFERENCE_NUM_THREADS"] = _threads()
    engine = genai.ContinuousBatchingPipeline(_gguf(work, weights), scheduler, "CPU", options)

    def generate(prompts):
        rows = (Tensor(np.array([prompt])) for prompt in prompts)
        handles = [engine.add_request(number, row, greedy) for number, row in enumerate(rows)]
        while engine.has_non_finished_requests():
            engine.step()
        return [(handle.read_all()[0].generated_ids, None) for handle in handles]

    return lambda: requests.answer(chat_format, generate, work.setting["order"])


def llama_settings(work):
    return [{"slots": 16, "flash": "on"}, {"slots": 4, "flash": "off"}]


def llama(work):
    """A conversation's turns go to one slot in order, so each finds the last one in the cache."""
    chat_format, requests = ChatFormat(work.model), work.requests()
    conversations = [[] for _ in requests.conversations]
    for (at, _), prompt in requests.prompts(chat_format).items():
        conversations[at].append(prompt)
    slots = work.setting["slots"]
    longest = max(len(own[-1]) for own in conversations) + requests.new_tokens + 8
    flags = {"model": _gguf(work, LLAMA[work.precision]), "ctx-size": slots * longest}
    flags |= {"parallel": slots, "flash-attn": work.setting["flash"], "threads": _threads()}
    flags |= {"cache-ram": 0}  # no conversation comes back, so saving a slot would only cost
    server, url = _start(["llama-server"], flags)
    free = list(range(slots))

    def answer(prompts):
        slot = free.pop()
        options = {"n_predict": requests.new_tokens, "temperature": 0, "samplers": ["temperature"]}
        options |= {"cache_prompt": True, "id_slot": slot, "return_tokens": True}
        replies = [_post(f"{url}/completion", options | {"prompt": prompt}) for prompt in prompts]
        free.append(slot)
        return [(reply["tokens"], None) for reply in replies]

    def run():
        with ThreadPoolExecutor(slots) as pool:
            try:
                replies = [reply for own in pool.map(answer, conversations) for reply in own]
                peak = {"peak_mb": server.memory_info().rss / 2**20}
            finally:
                server.kill()
        return compared(chat_format, replies) | peak

    return run


def vllm(work):
    """All prompts are sent at once. vLLM batches them and shares their prefixes by itself."""
    chat_format, requests = ChatFormat(work.model), work.requests()
    sampling = Sampling(requests.new_tokens)
    longest = max(map(len, requests.prompts(chat_format).values())) + requests.new_tokens
    flags = {"served-model-name": "peer", "generation-config": "vllm", "dtype": "bfloat16"}
    flags |= {"max-model-len": longest, "gpu-memory-utilization": 0.5}
    server, url = _start(["vllm", "serve", str(work.model)], flags)
    sampler = Sampler(Endpoint(url=f"{url}/v1", model="peer", concurrency=256))

    def generate(prompts):
        return sampler.generate(prompts, draw_noise(prompts, sampling), sampling, chat_format.stops)

    def run():
        try:
            return requests.answer(chat_format, generate)
        finally:
            server.terminate()

    return run


def _threads():
    return int(os.environ.get("OMP_NUM_THREADS") or psutil.cpu_count(logical=False))


def _gguf(work, weights):
    file = work.scratch / f"{work.model.name}-{weights}.gguf"
    if not file.exists():
        writer = Path(__file__).with_name("gguf_writer.py")  # apart, for its memory is no peer's
        subprocess.run([sys.executable, writer, work.model, file, weights], check=True)
    return file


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
