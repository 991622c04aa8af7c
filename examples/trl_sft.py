"""Train with TRL's own SFTTrainer on a benchmark's demonstrations, and evaluate the result.

python trl_sft.py --benchmark simmc --to my-sft
"""

import argparse

import torch
from trl import SFTConfig, SFTTrainer

import whentoask

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--benchmark", default="simmc")
parser.add_argument("--to", default="my-sft")
parser.add_argument("--steps", type=int, default=60)
parser.add_argument("--data", help="A folder of the benchmarks' files. Else they are downloaded.")
parser.add_argument("--scale", help="demo takes invented data.")
options = parser.parse_args()
source = {"data": options.data, "scale": options.scale}

trainer = SFTTrainer(
    model=options.model,
    train_dataset=whentoask.dataset(options.benchmark, format="sft", **source),
    args=SFTConfig(
        output_dir=options.to,
        max_steps=options.steps,
        per_device_train_batch_size=4,
        learning_rate=1e-4,
        max_length=None,  # the reply comes last, so a cut would take what is to be learnt
        bf16=torch.cuda.is_available(),
        gradient_checkpointing=False,
        save_strategy="no",
    ),
)
trainer.train()
trainer.save_model(options.to)

print(whentoask.evaluate(options.to, options.benchmark, to=f"{options.to}-results", **source))
