"""Load weights from folders onto the configured device, and nowhere else."""

import importlib.util
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, GenerationConfig, PreTrainedModel

from whentoask.core.errors import UserError, install
from whentoask.models import speedups
from whentoask.models.architecture import Architecture, default_tokens_per_pass
from whentoask.models.attention import enable_sharing
from whentoask.models.eight_bits import to_eight_bits
from whentoask.models.lora import fuse_adapters
from whentoask.models.products import use_fastest_products
from whentoask.models.quantisation import four_bits, keep_trainable_layout
from whentoask.models.source import PRECISION, ModelSource

if TYPE_CHECKING:
    from whentoask.models.sampler import Sampler

TUNING_FILE = "tuning.json"  # beside trained weights: {"format": 1, "tuning": lora | qlora | full}

log = logging.getLogger(__name__)


def tuning_of(folder: Path) -> str:
    return json.loads((folder / TUNING_FILE).read_bytes())["tuning"]


def load_network(
    source: ModelSource,
    tuning: str | None = None,
    to_be_sharded: bool = False,
    merged: bool = False,
) -> PreTrainedModel:
    """The base model as training left it, ready to run or, given a `tuning`, to train further.

    If `merged`, even an adapter that was trained on 4-bit weights goes into the full ones.
    """
    base, adapter = _base_and_adapter(source)
    quantised = (tuning or (adapter and tuning_of(adapter))) == "qlora" and not merged
    prepare_device(source.device, quantised)
    speedups.choose(source.speedups)

    # Small updates vanish in bfloat16, so fully tuned weights stay wide and autocast narrows them.
    dtype: Any = torch.float32 if tuning == "full" else getattr(torch, PRECISION[source.device])
    precision = None if tuning else source.precision
    if precision:
        check_processor(precision)
        dtype = "auto" if precision == "int8" else getattr(torch, precision)
    options = {"quantization_config": four_bits(dtype)} if quantised else {}
    on_gpu = source.device == "cuda" and not to_be_sharded  # whole, it might not fit on one
    network = AutoModelForCausalLM.from_pretrained(
        base,
        dtype=dtype,
        device_map={"": torch.cuda.current_device() if on_gpu else "cpu"},
        use_safetensors=True,
        use_kernels=False,
        **options,
    )
    keep_trainable_layout(network)
    network.generation_config = GenerationConfig()  # bundled settings must not shape any sample
    if source.share_prefixes:
        enable_sharing(network)
    if adapter:
        network = PeftModel.from_pretrained(network, adapter, is_trainable=tuning is not None)
        # Merged into narrower weights, the adapter would be rounded away.
        if tuning is None and dtype == torch.float32 and not quantised:
            network = network.merge_and_unload()
        elif precision != "int8":
            fuse_adapters(network)
    return (to_eight_bits(network) if precision == "int8" else network).eval()


def _base_and_adapter(source: ModelSource) -> tuple[Path | None, Path | None]:
    base, adapter = source.folder, None
    for folder in source.tuned:
        base, adapter = (folder, None) if tuning_of(folder) == "full" else (base, folder)
    return base, adapter


def sampler_of(source: ModelSource) -> "Sampler | None":
    """The server that generates for this model, if it has one, with the model's adapter."""
    if not source.sampler:
        return None
    from whentoask.models.sampler import Sampler  # which takes a second to import its client

    sampler = Sampler(source.sampler)
    if adapter := _base_and_adapter(source)[1]:
        sampler.use(adapter)
    return sampler


def tokens_per_pass(network: PreTrainedModel, source: ModelSource) -> int:
    """Return how many tokens' activations a training pass may keep."""
    default = default_tokens_per_pass(architecture_of(network), card_bytes(source.device))
    return source.tokens_per_pass or default


def architecture_of(network: PreTrainedModel) -> Architecture | None:
    # By attribute, which also finds a key that this architecture calls otherwise, such as n_layer.
    config = network.config.get_text_config()
    return Architecture.from_config(
        {key: getattr(config, key, None) for key in Architecture.model_fields}
    )


def card_bytes(device: str) -> int | None:
    """Return the memory of this process's GPU, or None on a CPU."""
    if device != "cuda":
        return None
    return torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory


def check_processor(precision: str) -> None:
    has = torch.cpu.get_capabilities()
    if precision == "int8" and not has.get("avx2"):
        raise UserError("`precision: int8` needs an x86 processor with AVX2. Leave it out here.")
    if precision == "bfloat16" and not any("bf16" in name and has[name] for name in has):
        log.warning("This processor lacks bfloat16, so that is slower than float32. Try int8.")


def prepare_device(device: str, quantised: bool) -> None:
    if device == "cuda":
        if not torch.cuda.is_available():
            raise UserError(
                "The config says `device: cuda`, but torch sees no GPU. Run this on a GPU node "
                "with a CUDA build of torch, or set `device: cpu`."
            )
        # cuDNN plans anew for every shape, and here no two calls have the same one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    else:
        use_fastest_products()
    if quantised and not importlib.util.find_spec("bitsandbytes"):
        raise UserError(f"QLoRA needs bitsandbytes. {install('qlora')}")
