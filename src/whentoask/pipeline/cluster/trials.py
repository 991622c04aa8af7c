"""What the probe tries inside one Python environment.

vLLM's environment lacks this package, and runs this file as a script. So it imports none of ours.
"""

import importlib
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

SIDE = 256  # the largest sum of ones that bfloat16 is sure to hold exactly


def try_matmul(device: str = "cuda") -> str | None:
    """Return what goes wrong with a matmul. Counting GPUs succeeds even with too old a driver."""
    import torch

    try:
        ones = torch.ones(SIDE, SIDE, dtype=torch.bfloat16, device=device)
        return None if bool((ones @ ones == SIDE).all()) else "a product of matrices came out wrong"
    except (AssertionError, RuntimeError) as error:  # the first is that of a build for CPUs
        return str(error).strip().partition("\n")[0]


def try_compiler() -> str | None:
    """Return what keeps Triton from building an extension, looking for the tools where it does."""
    if not (compiler := os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return "there is no `gcc` or `clang`"
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")  # Debian's
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "trial.c")
        source.write_text("#include <Python.h>\n")
        flags = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include', scheme)}"]
        command = [compiler, str(source), *flags, "-o", str(source.with_suffix(".so"))]
        try:
            built = subprocess.run(command, capture_output=True, text=True)
        except OSError as error:
            return str(error)
    return f"{compiler} failed: {built.stderr.strip()[-300:]}" if built.returncode else None


def try_kernels() -> str | None:
    """Return what goes wrong as vLLM loads its own kernels, or Triton links to the driver."""
    try:
        if importlib.import_module("vllm.platforms").current_platform.is_unspecified():
            return "it finds no card"
        importlib.import_module("triton").runtime.driver.active.get_current_target()
    except Exception as error:  # among them a failed assertion, and a compiler's exit status
        return f"{type(error).__name__}: {error}".strip()
    return None


def _try_vllm() -> dict[str, str | None]:
    import torch

    symptoms = {"compiling": try_compiler(), "multiplying": try_matmul()}
    symptoms["loading"] = None if any(symptoms.values()) else try_kernels()
    return symptoms | {"torch": torch.__version__, "cuda": torch.version.cuda}


if __name__ == "__main__":
    print("\n" + json.dumps(_try_vllm()))  # on the last line, since vLLM logs here too
