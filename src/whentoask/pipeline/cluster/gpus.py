"""The GPUs of this machine."""

import os
import shutil
import subprocess

from whentoask.core.errors import UserError


def cards_here() -> list[float]:
    """The gigabytes of each. By NVIDIA's tool, since planning must be quick and needs no torch."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    sizes = subprocess.run(query, capture_output=True, text=True).stdout.split()
    return [int(size) / 1024 for size in sizes if size.isdigit()]


def claim(count: int) -> list[str]:
    """The names of so many visible GPUs, or an error before anything is loaded."""
    if not count:
        return []
    import torch

    if (seen := torch.cuda.device_count()) < count:
        raise UserError(
            f"This job needs {count} GPU{'s' * (count > 1)}, but torch {torch.__version__} sees "
            f"{seen}. Run it on a GPU node with a CUDA build of torch; on a cluster, check "
            "`gpu_syntax` and `gpu_partition` in the site file. Or set `device: cpu`."
        )
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (visible.split(",") if visible else list(map(str, range(seen))))[:count]
