"""The model and the work that both sides of every comparison are given."""

import json
import tempfile
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen3Config

import whentoask
from whentoask.benchmarks.pacific.data import demo_dialogue, read_dialogues
from whentoask.benchmarks.pacific.environment import pose, report_text
from whentoask.environments.qa.clarify_then_answer import _demonstrations, _preferences
from whentoask.models.interface import say
from whentoask.models.local.loading import TUNING_FILE

NEW_TOKENS = 24
PROMPTS_OF_A_STEP, ROLLOUTS = 4, 8
LONG_PROMPT = 600
LEARNING_RATE = 1e-4
SAMPLED = 997  # one in so many of a gradient's numbers is compared
OPENING = 8  # tokens of a reply, which two ways of rounding seldom turn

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


class Requests(NamedTuple):
    """Chats that are to get greedy replies. In each conversation, a chat goes on from the last."""

    conversations: list
    new_tokens: int
    in_turns: bool = False  # whether a chat is known only once the one before it has its reply

    def prompts(self, chat_format):
        """Return each prompt by its conversation and its turn."""
        places = [
            (at, turn) for at, own in enumerate(self.conversations) for turn in range(len(own))
        ]
        chats = [chat for own in self.conversations for chat in own]
        return dict(zip(places, chat_format.prompts(chats), strict=True))

    def answer(self, chat_format, generate, order="at once"):
        """Return what is compared of the replies, which `generate` gives for one call's prompts."""
        call_of = {
            "at once": lambda at, turn: 0,
            "in turns": lambda at, turn: turn,
            "longest first": lambda at, turn: turn + 1 < len(self.conversations[at]),
        }["in turns" if self.in_turns else order]
        prompts, replies = self.prompts(chat_format), {}
        for call in sorted({call_of(*place) for place in prompts}):
            places = [place for place in prompts if call_of(*place) == call]
            replies.update(zip(places, generate([prompts[at] for at in places]), strict=True))
        return compared(chat_format, [replies[place] for place in prompts])


def compared(chat_format, replies):
    """Each reply is its tokens, and perhaps their log-probabilities."""
    written = [[one for one in tokens if one not in chat_format.stops] for tokens, _ in replies]
    return {
        "texts": list(map(chat_format.decode, written)),
        "openings": [chat_format.decode(tokens[:OPENING]) for tokens in written],
        "tokens": sum(map(len, written)),
    } | ({"replies": replies} if all(logprobs for _, logprobs in replies) else {})


def trained(trainer):
    """Take the one step, and return what is compared of it. Adam's first moment is its gradient."""
    trainer.train()
    step, state = trainer.state.log_history[0], trainer.optimizer.state
    moments = [
        state[one]["exp_avg"].flatten() for one in trainer.model.parameters() if one in state
    ]
    gradient = torch.cat(moments)[::SAMPLED].tolist()
    return {"loss": step["loss"], "grad_norm": step["grad_norm"], "gradient": gradient}


def short_prompts(data):
    """AmbigQA's questions, which share only a line of instruction."""
    chats = whentoask.items("ambigqa", data=data)["messages"][:512]
    return Requests([[list(chat)] for chat in chats], 10)


def long_replies(data):
    questions = whentoask.items("ambigqa", data=data)["question"][-16:]
    asked = [f"Write a long essay on the background of this question: {one}" for one in questions]
    return Requests([[[say("user", text)]] for text in asked], 256)


def game(data):
    """Games of SIMMC as the best policy plays them, so that every side gets the same prompts."""
    games = []
    for chat in whentoask.dataset("simmc", split="dev", data=data)["prompt"]:
        if len(chat) == 2:
            games.append([])
        games[-1].append(chat)
    return Requests(games[:64], NEW_TOKENS, in_turns=True)


@dataclass(frozen=True)
class Workload:
    dialogues: list
    model: Path
    adapter: Path  # where training starts: LoRA of rank 16, as if after SFT
    scratch: Path
    device: str
    precision: str
    given: Requests | None = None
    file: Path | None = None  # from which the dialogues were read
    setting: dict | None = None  # the peer's, of those that are searched

    def demonstrations(self):
        return list(_demonstrations(pose(self.dialogues)))

    def preferences(self):
        return _preferences(pose(self.dialogues), clear_per_ambiguous=1)

    def requests(self):
        """The turns of the dialogues, unless other requests were given."""
        turns = groupby(self.demonstrations(), lambda example: example.group)
        return self.given or Requests([[one.chat for one in own] for _, own in turns], NEW_TOKENS)

    def long_chats(self, chat_format):
        """The problems of one GRPO step: from each of a few dialogues, the first long prompt."""
        chats = {}
        for example in self.demonstrations():
            if len(chat_format.prompt(example.chat)) >= LONG_PROMPT:
                chats.setdefault(example.group, example.chat)
        return list(chats.values())[:PROMPTS_OF_A_STEP]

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
