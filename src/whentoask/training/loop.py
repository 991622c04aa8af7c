"""What the three trainers have in common: the policy, the step, resuming, and the outputs."""

import json
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor
from transformers import PreTrainedModel, PrinterCallback, TrainerCallback, set_seed

from whentoask.errors import UserError
from whentoask.files import write_text
from whentoask.models.attention import shares_prefixes
from whentoask.models.chat import format_of
from whentoask.models.loading import TUNING_FILE, load_network, tokens_per_pass
from whentoask.models.lora import fuse_adapters
from whentoask.models.source import PRECISION, ModelSource
from whentoask.progress import progress
from whentoask.step import Statistics, Workspace
from whentoask.training.checkpoints import Checkpoints
from whentoask.training.settings import Adapter, Training

Example = TypeVar("Example")

log = logging.getLogger(__name__)


class Policy:
    """The model to be trained, with all that a trainer needs to know of it."""

    def __init__(self, source: ModelSource, settings: Adapter, seed: int) -> None:
        self.source, self.settings, self.seed = source, settings, seed
        self.format = format_of(source)
        self.network = load_network(source, settings.tuning)
        self.budget = tokens_per_pass(self.network, source)
        set_seed(seed)  # before the adapter's random start
        if settings.tuning != "full" and not isinstance(self.network, PeftModel):
            adapter = LoraConfig(
                r=settings.lora_rank,
                lora_alpha=settings.lora_alpha or 2 * settings.lora_rank,
                lora_dropout=settings.lora_dropout,
                target_modules=list(settings.lora_modules) or "all-linear",
                task_type="CAUSAL_LM",
            )
            self.network = fuse_adapters(get_peft_model(self.network, adapter))
        trained = [one for one in self.network.parameters() if one.requires_grad]
        self._as_loaded = [(one, one.data) for one in trained if settings.tuning == "qlora"]

    def keep_adapter_wide(self) -> None:
        """Undo TRL's cast of a QLoRA adapter to bfloat16, in which small updates would vanish."""
        for parameter, data in self._as_loaded:
            parameter.data = data

    def save(self, folder: Path, curve: list[dict[str, float]]) -> None:
        network = self.network
        if isinstance(network, PeftModel):
            network.save_pretrained(folder, selected_adapters=["default"])  # not the reference
            (folder / "README.md").unlink(missing_ok=True)  # a blank model card
        else:  # in the precision in which it will run, which on a GPU halves its size
            network.to(getattr(torch, PRECISION[self.source.device])).save_pretrained(folder)
        write_text(folder / TUNING_FILE, json.dumps({"format": 1, "tuning": self.settings.tuning}))
        write_text(folder / "curve.json", json.dumps(curve))

    def describe(self) -> Statistics:
        return {"shared_prefixes": shares_prefixes(self.network), "tokens_per_pass": self.budget}

    def arguments(self, workspace: Workspace) -> dict[str, Any]:
        """The part of a TRL config that is the same for every method."""
        assert isinstance(self.settings, Training)
        return {
            "output_dir": str(workspace.scratch),
            "seed": self.seed,
            "learning_rate": self.settings.learning_rate,
            "num_train_epochs": self.settings.epochs,
            "per_device_train_batch_size": self.settings.groups_per_step,
            "warmup_steps": self.settings.warmup,
            "lr_scheduler_type": self.settings.decay,
            "optim": self.settings.optimizer,
            "use_cpu": self.source.device == "cpu",
            "bf16": self.source.device == "cuda",
            "activation_checkpointing": False,  # decided pass by pass instead
            "remove_unused_columns": False,
            "dataloader_pin_memory": False,
            "save_strategy": "no",  # Checkpoints decides
            "logging_steps": 1,
            "logging_nan_inf_filter": False,
            "disable_tqdm": True,
            "report_to": "none",
        }


class InPasses:
    """Makes a TRL trainer take each step in as many passes as its token budget asks for."""

    accelerator: Any
    _prepare_inputs: Callable[[Any], Any]

    def losses(self, network: PreTrainedModel, batch: Any) -> Iterator[Tensor]:
        """Each pass's share of the step's loss."""
        raise NotImplementedError

    def training_step(
        self, model: PreTrainedModel, inputs: Any, num_items_in_batch: Any = None
    ) -> Tensor:
        model.train()
        shares = []
        for loss in self.losses(model, self._prepare_inputs(inputs)):
            self.accelerator.backward(loss)  # at once, which frees the pass's activations
            shares.append(loss.detach())
        return torch.stack(shares).sum()


def by_group(examples: Iterable[tuple[str, Example]]) -> list[list[Example]]:
    groups: dict[str, list[Example]] = {}
    for group, example in examples:
        groups.setdefault(group, []).append(example)
    if not groups:
        raise UserError("There is nothing to train on. Give the training fold more data.")
    return list(groups.values())


def fit(trainer: Any, policy: Policy, workspace: Workspace) -> Statistics:
    """Train from the last complete checkpoint, then write the weights and the training curve."""
    policy.keep_adapter_wide()
    checkpoints = Checkpoints(workspace.scratch)
    resumed = checkpoints.latest()
    if resumed:
        log.info("Resuming from %s", resumed.name)
    steps = trainer.args.num_train_epochs * len(trainer.get_train_dataloader())
    with progress("Training", steps) as reach:
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(checkpoints)
        trainer.add_callback(_Watch(reach))
        trainer.train(resume_from_checkpoint=resumed and str(resumed))

    policy.save(workspace.out, [entry for entry in trainer.state.log_history if "loss" in entry])
    return {"steps": trainer.state.global_step, "resumed": resumed is not None, **policy.describe()}


class _Watch(TrainerCallback):
    def __init__(self, reach: Callable[[int], None]) -> None:
        self.reach = reach

    def on_log(self, args: Any, state: Any, control: Any, logs: dict, **_: Any) -> None:
        self.reach(state.global_step)
        log.debug("Step %d: %s", state.global_step, logs)
        if not math.isfinite(logs.get("loss", 0) + logs.get("grad_norm", 0)):
            raise UserError(f"Training diverged at step {state.global_step}. Lower learning_rate.")
