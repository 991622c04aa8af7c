"""Tiny random models of the real architectures, with a tokenizer learnt from the demo data."""

import json
from pathlib import Path

import torch
import transformers
import trl
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from whentoask.benchmarks.pacific.data import demo_dialogue
from whentoask.benchmarks.pacific.environment import INSTRUCTION
from whentoask.core.files import write_records
from whentoask.core.step import Workspace
from whentoask.data.examples import Demonstration
from whentoask.models.chat import without_video
from whentoask.models.interface import say
from whentoask.models.source import ModelSource
from whentoask.training import sft
from whentoask.training.settings import TrainingConfig

# Windows shorter than the tests' prompts, so that they matter.
OPTIONS = {
    "mistral": {"sliding_window": 24},
    "qwen2": {"use_sliding_window": True, "sliding_window": 24, "max_window_layers": 1},
    "smollm3": {"no_rope_layers": [1, 0], "pad_token_id": None},
    "gemma3_text": {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]},
    "granite": {"attention_multiplier": 0.2, "embedding_multiplier": 2.0, "logits_scaling": 3.0},
    "phi3": {"sliding_window": 24, "pad_token_id": None},
    "gpt2": {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
}
SPECIAL = ["<s>", "</s>", "<|im_start|>", "<|im_end|>", "<|eot_id|>"]
SPECIAL += ["<|start_header_id|>", "<|end_header_id|>", "<|endoftext|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_tiny_model(folder, architecture, template):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    texts = [INSTRUCTION, "system user assistant", "Answer", "Clarify", "yes", "no"] * 20
    texts += [turn["question"] for n in range(20) for turn in demo_dialogue(n)["questions"]]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=512, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    if template != "chatml":  # as Llama's and Mistral's do, so that a doubled BOS would show
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 0)])
    shipped = Path(trl.__file__).parent / "chat_templates" / f"{template}.jinja"
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<s>",
        eos_token="<|im_end|>" if template == "chatml" else "</s>",
        chat_template=CHATML if template == "chatml" else shipped.read_text(),
    )
    wrapped.save_pretrained(folder)
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(wrapped),
        hidden_size=48,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=12,
        max_position_embeddings=1024,
        initializer_range=0.15,  # large enough for the context to change the output
        bos_token_id=0,
        eos_token_id=wrapped.eos_token_id,
        **OPTIONS.get(architecture, {}),
    )
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def write_adapter(model, folder):
    """An adapter as if after SFT: it changes the model, and each factor gets a gradient."""
    torch.manual_seed(1)
    config = LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", task_type="CAUSAL_LM")
    network = get_peft_model(AutoModelForCausalLM.from_pretrained(model), config)
    for name, parameter in network.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.05)
    network.save_pretrained(folder)
    (folder / "tuning.json").write_text(json.dumps({"format": 1, "tuning": "lora"}))
    return folder


def taught(model, root, lessons, epochs, plain=False):
    """The folder of this model, fully tuned to give each chat its reply."""
    examples = [Demonstration(group="", chat=chat, reply=reply) for chat, reply in lessons]
    write_records(root / "examples.jsonl", examples)
    space = Workspace(root / "model", root / "scratch")
    space.out.mkdir()
    settings = TrainingConfig(tuning="full", learning_rate=6e-3, epochs=epochs)
    sft.train(space, ModelSource(folder=model, plain=plain), root / "examples.jsonl", settings, 0)
    for file in [*model.glob("tokenizer*"), *model.glob("*.jinja")]:
        (space.out / file.name).write_bytes(file.read_bytes())
    return space.out


def conversations():
    """Chats that branch, nest and repeat, in two families. Each comes with a reply."""
    found = []
    for report in ("Accounts of a bakery: rent was 12 in 2019.", "A cinema paid 40 in wages."):
        chat = [say("system", f"{report} {INSTRUCTION[:60]}")]
        for question, reply in [("How much?", "Clarify: When?"), ("In 2019.", "Answer: 12")]:
            found += [
                (
                    [
                        *chat,
                        say("user", f"Or {question}"),
                    ],
                    "Answer: none of it",
                )
            ]
            chat = [*chat, say("user", question)]
            found += [(chat, reply)]
            chat = [*chat, say("assistant", reply)]
    return [*found, found[0]]


VISION_CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for c in m.content %}"
    "{{ 'IMAGE' if c.type == 'image' else c.text }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_tiny_vision_model(folder, architecture, text_model):
    """SmolVLM's architecture or Qwen2.5-VL's, on the tokenizer of a tiny text model."""
    tokenizer = AutoTokenizer.from_pretrained(text_model)
    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
    tokenizer.add_special_tokens({"extra_special_tokens": [*marks, "<global-img>"]})
    text = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.15}
    text |= {"bos_token_id": 0, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": 0}
    if architecture == "idefics3":
        sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 64}}
        processor = transformers.Idefics3Processor(
            transformers.Idefics3ImageProcessorPil(**sizes),
            tokenizer,
            image_seq_len=4,
            chat_template=VISION_CHAT.replace("IMAGE", "<image>"),
        )
        vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
        vision |= {"num_attention_heads": 2, "image_size": 64, "patch_size": 16}
        options = {"scale_factor": 2, "image_token_id": processor.image_token_id, "pad_token_id": 0}
    else:
        processor = without_video(transformers.Qwen2_5_VLProcessor)(
            transformers.Qwen2VLImageProcessorPil(min_pixels=784, max_pixels=784 * 16),
            tokenizer,
            chat_template=VISION_CHAT.replace("IMAGE", "".join(marks[:3])),
        )
        vision = {"hidden_size": 32, "intermediate_size": 32, "depth": 1, "num_heads": 2}
        vision |= {"out_hidden_size": 48, "fullatt_block_indexes": [0]}
        text["rope_parameters"] = {"rope_type": "default", "mrope_section": [2, 2, 2]}
        roles = ("vision_start", "image", "vision_end", "video")
        ids = tokenizer.convert_tokens_to_ids(marks)
        options = {f"{role}_token_id": token for role, token in zip(roles, ids, strict=True)}
    processor.save_pretrained(folder)
    text["vocab_size"] = len(processor.tokenizer)
    config = AutoConfig.for_model(architecture, text_config=text, vision_config=vision, **options)
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    return folder
