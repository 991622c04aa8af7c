"""Convert a Llama-family or SmolLM3 model from safetensors to GGUF, for llama.cpp's server.

    python scripts/to_gguf.py FOLDER FILE.gguf [--quantize Q4_K_M]

It needs the `gguf` package, and `llama-quantize` to quantise. It refuses any model that it would
convert wrongly. llama.cpp's own converter knows many more.
"""

import argparse
import json
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors import safe_open
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig

from whentoask.core.errors import UserError
from whentoask.core.files import atomic

ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}


def convert(folder: Path, destination: Path, quantize: str | None = None) -> None:
    """Write the folder's model as one file, in 16 bits or as llama-quantize's type `quantize`."""
    if quantize and not shutil.which("llama-quantize"):
        raise UserError("--quantize needs llama-quantize, from conda-forge's llama.cpp.")
    if not any(folder.glob("*.safetensors")):
        raise UserError(f"{folder} has no safetensors weights.")
    config = AutoConfig.from_pretrained(folder)
    check_supported(config)
    with atomic(destination) as draft:
        whole = draft.with_name("unquantized") if quantize else draft
        name = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config.model_type]]
        writer = gguf.GGUFWriter(whole, name, use_temp_file=True)
        add_shape(writer, config)
        add_tokenizer(writer, folder, config.vocab_size)
        add_weights(writer, folder, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        if quantize:
            command = ["llama-quantize", str(whole), str(draft), quantize]
            ended = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if ended.returncode:
                raise UserError(f"llama-quantize failed:\n{ended.stderr[-1000:]}")


def check_supported(config: PreTrainedConfig) -> None:
    if config.model_type not in ARCHITECTURES:
        raise UserError(f"This converts {' and '.join(ARCHITECTURES)}, not {config.model_type}.")
    if config.rope_parameters["rope_type"] != "default":
        raise UserError("This does not convert a model with scaled rotary positions.")
    if config.model_type == "smollm3":  # llama.cpp has this pattern built in
        usual = [int((layer + 1) % 4 != 0) for layer in range(config.num_hidden_layers)]
        if list(config.no_rope_layers) != usual or config.use_sliding_window:
            raise UserError("llama.cpp knows only SmolLM3's own pattern of layers.")


def add_shape(writer: gguf.GGUFWriter, config: PreTrainedConfig) -> None:
    heads = config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    stored = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = [f"[PAD{number}]" for number in range(size)]
    types = [gguf.TokenType.UNUSED] * size
    for token, number in stored["model"]["vocab"].items():
        tokens[number], types[number] = token, gguf.TokenType.NORMAL
    for added in stored["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], types[added["id"]] = added["content"], kind
    merges = stored["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting_rule(stored["pre_tokenizer"] or {}))
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    if tokenizer.bos_token_id is not None:
        writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_add_bos_token(tokenizer.encode("a")[0] == tokenizer.bos_token_id)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def splitting_rule(pre_tokenizer: dict) -> str:
    """Return llama.cpp's name for the way in which a byte-level tokenizer splits text."""
    match pre_tokenizer.get("pretokenizers", [pre_tokenizer]):
        case [{"type": "ByteLevel", "use_regex": True, "add_prefix_space": False}]:
            return "gpt-2"
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]:
            return "smollm"
        case [{"pattern": {"Regex": regex}}, {"type": "ByteLevel"}] if r"\p{N}{1,3}" in regex:
            return "llama-bpe"
    raise UserError("This converts only the byte-level tokenizers of GPT-2, SmolLM and Llama 3.")


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: PreTrainedConfig) -> None:
    names = gguf.get_tensor_name_map(ARCHITECTURES[config.model_type], config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118 (it is not a mapping)
                renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
                if not renamed:
                    raise UserError(f"llama.cpp has no place for the tensor {name}.")
                tensor = file.get_tensor(name)
                values = tensor.to(torch.float16 if tensor.ndim > 1 else torch.float32).numpy()
                if count := heads.get(name.split(".")[-2]):
                    values = interleaved(values, count)
                writer.add_tensor(renamed, values)


def interleaved(rows: np.ndarray, heads: int) -> np.ndarray:
    """Reorder each head's rows: transformers rotates its two halves, and llama.cpp neighbours."""
    order = np.arange(len(rows)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return rows[order.ravel()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with config.json, tokenizer.json and weights")
    parser.add_argument("destination", type=Path, help="the GGUF file to write")
    parser.add_argument("--quantize", metavar="TYPE", help="such as Q8_0 or Q4_K_M")
    try:
        convert(**vars(parser.parse_args()))
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None
