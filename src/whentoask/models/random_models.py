"""Build a tiny random model with a real one's architecture, tokenizer class and processor class."""

from pathlib import Path
from typing import Any

import torch
import transformers
import trl
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from whentoask.models.architecture import Architecture
from whentoask.models.processor import without_video

LAYERS, KEY_VALUE_HEADS, HEAD_WIDTH = 2, 2, 16
BYTES = sorted(pre_tokenizers.ByteLevel.alphabet())
CHAT_MARKS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<end_of_utterance>", "<global-img>"]
QWEN_MARKS = {
    "vision_start": "<|vision_start|>",
    "vision_end": "<|vision_end|>",
    "image": "<|image_pad|>",
    "video": "<|video_pad|>",
}
LLAMA_3_MARKS = ["<|begin_of_text|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]


def write_random_model(folder: Path, real: Architecture) -> None:
    """Keep what chooses a path through the code: the family, grouped heads, windows and rope."""
    tokenizer = _tokenizer(real)
    template = Path(trl.__file__).with_name("chat_templates") / f"{_template(real)}.jinja"
    tokenizer.chat_template = template.read_text(encoding="utf-8")
    grouped = (real.num_key_value_heads or real.num_attention_heads) < real.num_attention_heads
    heads = KEY_VALUE_HEADS * (2 if grouped else 1)
    kept = {"max_position_embeddings", "sliding_window", "rope_parameters", "tie_word_embeddings"}
    text = real.model_dump(include=kept, exclude_none=True) | {
        "num_hidden_layers": LAYERS,
        "num_attention_heads": heads,
        "num_key_value_heads": KEY_VALUE_HEADS,
        "head_dim": HEAD_WIDTH,
        "hidden_size": heads * HEAD_WIDTH,
        "intermediate_size": 2 * heads * HEAD_WIDTH,
        "initializer_range": 0.15,  # large enough for the context to change the output
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    }
    text.setdefault("max_position_embeddings", 32_768)
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    if real.model_type in VISION:
        processor, options = VISION[real.model_type](tokenizer, text)
        processor.save_pretrained(folder)
        text["vocab_size"] = len(processor.tokenizer)
        config = AutoConfig.for_model(real.model_type, text_config=text, **options)
        AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    else:
        tokenizer.save_pretrained(folder)
        config = AutoConfig.for_model(real.model_type, vocab_size=len(tokenizer), **text)
        AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def _template(real: Architecture) -> str:
    by_family = {"idefics3": "smolvlm", "qwen2_5_vl": "qwen2_5_vl"}
    return real.chat_template or by_family.get(real.model_type, "qwen2_5")


def _tokenizer(real: Architecture) -> Any:
    """Return a tokenizer of the real class, in which each byte is a token."""
    if real.tokenizer == "llama":  # SentencePiece's conventions
        pieces = ["<unk>", "<s>", "</s>", "\u2581", *(f"<0x{byte:02X}>" for byte in range(256))]
        return transformers.LlamaTokenizer(vocab=_numbered(pieces), merges=[])
    if real.tokenizer == "llama3":
        backend = Tokenizer(models.BPE(_numbered([*LLAMA_3_MARKS, *BYTES]), []))
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
        start, end, *others = LLAMA_3_MARKS
        backend.post_processor = processors.TemplateProcessing(f"{start} $A", None, [(start, 0)])
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=backend, bos_token=start, eos_token=end, extra_special_tokens=others
        )
    kind = transformers.Qwen2Tokenizer if real.tokenizer == "qwen2" else transformers.GPT2Tokenizer
    marks = [*CHAT_MARKS, *QWEN_MARKS.values()]
    vocabulary = _numbered([*marks, *BYTES])
    return kind(vocab=vocabulary, merges=[], eos_token="<|im_end|>", extra_special_tokens=marks)


def _numbered(tokens: list[str]) -> dict[str, int]:
    return {token: number for number, token in enumerate(tokens)}


def _idefics3(tokenizer: Any, text: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 64}}
    processor = transformers.Idefics3Processor(
        transformers.Idefics3ImageProcessorPil(**sizes),
        tokenizer,
        image_seq_len=4,
        chat_template=tokenizer.chat_template,
    )
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": LAYERS}
    vision |= {"num_attention_heads": 2, "image_size": 64, "patch_size": 16}
    options = {"scale_factor": 2, "image_token_id": processor.image_token_id, "pad_token_id": 0}
    return processor, options | {"vision_config": vision}


def _qwen2_5_vl(tokenizer: Any, text: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    processor = without_video(transformers.Qwen2_5_VLProcessor)(
        transformers.Qwen2VLImageProcessorPil(min_pixels=784, max_pixels=784 * 16),
        tokenizer,
        chat_template=tokenizer.chat_template,
    )
    text["rope_parameters"] = {"rope_type": "default", "mrope_section": [2, 3, 3]}
    vision = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "depth": LAYERS,
        "num_heads": 2,
        "out_hidden_size": text["hidden_size"],
        "fullatt_block_indexes": [1],
    }
    ids = {
        f"{role}_token_id": tokenizer.convert_tokens_to_ids(mark)
        for role, mark in QWEN_MARKS.items()
    }
    return processor, ids | {"vision_config": vision}


VISION = {"idefics3": _idefics3, "qwen2_5_vl": _qwen2_5_vl}
