"""Write a tiny test model or SmolLM2 as GGUF, so that other engines can be compared with ours.

For any other use, take llama.cpp's convert_hf_to_gguf.py, which conda-forge's build leaves out.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from safetensors.torch import load_file
from transformers import AutoConfig, AutoTokenizer

# llama.cpp's names for the ways in which a tokenizer splits text, by the steps that it takes.
SPLITTING_RULES = {("ByteLevel",): "gpt-2", ("Digits", "ByteLevel"): "smollm"}


def write_gguf(folder, destination, weights="F16"):
    """Write the folder's model as one file, with its matrices in this type of GGML's."""
    config = AutoConfig.from_pretrained(folder)
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise ValueError(f"{folder} is not a Llama model with plain rotary positions.")
    writer = gguf.GGUFWriter(destination, "llama", use_temp_file=True)
    writer.add_file_type(gguf.LlamaFileType["ALL_F32" if weights == "F32" else f"MOSTLY_{weights}"])
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, config.vocab_size)
    _add_weights(writer, folder, config, gguf.GGMLQuantizationType[weights])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer, config):
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def _add_tokenizer(writer, folder, size):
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
    steps = stored["pre_tokenizer"].get("pretokenizers", [stored["pre_tokenizer"]])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(SPLITTING_RULES[tuple(step["type"] for step in steps)])
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    if tokenizer.bos_token_id is not None:
        writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_add_bos_token(tokenizer.encode("a")[0] == tokenizer.bos_token_id)
    writer.add_chat_template(tokenizer.chat_template)


def _add_weights(writer, folder, config, matrices):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for path in sorted(folder.glob("*.safetensors")):
        for name, tensor in sorted(load_file(path).items()):
            values = tensor.float().numpy()
            if count := heads.get(name.split(".")[-2]):
                values = _interleaved(values, count)
            kind = matrices if values.ndim > 1 else gguf.GGMLQuantizationType.F32
            named = names.get_name(name, try_suffixes=(".weight", ".bias"))
            writer.add_tensor(named, gguf.quants.quantize(values, kind), raw_dtype=kind)


def _interleaved(rows, heads):
    """Reorder each head's rows: transformers rotates its two halves, and llama.cpp neighbours."""
    order = np.arange(len(rows)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return rows[order.ravel()]


if __name__ == "__main__":
    write_gguf(Path(sys.argv[1]), *sys.argv[2:])
