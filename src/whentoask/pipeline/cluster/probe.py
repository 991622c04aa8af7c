"""Try a machine before any job: its folders, the URLs that jobs call, and its GPU.

It runs as a script, on a compute node or a workstation, and prints what is wrong.
"""

import argparse
import importlib.metadata
import os
import shlex
import sys
import urllib.error
import urllib.request
from contextlib import suppress

from whentoask.pipeline.cluster.gpus import query_cards

# Builds of torch 2.11 to 2.14, newest first: the oldest driver that each runs on, and the
# compute capabilities that it has kernels for.
BUILDS = {"cu130": (580, 7.5, float("inf")), "cu126": (525, 5.0, 9.0)}
BUILDS_AT = "https://download.pytorch.org/whl"
SIDE = 256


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
    """Multiply two matrices on the card. Counting cards succeeds even with too old a driver."""
    import torch

    try:
        ones = torch.ones(SIDE, SIDE, device=device)
        if bool((ones @ ones == SIDE).all()):
            return None
        symptom = "a product of matrices came out wrong"
    except (AssertionError, RuntimeError) as error:  # the first is that of a build for CPUs
        symptom = str(error).strip().partition("\n")[0]
    return (
        f"torch {torch.__version__} cannot compute on the GPU: {symptom}\n"
        f"{_remedy(torch.version.cuda)}"
    )


def _remedy(built_for: str | None) -> str:
    cards = query_cards("driver_version", "compute_cap") or query_cards("driver_version")
    if not cards:
        return (
            "`nvidia-smi` finds no card here. On a cluster, check `gpu_syntax`, `gpu_partition` "
            "and `modules` in the site file. Or set `device: cpu`."
        )
    driver = cards[0][0]
    capabilities = [float(card[1]) for card in cards if card[1:] and card[1][0].isdigit()]
    for build, (oldest_driver, lowest, highest) in BUILDS.items():
        has_kernels = all(lowest <= capability <= highest for capability in capabilities)
        if has_kernels and int(driver.partition(".")[0]) >= oldest_driver:
            if built_for and build == f"cu{built_for.replace('.', '')}":
                return (
                    f"This build suits the driver, {driver}. See whether CUDA_VISIBLE_DEVICES "
                    "names a card, and whether `nvidia-smi` shows it busy or faulty."
                )
            return f"For this card and its driver, {driver}, install:\n  {_install(build)}"
    return (
        f"No build of torch suits both this card and its driver, {driver}. CUDA 13 needs driver "
        "580 and compute capability 7.5. CUDA 12.6 needs driver 525, and ends at capability 9.0."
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
    options = parser.parse_args()
    problems = [*map(problem_with, options.places), options.gpu and problem_with_gpu()]
    return "\n".join(filter(None, problems)) or None


if __name__ == "__main__":
    sys.exit(main())
