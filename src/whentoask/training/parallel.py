"""DDP and FSDP. Each rank sees the whole batch, and takes a share of its micro-batches.

So the step is the one that a single process would take, and their number is in no key.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed
from transformers import AutoModelForCausalLM, GradientCheckpointingLayer, PreTrainedModel

Item = TypeVar("Item")
Result = TypeVar("Result")


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def all_gather(own: list[Item]) -> list[Item]:
    """Return every rank's list, one after another."""
    if world_size() == 1:
        return own
    parts: list[Any] = [None] * world_size()
    distributed.all_gather_object(parts, own)
    return [item for part in parts for item in part]


def gather_tensors(own: torch.Tensor) -> torch.Tensor:
    """Gather tensors as accelerate does, although their lengths may differ between processes."""
    return torch.cat(all_gather([torch.atleast_1d(own.detach()).cpu()])).to(own.device)


def broadcast_from_rank0(find: Callable[[], Item]) -> Item:
    """Call a function on rank 0 only, and give every rank its result."""
    return all_gather([find()] if rank() == 0 else [])[0]


def map_over_ranks(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> list[Result]:
    """Share the items out between the ranks, and give each all the results in order."""
    start, end = (len(items) * at // world_size() for at in (rank(), rank() + 1))
    return all_gather(work(items[start:end]) if start < end else [])


def own_micro_batches(micro_batches: Sequence[Item]) -> Iterator[tuple[Item, int]]:
    """Yield this rank's micro-batches, each with the factor that undoes gradient averaging.

    All must make equally many, so one that has run out repeats its last, with a factor of 0.
    """
    for start in range(0, len(micro_batches), world_size()):
        at = start + rank()
        yield (
            (micro_batches[at], world_size()) if at < len(micro_batches) else (micro_batches[-1], 0)
        )


@contextmanager
def no_sync(accelerator: Any, network: Any) -> Iterator[None]:
    """Keep this process's gradients and TRL's statistics to itself, so that it waits for none."""
    gather, reduce = accelerator.gather, accelerator.reduce
    accelerator.gather = accelerator.reduce = lambda own, **_: own
    try:
        with accelerator.no_sync(network):
            yield
    finally:
        accelerator.gather, accelerator.reduce = gather, reduce


def average_gradients(network: PreTrainedModel) -> None:
    """Average the gradients that the processes' copies of the network accumulated alone."""
    for parameter in network.parameters():
        if parameter.grad is not None:
            distributed.all_reduce(parameter.grad.div_(world_size()))


def shard(network: PreTrainedModel, device: str) -> None:
    """Spread weights, gradients and the optimiser's state over the processes, layer by layer.

    By torch's FSDP2 directly: accelerate's plugin for it cannot run, or be tested, on a CPU.
    """
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = distributed.init_device_mesh(device, (world_size(),))
    narrow = MixedPrecisionPolicy(torch.bfloat16 if device == "cuda" else None, torch.float32)
    layers = [part for part in network.modules() if isinstance(part, GradientCheckpointingLayer)]
    for part in [*layers, network]:
        fully_shard(part, mesh=mesh, mp_policy=narrow)


def reassembled(network: PreTrainedModel) -> PreTrainedModel:
    """A sharded network as a plain one, on the first process's CPU. The others get an empty one."""
    from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

    options = StateDictOptions(full_state_dict=True, cpu_offload=True)
    weights = get_model_state_dict(network, options=options)
    with torch.device("meta"):
        plain = AutoModelForCausalLM.from_config(network.config)
    if weights:
        plain.load_state_dict(weights, assign=True)
        plain.tie_weights()
    return plain


class FSDPCheckpointMixin:
    """Makes a Trainer keep a sharded network's checkpoint as one file for each process."""

    policy: Any
    model: PreTrainedModel
    optimizer: Any
    lr_scheduler: Any

    def save_model(self, *arguments: Any, **options: Any) -> None:
        if not self.policy.sharded:
            super().save_model(*arguments, **options)  # type: ignore[misc]

    def _load_from_checkpoint(self, *arguments: Any) -> None:
        if not self.policy.sharded:
            super()._load_from_checkpoint(*arguments)  # type: ignore[misc]

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if not self.policy.sharded:
            return super()._save_optimizer_and_scheduler(output_dir)  # type: ignore[misc]
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        return torch.save([part.state_dict() for part in self._parts()], _shard_in(output_dir))

    def _load_optimizer_and_scheduler(self, checkpoint: str) -> None:
        if not self.policy.sharded:
            return super()._load_optimizer_and_scheduler(checkpoint)  # type: ignore[misc]
        states = torch.load(_shard_in(checkpoint), weights_only=True)
        for part, state in zip(self._parts(), states, strict=True):
            part.load_state_dict(state)
        return None

    def _parts(self) -> list[Any]:
        return [self.model, self.optimizer, self.lr_scheduler]


def _shard_in(checkpoint: str) -> Path:
    return Path(checkpoint) / f"shard-{rank()}.pt"
