"""Train with TRL's own GRPOTrainer in the SIMMC game, from what trl_sft.py saved, and evaluate."""

import argparse

import torch
from trl import GRPOConfig, GRPOTrainer

import whentoask

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="my-sft")
parser.add_argument("--to", default="my-grpo")
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--data", help="A folder of the benchmarks' files. Else they are downloaded.")
parser.add_argument("--scale", help="demo takes invented data.")
options = parser.parse_args()
source = {"data": options.data, "scale": options.scale}
game = whentoask.environment("simmc", split="train", **source)
prompts = whentoask.dataset("simmc", format="grpo", **source)
id_of = {row["prompt"][-1]["content"]: row["id"] for row in prompts}  # TRL passes prompts alone


def play(prompt, model, tokenizer):
    """Return a whole game as one sequence, with a mask of the tokens that the model wrote."""
    chat, _ = game.reset(options={"id": id_of[prompt[-1]["content"]]})
    tokens, mask, seen, over = [], [], "", False
    while not over:
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        heard = tokenizer.encode(text.removeprefix(seen), add_special_tokens=False)
        inputs = torch.tensor([tokens + heard], device=model.device)
        output = model.generate(inputs, max_new_tokens=16, do_sample=True, top_k=0, top_p=1)
        said = output[0, inputs.shape[1] :].tolist()
        tokens, mask = tokens + heard + said, mask + [0] * len(heard) + [1] * len(said)
        chat, reward, over, _, _ = game.step(tokenizer.decode(said, skip_special_tokens=True))
        seen = tokenizer.apply_chat_template(chat[:-1], tokenize=False).rstrip()
    first = mask.index(1)
    return tokens[:first], tokens[first:], mask[first:], reward


def rollout(batch, trainer):
    games = [play(prompt, trainer.model, trainer.processing_class) for prompt in batch]
    names = "prompt_ids", "completion_ids", "env_mask", "reward"
    return dict(zip(names, map(list, zip(*games, strict=True)), strict=True), logprobs=None)


def game_reward(reward, **_):
    return reward


settings = {"max_steps": options.steps, "num_generations": 4, "learning_rate": 1e-5}
settings |= {"bf16": torch.cuda.is_available(), "gradient_checkpointing": False}
arguments = GRPOConfig(options.to, save_strategy="no", **settings)
trainer = GRPOTrainer(options.model, game_reward, arguments, prompts, rollout_func=rollout)
trainer.train()
trainer.save_model(options.to)

print(whentoask.evaluate(options.to, "simmc", to=f"{options.to}-results", **source))
