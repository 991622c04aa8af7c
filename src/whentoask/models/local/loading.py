"""Load weights onto the configured device, with their adapters and their quantisation."""

import copy
import importlib.util
import json
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, GenerationConfig, PreTrainedModel

from whentoask.core.errors import UserError, install
from whentoask.models.architecture import Architecture, default_tokens_per_pass
from whentoask.models.local import cpu
from whentoask.models.local.attention import enable_sharing, shares_prefixes
from whentoask.models.local.gpu import hold, prepare, room
from whentoask.models.local.int8 import to_eight_bits
from whentoask.models.local.layers import can_fuse, fuse_layers
from whentoask.models.local.lora import fuse_adapters
from whentoask.models.local.packed import pack
from whentoask.models.local.sampler import Sampler
from whentoask.models.source import PRECISION, ModelSource

TUNING_FILE = "tuning.json"  # beside trained weights: {"format": 1, "tuning": lora | qlora | full}


# An original lives for as long as any network that shares its weights.
_originals: WeakValueDictionary[tuple[Path, str], PreTrainedModel] = WeakValueDictionary()
_original_of: WeakKeyDictionary[PreTrainedModel, PreTrainedModel] = WeakKeyDictionary()


def load_for_inference(source: ModelSource) -> PreTrainedModel:
    """Load the model in its fastest form, which on a CPU can be neither trained nor saved."""
    network = load_network(source)
    if source.device == "cpu" and shares_prefixes(network):
        pack(network)
    return network


def load_network(
    source: ModelSource, tuning: str | None = None, to_be_sharded: bool = False
) -> PreTrainedModel:
    """Load the model as training left it, ready to run or, given a `tuning`, to train further.

    A model runs in one precision however it was trained, so that all its methods can be compared.
    """
    base, adapter = _base_and_adapter(source)
    precision = source.trains_in if tuning else source.precision or PRECISION[source.device]
    if tuning:  # small updates vanish in bfloat16, so fully tuned weights stay wide
        precision = {"full": "float32", "qlora": "nf4"}.get(tuning, precision)
    prepare_device(source.device, quantised=precision == "nf4")
    if source.device == "cpu":
        cpu.prepare_for(source.trains_in if tuning else precision)

    if precision == PRECISION[source.device] == "bfloat16":  # on a CPU, each packs its own
        network = _on_shared_weights(base, source.device)
    else:
        network = _read(base, precision, source.device, to_be_sharded)
        if tuning != "full":  # or they are part of the trainer's state
            hold(network, _bytes_of(network))
    if source.share_prefixes:
        enable_sharing(network)
    if tuning != "full" and precision != "nf4":
        fuse_layers(network)
    if adapter:
        without = _bytes_of(network)
        network = PeftModel.from_pretrained(network, adapter, is_trainable=tuning is not None)
        # Merged into narrower weights, the adapter would be rounded away.
        if tuning is None and precision == "float32":
            network = network.merge_and_unload()
        elif precision != "int8":
            fuse_adapters(network)
            hold(network, 0 if tuning else _bytes_of(network) - without)
    return (to_eight_bits(network) if precision == "int8" else network).eval()


def sampler_of(source: ModelSource) -> Sampler | None:
    """Return the server that generates for this model, if it has one, with the model's adapter."""
    if not source.sampler:
        return None
    sampler = Sampler(source.sampler)
    if adapter := _base_and_adapter(source)[1]:
        sampler.use(adapter)
    return sampler


def tokens_per_pass(
    network: PreTrainedModel, source: ModelSource, learns: bool = False, plain_lora: bool = False
) -> int:
    """Return how many tokens a micro-batch may hold. If it `learns`, it keeps their activations."""
    shape, is_fused = architecture_of(network), plain_lora and can_fuse(network)
    default = default_tokens_per_pass(shape, room(source.device), learns, is_fused)
    return source.tokens_per_pass or default


def architecture_of(network: PreTrainedModel) -> Architecture | None:
    # By attribute, which also finds a key that this architecture calls otherwise, such as n_layer.
    config = network.config.get_text_config()
    return Architecture.from_config(
        {key: getattr(config, key, None) for key in Architecture.model_fields}
    )


def tuning_of(folder: Path) -> str:
    return json.loads((folder / TUNING_FILE).read_bytes())["tuning"]


def prepare_device(device: str, quantised: bool) -> None:
    if device == "cuda":
        prepare()
    else:
        cpu.prepare()
    if quantised and not importlib.util.find_spec("bitsandbytes"):
        raise UserError(f"Weights in 4 bits need bitsandbytes. {install('qlora')}")


def four_bits(dtype: torch.dtype) -> BitsAndBytesConfig:
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )


def keep_trainable_layout(network: torch.nn.Module) -> None:
    """Stop bitsandbytes from repacking 4-bit weights in place on CPUs that have bfloat16.

    The packed form has no backward pass, rounds otherwise, and refuses some widths of layer.
    """
    for layer in network.modules():
        if getattr(layer, "support_avx512bf16_for_cpu", False):
            layer.support_avx512bf16_for_cpu = False  # type: ignore[assignment]


def _read(
    folder: Path, precision: str, device: str, to_be_sharded: bool = False
) -> PreTrainedModel:
    named = PRECISION[device] if precision == "nf4" else precision
    dtype: Any = "auto" if precision == "int8" else getattr(torch, named)
    options = {"quantization_config": four_bits(dtype)} if precision == "nf4" else {}
    on_gpu = device == "cuda" and not to_be_sharded  # whole, it might not fit on one
    network = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=dtype,
        device_map={"": torch.cuda.current_device() if on_gpu else "cpu"},
        use_safetensors=True,
        use_kernels=False,
        **options,
    )
    keep_trainable_layout(network)
    network.generation_config = GenerationConfig()  # bundled settings must not shape any sample
    return network


def _on_shared_weights(folder: Path, device: str) -> PreTrainedModel:
    """Return modules of their own around weights that are read once, whatever adapters they get.

    Nothing changes weights in bfloat16: they are never trained, and no adapter is merged into them.
    """
    key = folder.resolve(), device
    if (original := _originals.get(key)) is None:
        original = _originals[key] = _read(folder, "bfloat16", device).requires_grad_(False)
        hold(original, _bytes_of(original))
    network = copy.deepcopy(original, {id(weights): weights for weights in original.parameters()})
    _original_of[network] = original
    return network


def _bytes_of(network: PreTrainedModel) -> int:
    return sum(weights.nbytes for weights in network.parameters())


def _base_and_adapter(source: ModelSource) -> tuple[Path, Path | None]:
    assert source.folder is not None
    base, adapter = source.folder, None
    for folder in source.tuned:
        base, adapter = (folder, None) if tuning_of(folder) == "full" else (base, folder)
    return base, adapter
