"""Load weights from folders onto the configured device, and nowhere else."""

import importlib.util
import json
from pathlib import Path

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, GenerationConfig, PreTrainedModel

from whentoask.core.errors import UserError, install
from whentoask.models.attention import enable_sharing
from whentoask.models.lora import fuse_adapters
from whentoask.models.source import PRECISION, ModelSource

TUNING_FILE = "tuning.json"  # beside trained weights: {"format": 1, "tuning": lora | qlora | full}
CPU_TOKENS_PER_PASS = 1024  # matrix products are at full speed well below this
GPU_SHARE_FOR_ACTIVATIONS = 0.2


def tuning_of(folder: Path) -> str:
    return json.loads((folder / TUNING_FILE).read_bytes())["tuning"]


def load_network(
    source: ModelSource, tuning: str | None = None, to_be_sharded: bool = False
) -> PreTrainedModel:
    """The base model as training left it, ready to run or, given a `tuning`, to train further."""
    base, adapter = source.folder, None
    for folder in source.tuned:
        base, adapter = (folder, None) if tuning_of(folder) == "full" else (base, folder)
    quantised = (tuning or (adapter and tuning_of(adapter))) == "qlora"
    prepare_device(source.device, quantised)

    # Small updates vanish in bfloat16, so fully tuned weights stay wide and autocast narrows them.
    dtype = torch.float32 if tuning == "full" else getattr(torch, PRECISION[source.device])
    options = {"quantization_config": _four_bits(dtype)} if quantised else {}
    on_gpu = source.device == "cuda" and not to_be_sharded  # whole, it might not fit on one
    network = AutoModelForCausalLM.from_pretrained(
        base,
        dtype=dtype,
        device_map={"": torch.cuda.current_device() if on_gpu else "cpu"},
        use_safetensors=True,
        use_kernels=False,
        **options,
    )
    network.generation_config = GenerationConfig()  # bundled settings must not shape any sample
    if source.share_prefixes:
        enable_sharing(network)
    if adapter:
        network = PeftModel.from_pretrained(network, adapter, is_trainable=tuning is not None)
        # Merged into narrower weights, the adapter would be rounded away.
        if tuning is None and dtype == torch.float32 and not quantised:
            network = network.merge_and_unload()
        else:
            fuse_adapters(network)
    return network.eval()


def tokens_per_pass(network: PreTrainedModel, source: ModelSource) -> int:
    """How many tokens' activations a training pass may keep."""
    if source.tokens_per_pass:
        return source.tokens_per_pass
    if source.device == "cpu":
        return CPU_TOKENS_PER_PASS
    config = network.config
    inner = getattr(config, "intermediate_size", 4 * config.hidden_size)
    # Two bytes for each number that a layer with adapters keeps for the backward pass.
    per_token = 2 * config.num_hidden_layers * (18 * config.hidden_size + 5 * inner)
    memory = torch.cuda.get_device_properties(network.device).total_memory
    return int(GPU_SHARE_FOR_ACTIVATIONS * memory / per_token)


def prepare_device(device: str, quantised: bool) -> None:
    if device == "cuda":
        if not torch.cuda.is_available():
            raise UserError(
                "The config says `device: cuda`, but torch sees no GPU. Run this on a GPU node "
                "with a CUDA build of torch, or set `device: cpu`."
            )
        # cuDNN plans anew for every shape, and here no two calls have the same one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    if quantised and not importlib.util.find_spec("bitsandbytes"):
        raise UserError(f"QLoRA needs bitsandbytes. {install('qlora')}")


def _four_bits(dtype: torch.dtype) -> BitsAndBytesConfig:
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )
