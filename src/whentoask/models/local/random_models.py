"""Build a random model with a real one's architecture, tokenizer class and processor class."""

import string
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import torch
import transformers
import trl
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from whentoask.models.architecture import Architecture
from whentoask.models.chat import without_video

LAYERS, KEY_VALUE_HEADS, HEAD_WIDTH = 2, 2, 16
MARKS = ("bos", "eos", "pad")
SPARE_TOKENS = 400  # of a full vocabulary, for the bytes and the special tokens
BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())
CHAT_MARKS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<end_of_utterance>", "<global-img>"]
QWEN_MARKS = {
    "vision_start": "<|vision_start|>",
    "vision_end": "<|vision_end|>",
    "image": "<|image_pad|>",
    "video": "<|video_pad|>",
}
LLAMA_3_MARKS = ["<|begin_of_text|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]


def write_random_model(folder: Path, real: Architecture, full_size: bool = False) -> None:
    """Keep what chooses a path through the code: the family, grouped heads, windows and rope.

    The model is tiny unless it is to have the `full_size`.
    """
    tokenizer = _tokenizer(real, max((real.vocab_size or 0) - SPARE_TOKENS, 0) if full_size else 0)
    template = Path(trl.__file__).with_name("chat_templates") / f"{_template(real)}.jinja"
    tokenizer.chat_template = template.read_text(encoding="utf-8")
    text = real.model_dump(exclude={"model_type", "tokenizer", "chat_template"}, exclude_none=True)
    text |= {f"{mark}_token_id": getattr(tokenizer, f"{mark}_token_id") for mark in MARKS}
    text.setdefault("max_position_embeddings", 32_768)
    if not full_size:
        text |= _tiny_sizes(real)
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    if real.model_type in VISION:
        processor, options = VISION[real.model_type](tokenizer, text, full_size)
        kind, options = AutoModelForImageTextToText, options | {"text_config": text}
    else:
        processor, kind, options = tokenizer, AutoModelForCausalLM, text
    processor.save_pretrained(folder)
    if not full_size:
        text["vocab_size"] = len(tokenizer)
    config = AutoConfig.for_model(real.model_type, **options)
    with torch.device("cuda" if full_size and torch.cuda.is_available() else "cpu"):
        network = kind.from_config(config, dtype=torch.bfloat16 if full_size else torch.float32)
    network.save_pretrained(folder)


def _tiny_sizes(real: Architecture) -> dict[str, Any]:
    heads = KEY_VALUE_HEADS * (2 if real.key_heads < real.num_attention_heads else 1)
    return {
        "num_hidden_layers": LAYERS,
        "num_attention_heads": heads,
        "num_key_value_heads": KEY_VALUE_HEADS,
        "head_dim": HEAD_WIDTH,
        "hidden_size": heads * HEAD_WIDTH,
        "intermediate_size": 2 * heads * HEAD_WIDTH,
        "initializer_range": 0.15,  # large enough for the context to change the output
    }


def _template(real: Architecture) -> str:
    by_family = {"idefics3": "smolvlm", "qwen2_5_vl": "qwen2_5_vl"}
    return real.chat_template or by_family.get(real.model_type, "qwen2_5")


def _tokenizer(real: Architecture, words: int) -> Any:
    """Return a tokenizer of the real class, with a token for each byte and so many short words."""
    merges = _merges("\u2581" if real.tokenizer == "llama" else "\u0120", words)
    merged = ["".join(pair) for pair in merges]
    if real.tokenizer == "llama":  # SentencePiece's conventions
        pieces = ["<unk>", "<s>", "</s>", "\u2581", *(f"<0x{byte:02X}>" for byte in range(256))]
        pieces += [*string.ascii_letters, *merged] if merged else []
        return transformers.LlamaTokenizer(vocab=_numbered(pieces), merges=merges)
    if real.tokenizer == "llama3":
        backend = Tokenizer(models.BPE(_numbered([*LLAMA_3_MARKS, *BYTES, *merged]), merges))
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
        start, end, *others = LLAMA_3_MARKS
        backend.post_processor = processors.TemplateProcessing(f"{start} $A", None, [(start, 0)])
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend, bos_token=start, eos_token=end, extra_special_tokens=others
        )
    kind = transformers.Qwen2Tokenizer if real.tokenizer == "qwen2" else transformers.GPT2Tokenizer
    marks = [*CHAT_MARKS, *QWEN_MARKS.values()]
    vocabulary = _numbered([*marks, *BYTES, *merged])
    return kind(vocab=vocabulary, merges=merges, eos_token="<|im_end|>", extra_special_tokens=marks)


def _merges(space: str, count: int) -> list[tuple[str, str]]:
    """Return merges into every two letters and then every three, so that any token has a text."""
    letters = space + string.ascii_letters
    pairs = list(product(letters, letters))
    return list(islice(chain(pairs, product(map("".join, pairs), letters)), count))


def _numbered(tokens: list[str]) -> dict[str, int]:
    return {token: number for number, token in enumerate(tokens)}


def _idefics3(tokenizer: Any, text: dict[str, Any], full_size: bool) -> tuple[Any, dict[str, Any]]:
    """At full size, the vision tower is SmolVLM-256M's."""
    edge, scale = (512, 4) if full_size else (64, 2)
    sizes = {"size": {"longest_edge": edge}, "max_image_size": {"longest_edge": edge}}
    processor = transformers.Idefics3Processor(
        transformers.Idefics3ImageProcessorPil(**sizes),
        tokenizer,
        image_seq_len=(edge // 16 // scale) ** 2,
        chat_template=tokenizer.chat_template,
    )
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": LAYERS}
    vision |= {"num_attention_heads": 2, "image_size": edge, "patch_size": 16}
    if full_size:
        vision |= {"hidden_size": 768, "intermediate_size": 3072}
        vision |= {"num_hidden_layers": 12, "num_attention_heads": 12}
    options = {"scale_factor": scale, "image_token_id": processor.image_token_id, "pad_token_id": 0}
    return processor, options | {"vision_config": vision}


def _qwen2_5_vl(
    tokenizer: Any, text: dict[str, Any], full_size: bool
) -> tuple[Any, dict[str, Any]]:
    patches, sections = (16_384, [16, 24, 24]) if full_size else (16, [2, 3, 3])
    processor = without_video(transformers.Qwen2_5_VLProcessor)(
        transformers.Qwen2VLImageProcessorPil(min_pixels=784, max_pixels=784 * patches),
        tokenizer,
        chat_template=tokenizer.chat_template,
    )
    text["rope_parameters"] = {"rope_type": "default", "mrope_section": sections}
    vision = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "depth": LAYERS,
        "num_heads": 2,
        "out_hidden_size": text["hidden_size"],
        "fullatt_block_indexes": [1],
    }
    if full_size:
        vision |= {"hidden_size": 1280, "intermediate_size": 3420, "depth": 32, "num_heads": 16}
        vision |= {"fullatt_block_indexes": [7, 15, 23, 31]}
    ids = {
        f"{role}_token_id": tokenizer.convert_tokens_to_ids(mark)
        for role, mark in QWEN_MARKS.items()
    }
    return processor, ids | {"vision_config": vision}


VISION = {"idefics3": _idefics3, "qwen2_5_vl": _qwen2_5_vl}
