"""The model and the work that both sides of every comparison are given."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from peft import LoraConfig, get_peft_model
from sklearn.metrics import f1_score
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen3Config

from whentoask.benchmarks.pacific.data import demo_dialogue, read_dialogues
from whentoask.benchmarks.pacific.environment import official_score, pose, report_text
from whentoask.core.text.replies import read_reply
from whentoask.environments.qa.clarify_then_answer import _demonstrations, _preferences
from whentoask.models.interface import say
from whentoask.models.local.loading import TUNING_FILE

NEW_TOKENS = 24
ROLLOUTS = 8
LONG_PROMPT = 600
LEARNING_RATE = 1e-4

SHAPES = {
    "qwen3-1.7b": Qwen3Config(
        vocab_size=151936,
        hidden_size=2048,
        intermediate_size=6144,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        tie_word_embeddings=True,
    ),
    "tiny": Qwen3Config(
        vocab_size=8192,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
    ),
}
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Workload:
    dialogues: list
    model: Path
    adapter: Path  # where training starts: LoRA of rank 16, as if after SFT
    scratch: Path
    device: str
    precision: str
    setting: dict | None = None  # the peer's, of those that are searched

    def demonstrations(self):
        return list(_demonstrations(pose(self.dialogues)))

    def preferences(self):
        return _preferences(pose(self.dialogues), clear_per_ambiguous=1)

    def metrics(self, texts):
        """Of a reply to each turn: the decisions' macro F1, and the last answers' accuracy."""
        completions, decisions, right = iter(texts), [], []
        for query in (query for dialogue in self.dialogues for query in dialogue.queries):
            first = next(completions)
            decisions.append((bool(query.clarification), read_reply(first).asks))
            right.append(
                official_score(next(completions) if query.clarification else first, query.gold)[0]
            )
        macro_f1 = f1_score(*zip(*decisions, strict=True), average="macro")
        return {"accuracy": fmean(right), "macro_f1": macro_f1}

    def long_chats(self, chat_format):
        """The problems of one GRPO step: from each of a few dialogues, the first long prompt."""
        chats = {}
        for example in self.demonstrations():
            if len(chat_format.prompt(example.chat)) >= LONG_PROMPT:
                chats.setdefault(example.group, example.chat)
        return list(chats.values())[: 4 if self.device == "cuda" else 2]

    def reward_groups(self):
        """For each dialogue: a context alone and with 8 continuations, and the goal to score."""
        for dialogue in self.dialogues:
            context = pose([dialogue])[0].history
            queries = dialogue.queries
            tails = [
                [
                    say("assistant", f"Is question {number + 1} what you need?"),
                    say("user", queries[number % len(queries)].question),
                ]
                for number in range(ROLLOUTS)
            ]
            chats = [[*context, say("user", "Help me."), *tail] for tail in [[], *tails]]
            yield chats, " ".join(query.self_contained for query in queries[:2])


def invented(count):
    """Dialogues of about PACIFIC's length, each made of several of the demo's."""
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump([demo_dialogue(number) for number in range(3 * count)], file)
        file.flush()
        short, _ = read_dialogues(Path(file.name))
    for first, second, third in zip(short[::3], short[1::3], short[2::3], strict=True):
        first.paragraphs += [report_text(second), report_text(third)] * 10
        first.queries += second.queries
    return short[::3]


def reward_of(text):
    """Any reward that differs between rollouts will do."""
    return sum(text.encode()) % 7 / 6


def texts_of(dialogues):
    return [
        turn["content"]
        for dialogue in dialogues
        for turn in [*_demonstrations(pose([dialogue]))][-1].chat
    ]


def write_random_model(shape, texts, folder, device="cpu"):
    """Random weights, and a tokenizer learnt from the texts: nothing is downloaded."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=8192,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=CHATML
    )
    wrapped.save_pretrained(folder)
    torch.manual_seed(0)
    with torch.device(device):
        network = AutoModelForCausalLM.from_config(SHAPES[shape], dtype=torch.bfloat16)
    network.save_pretrained(folder)


def write_adapter(model, folder):
    """Both factors are random, so that every parameter gets a gradient to compare."""
    torch.manual_seed(0)
    config = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    network = get_peft_model(AutoModelForCausalLM.from_pretrained(model), config)
    for name, parameter in network.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.002)
    network.save_pretrained(folder)
    (folder / TUNING_FILE).write_text(json.dumps({"format": 1, "tuning": "lora"}))
