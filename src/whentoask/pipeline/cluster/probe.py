"""Try a machine before any job: its folders, the URLs that jobs call, its GPU and vLLM.

It runs as a script, on a compute node or a workstation, and prints what is wrong.
"""

import argparse
import importlib.metadata
import json
import os
import shlex
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from whentoask.pipeline.cluster import trials
from whentoask.pipeline.cluster.gpus import query_gpus

# Builds of torch 2.11 to 2.14, newest first, with the highest compute capability of each.
BUILDS = {"cu130": float("inf"), "cu126": 9.0}
OLDEST_DRIVERS = {"12": 525, "13": 580}  # by the major version of CUDA
BUILDS_AT = "https://download.pytorch.org/whl"
AMPERE = 8.0  # the first compute capability with bfloat16
NO_GPU = (
    "`nvidia-smi` finds no card here. On a cluster, check `gpu_syntax`, `gpu_partition` and "
    "`modules` in the site file. Or set `device: cpu`."
)
SERVE_ELSEWHERE = "Or serve the model yourself, and set its `url_variable`."
# Not by its path, which would put this folder's `requests` and `site` before the real ones.
RUN_SCRIPT = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"


def problem_with(place: str) -> str | None:
    if not place.startswith(("http://", "https://")):
        return None if os.access(place, os.W_OK) else f"A compute node cannot write to {place}."
    try:
        urllib.request.urlopen(place, timeout=15).close()
    except urllib.error.HTTPError:
        pass  # any answer will do
    except OSError:
        return (
            f"A compute node cannot reach {place}, which jobs with a GPU would call. Set "
            "HTTPS_PROXY, or give that role to a model with a `server`."
        )
    return None


def problem_with_gpu(device: str = "cuda") -> str | None:
    """Multiply two matrices in bfloat16 with the trainers' torch, on a GPU that has that type."""
    import torch

    if device == "cuda" and (refusal := _without_bfloat16()):
        return refusal
    if not (symptom := trials.try_matmul(device)):
        return None
    return (
        f"torch {torch.__version__} cannot compute on the GPU: {symptom}\n"
        f"{_remedy(torch.version.cuda)}"
    )


def problem_with_vllm(python: str) -> str | None:
    """Try the environment of this interpreter, whose torch is not the trainers'."""
    command = [python, "-W", "ignore", "-c", RUN_SCRIPT, trials.__file__]
    as_served = os.environ | {"PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}"}
    as_served["PYTHONSAFEPATH"] = "1"  # as for any installed program
    try:
        tried = subprocess.run(command, capture_output=True, text=True, check=True, env=as_served)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = (getattr(error, "stderr", "").strip() or str(error)).splitlines()[-1]
        return f"vLLM's environment does not start with {python}: {reason}\nInstall it again."
    report, problems = json.loads(tried.stdout.splitlines()[-1]), []
    if symptom := report["multiplying"]:
        problems.append(
            f"vLLM's own torch {report['torch']} cannot compute on the GPU: {symptom}\n"
            f"{_remedy_for_vllm(report['cuda'])}"
        )
    if symptom := report["compiling"]:
        problems.append(
            f"vLLM needs a C compiler and Python's headers, for Triton, but {symptom}\nInstall "
            "them (on Debian, `gcc` and `python3-dev`), name a compiler in CC, or add its module "
            f"to `modules` in the site file. {SERVE_ELSEWHERE}"
        )
    if symptom := report["loading"]:
        problems.append(f"vLLM cannot load its kernels with {python}: {symptom}\n{SERVE_ELSEWHERE}")
    return "\n".join(problems) or None


def _without_bfloat16() -> str | None:
    """Name a GPU that would only emulate it, which `torch.cuda.is_bf16_supported` accepts."""
    for name, capability in _capabilities():
        if capability < AMPERE:
            return (
                f"Models run in bfloat16 on a GPU, and the {name} can only emulate that: its "
                f"compute capability is {capability}, and bfloat16 needs {AMPERE} (Ampere, such as "
                "an A100 or an RTX 3090). Choose newer cards, with CUDA_VISIBLE_DEVICES or with "
                "`gpu_partition` and `gpu_model` in the site file. Or run `--scale laptop`, which "
                "needs no GPU."
            )
    return None


def _capabilities() -> list[tuple[str, float]]:
    """Return the name and compute capability of each GPU that this process may use."""
    import torch

    if torch.cuda.is_available():
        gpus = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return [(gpu.name, gpu.major + gpu.minor / 10) for gpu in gpus]
    # Another build of torch is worth installing only if the best GPU of the machine will do.
    listed = [row for row in query_gpus("name", "compute_cap") if row[1][:1].isdigit()]
    return sorted(((name, float(number)) for name, number in listed), key=lambda gpu: gpu[1])[-1:]


def _remedy(built_for: str | None) -> str:
    if not (gpus := query_gpus("driver_version")):
        return NO_GPU
    driver = gpus[0][0]
    for build, highest in BUILDS.items():
        has_kernels = all(capability <= highest for _, capability in _capabilities())
        if has_kernels and int(driver.partition(".")[0]) >= OLDEST_DRIVERS[build[2:4]]:
            if built_for and build == f"cu{built_for.replace('.', '')}":
                return _suits(driver)
            return f"For this card and its driver, {driver}, install:\n  {_install(build)}"
    return (
        f"No build of torch suits both this card and its driver, {driver}. CUDA 13 needs driver "
        "580. CUDA 12.6 needs driver 525, and ends at compute capability 9.0."
    )


def _remedy_for_vllm(built_for: str | None) -> str:
    """vLLM's kernels are compiled for its torch's CUDA, so another build of torch would not do."""
    if not (gpus := query_gpus("driver_version")):
        return NO_GPU
    if not built_for:
        return "That build is for CPUs. Install vLLM again, from an index that has CUDA builds."
    driver, oldest = gpus[0][0], OLDEST_DRIVERS.get(built_for.partition(".")[0], 0)
    if int(driver.partition(".")[0]) >= oldest:
        return _suits(driver)
    return (
        f"It is built for CUDA {built_for}, which needs driver {oldest}, and this one is {driver}. "
        "Update the driver, or give the model's `server` the `command` of a vLLM that is built for "
        f"it. {SERVE_ELSEWHERE}"
    )


def _suits(driver: str) -> str:
    return (
        f"This build suits the driver, {driver}. See whether CUDA_VISIBLE_DEVICES names a card, "
        "and whether `nvidia-smi` shows it busy or faulty."
    )


def _install(build: str) -> str:
    packages = []
    for name in ("torch", "torchvision"):  # which must be of one build
        with suppress(importlib.metadata.PackageNotFoundError):
            packages.append(f"{name}=={importlib.metadata.version(name).partition('+')[0]}+{build}")
    index = f"--index-url={BUILDS_AT}/{build}"
    return shlex.join([sys.executable, "-m", "pip", "install", *packages, index])


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="*", help="folders to write to, and URLs to reach")
    parser.add_argument("--gpu", action="store_true", help="multiply on the first GPU")
    parser.add_argument("--vllm", action="append", default=[], help="a Python that has vLLM")
    options = parser.parse_args()
    problems = [*map(problem_with, options.places), options.gpu and problem_with_gpu()]
    problems += map(problem_with_vllm, options.vllm)
    return "\n".join(filter(None, problems)) or None


if __name__ == "__main__":
    sys.exit(main())
