"""What the three trainers have in common: the policy, micro-batches, resuming, and the outputs."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor
from transformers import PreTrainedModel, PrinterCallback, TrainerCallback, set_seed

from whentoask.core.errors import UserError
from whentoask.core.files import write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.models.chat import format_of
from whentoask.models.local.attention import shares_prefixes
from whentoask.models.local.gpu import fits_in_memory, halved, hold
from whentoask.models.local.kernels import kernels_in_use
from whentoask.models.local.loading import TUNING_FILE, load_network, tokens_per_pass
from whentoask.models.local.lora import fuse_adapters, pack_bases
from whentoask.models.local.model import drop_caches
from whentoask.models.source import PRECISION, ModelSource
from whentoask.training import costs, parallel
from whentoask.training.checkpoints import Checkpoints
from whentoask.training.settings import AdapterConfig, TrainingConfig, is_sharded
from whentoask.training.snapshots import Snapshots

Example = TypeVar("Example")

BUDGET_FILE = "tokens_per_pass"  # beside the checkpoints, once memory has run out

log = logging.getLogger(__name__)


class TrainableModel:
    """The policy in training: a network with its adapter, chat format and token budget."""

    def __init__(self, source: ModelSource, settings: AdapterConfig, seed: int) -> None:
        self.source, self.settings, self.seed = source, settings, seed
        self.format = format_of(source)
        self.sharded = parallel.world_size() > 1 and is_sharded(settings)
        self.network = load_network(source, settings.tuning, to_be_sharded=self.sharded)
        if self.sharded:
            parallel.shard(self.network, source.device)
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
        pack_bases(self.network)
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self._as_loaded = [
            (parameter, parameter.data) for parameter in trained if settings.tuning == "qlora"
        ]
        count = sum(parameter.numel() for parameter in trained)
        hold(self, costs.state_bytes(count, settings, parallel.world_size()))
        self.budget = tokens_per_pass(self.network, source, True, settings.is_plain_lora)
        self.checkpoint_bytes = costs.checkpoint_bytes(count, settings)

    @property
    def in_mixed_precision(self) -> bool:
        return self.source.trains_in == "bfloat16"

    def within_memory(self, accumulate: Callable[[], None]) -> None:
        """Run the micro-batches of one update. If memory runs out, start over with smaller ones.

        A failed one may have added part of its gradient, so the earlier ones are redone too. They
        must not wait for other ranks, which learn of a failure only afterwards.
        """
        drop_caches()
        while not all(parallel.all_gather([fits_in_memory(accumulate)])):
            self.network.zero_grad()
            self.budget = halved(self.budget)

    def keep_adapter_wide(self) -> None:
        """Undo TRL's cast of a QLoRA adapter to bfloat16, in which small updates would vanish."""
        for parameter, data in self._as_loaded:
            parameter.data = data

    def save(self, folder: Path) -> None:
        network, precision = self.network, getattr(torch, PRECISION[self.source.device])
        if self.sharded:
            network = parallel.reassembled(network)
        if parallel.rank():
            return
        if isinstance(network, PeftModel):
            config = network.peft_config["default"]  # so that it loads from any other folder
            config.base_model_name_or_path = str(Path(config.base_model_name_or_path).resolve())
            network.save_pretrained(folder, selected_adapters=["default"])  # not the reference
            (folder / "README.md").unlink(missing_ok=True)  # a blank model card
        else:  # in the precision in which it will run, which on a GPU halves its size
            network.save_pretrained(folder, state_dict=_narrowed(network, precision))
        write_text(folder / TUNING_FILE, json.dumps({"format": 1, "tuning": self.settings.tuning}))

    def describe(self) -> Statistics:
        return {
            "shared_prefixes": shares_prefixes(self.network),
            "tokens_per_pass": self.budget,
            "processes": parallel.world_size(),
            "sharded": self.sharded,
        } | kernels_in_use(self.network)

    def arguments(self, workspace: Workspace) -> dict[str, Any]:
        """The part of a TRL config that is the same for every method."""
        assert isinstance(self.settings, TrainingConfig)
        # Shards fit only the number of processes that wrote them.
        shards = f"{parallel.world_size()}-shards" if self.sharded else ""
        return {
            "output_dir": str(workspace.scratch / shards),
            "seed": self.seed,
            "data_seed": self.seed,  # GRPO seeds each process apart, and all need the same batches
            "learning_rate": self.settings.learning_rate,
            "num_train_epochs": self.settings.epochs,
            "per_device_train_batch_size": self.settings.groups_per_step,
            "warmup_steps": self.settings.warmup,
            "lr_scheduler_type": self.settings.decay,
            "optim": self.settings.optimizer,
            "use_cpu": self.source.device == "cpu",
            "bf16": self.in_mixed_precision,
            "activation_checkpointing": False,  # decided for each micro-batch instead
            "ddp_find_unused_parameters": False,
            "ddp_broadcast_buffers": False,
            "remove_unused_columns": False,
            "dataloader_pin_memory": False,
            "save_strategy": "no",  # Checkpoints decides
            "logging_steps": 1,
            "logging_nan_inf_filter": False,
            "disable_tqdm": True,
            "report_to": "none",
        }


def _narrowed(network: PreTrainedModel, precision: torch.dtype) -> dict[str, Tensor]:
    """Return its weights on the CPU, in this precision. Those that are tied stay so."""
    weights = network.state_dict()
    copies = {tensor.data_ptr(): tensor.to("cpu", precision) for tensor in weights.values()}
    return {name: copies[tensor.data_ptr()] for name, tensor in weights.items()}


class MicroBatchMixin(parallel.FSDPCheckpointMixin):
    """Makes a TRL trainer accumulate each step over micro-batches that fit its token budget."""

    accelerator: Any
    args: Any
    groups: list[Any]
    _metrics: dict[str, dict[str, list]]
    _get_dataloader: Callable[..., Any]
    _prepare_inputs: Callable[[Any], Any]

    def losses(self, network: PreTrainedModel, batch: Any) -> Iterator[Tensor]:
        """Yield each of this rank's micro-batches' share of the step's loss."""
        raise NotImplementedError

    def describe(self) -> Statistics:
        """What the manifest should record of how this method's training went."""
        return {}

    def get_train_dataloader(self) -> Any:
        """Batches of whole groups, which keeps together what shares a prefix."""
        loader = self._get_dataloader(
            Dataset.from_dict({"group": range(len(self.groups))}),
            "Training",
            self.policy.settings.groups_per_step,
            sampler_fn=torch.utils.data.RandomSampler,
            is_training=True,
        )
        if parallel.world_size() > 1:  # each gets every batch, and none is filled up
            batches = loader.batch_sampler
            batches.num_processes, batches.process_index, batches.even_batches = 1, 0, False
        return loader

    def training_step(
        self, model: PreTrainedModel, inputs: Any, num_items_in_batch: Any = None
    ) -> Tensor:
        model.train()
        model.config = self.model.config  # which DDP's wrapper would hide
        return self.learn(model, self._prepare_inputs(inputs))

    def learn(self, network: PreTrainedModel, batch: Any) -> Tensor:
        """Leave the batch's gradient in the network, and return this process's loss."""
        shares: list[Tensor] = []
        logged = self._metrics["train"]

        def accumulate() -> None:
            shares.clear()
            self._metrics["train"] = defaultdict(list)  # so that a failed attempt leaves none
            for loss in self.losses(network, batch):
                self.accelerator.backward(loss)  # at once, which frees its activations
                shares.append(loss.detach())

        if self.policy.sharded:
            self._with_shards(accumulate)
        elif parallel.world_size() > 1:
            with parallel.no_sync(self.accelerator, network):
                self.policy.within_memory(accumulate)
            parallel.average_gradients(network)
        else:
            self.policy.within_memory(accumulate)
        for name, values in parallel.all_gather(list(self._metrics["train"].items())):
            logged[name] += values
        self._metrics["train"] = logged
        return torch.stack(shares).sum()

    def _with_shards(self, accumulate: Callable[[], None]) -> None:
        """Shards meet in every layer, so one process cannot start over. The next attempt can."""
        if not fits_in_memory(accumulate):
            budget = halved(self.policy.budget)
            write_text(Path(self.args.output_dir) / BUDGET_FILE, str(budget))
            raise UserError(
                "A GPU filled up while the weights were sharded. Run again: the job goes on from "
                f"its last checkpoint, with {budget} tokens in a pass."
            )


def by_group(examples: Iterable[tuple[str, Example]]) -> list[list[Example]]:
    groups: dict[str, list[Example]] = {}
    for group, example in examples:
        groups.setdefault(group, []).append(example)
    if not groups:
        raise UserError("There is nothing to train on. Give the training fold more data.")
    return list(groups.values())


def fit(trainer: Any, snapshots: Snapshots) -> Statistics:
    """Train from the last complete checkpoint, and save the snapshots and the training curve."""
    policy = trainer.policy
    policy.keep_adapter_wide()
    trainer.is_distributed_loading_by_transformers = policy.sharded  # or it would wrap it in DDP
    checkpoints = Checkpoints(Path(trainer.args.output_dir), policy.checkpoint_bytes)
    if (lowered := checkpoints.folder / BUDGET_FILE).exists():
        policy.budget = min(policy.budget, int(lowered.read_text()))
    resumed = parallel.broadcast_from_rank0(checkpoints.latest)
    steps = trainer.args.num_train_epochs * len(trainer.get_train_dataloader())
    with progress("Training", steps) as reach:
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(_Keep(checkpoints, snapshots, policy))
        trainer.add_callback(_Watch(reach))
        trainer.train(resume_from_checkpoint=resumed and str(resumed))

    policy.save(snapshots.path(trainer.state.global_step))
    snapshots.curve = [entry for entry in trainer.state.log_history if "loss" in entry]
    counts = {"steps": trainer.state.global_step, "resumed": resumed is not None}
    return counts | policy.describe() | trainer.describe()


class _Keep(TrainerCallback):
    def __init__(self, checkpoints: Checkpoints, snapshots: Snapshots, policy: TrainableModel):
        self.checkpoints, self.snapshots, self.policy = checkpoints, snapshots, policy
        self.steps = 0  # in this attempt

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._snapshot(state)

    def _snapshot(self, state: Any) -> None:
        if self.snapshots.is_due(state.global_step, state.max_steps):
            self.policy.save(self.snapshots.path(state.global_step))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._snapshot(state)
        self.steps += 1
        self.checkpoints.foresee(self.steps / state.max_steps)
        due = parallel.broadcast_from_rank0(self.checkpoints.is_due)
        control.should_save = due and state.global_step < state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        parallel.all_gather([])  # until every process has written its part
        parallel.broadcast_from_rank0(lambda: self.checkpoints.mark_complete(state.global_step))


class _Watch(TrainerCallback):
    def __init__(self, reach: Callable[[int], None]) -> None:
        self.reach = reach

    def on_log(self, args: Any, state: Any, control: Any, logs: dict, **_: Any) -> None:
        self.reach(state.global_step)
        log.debug("Step %d: %s", state.global_step, logs)
        if not math.isfinite(logs.get("loss", 0) + logs.get("grad_norm", 0)):
            raise UserError(f"Training diverged at step {state.global_step}. Lower learning_rate.")
