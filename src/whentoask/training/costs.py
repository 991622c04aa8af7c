"""What training takes besides the weights: its state on the GPU, and its checkpoints on disk.

Trainers and the plan both go by these figures, so nothing here imports torch.
"""

from whentoask.training.settings import (
    AdapterConfig,
    DPOTrainingConfig,
    GRPOTrainingConfig,
    is_sharded,
)

SECONDS_BETWEEN_CHECKPOINTS = 120
MOST_TIME_SPENT_SAVING = 0.05
BYTES_SAVED_PER_SECOND = 0.5e9  # on a shared file system. A job then goes by its own saves.
CHECKPOINTS_KEPT = 2  # so that damage to the newest costs one interval
# For each sharded parameter: the embeddings and a layer, about a seventh of a model, are gathered
# in bfloat16, with their gradient in that and in float32.
GATHERED_BYTES = 8 / 7


def state_bytes(trained: float, settings: AdapterConfig, processes: int = 1) -> float:
    """Return the bytes that each process holds for so many trained parameters, themselves too."""
    shards = processes if is_sharded(settings) else 1
    own = trained * (4 + 4 + _moment_bytes(settings)) / shards  # with the gradient, in float32
    if settings.tuning == "full":  # in bfloat16, for the forward pass
        own += 2 * trained if shards == 1 else GATHERED_BYTES * trained
    if processes > shards:
        own += 4 * trained  # DDP's buckets of gradients
    has_reference = (
        isinstance(settings, DPOTrainingConfig | GRPOTrainingConfig) and settings.beta > 0
    )
    return own + (4 * trained if has_reference else 0)


def checkpoint_bytes(trained: float, settings: AdapterConfig) -> float:
    return trained * (4 + _moment_bytes(settings))


def seconds_to_save(size: float) -> float:
    return size / BYTES_SAVED_PER_SECOND


def seconds_between_checkpoints(seconds_saving: float) -> float:
    return max(SECONDS_BETWEEN_CHECKPOINTS, seconds_saving / MOST_TIME_SPENT_SAVING)


def seconds_until_first_checkpoint(seconds_saving: float) -> float:
    """For a job that outlasts an interval, whose attempts may each be shorter than one."""
    return max(SECONDS_BETWEEN_CHECKPOINTS, 2 * seconds_saving)


def most_checkpoint_bytes(size: float, seconds: float) -> float:
    """Return the most that a job of this length has on disk, with the one that it is writing."""
    written = seconds // seconds_between_checkpoints(seconds_to_save(size))
    return size * min(written + 1, CHECKPOINTS_KEPT + 1) if written else 0


def _moment_bytes(settings: AdapterConfig) -> int:
    return 2 if getattr(settings, "optimizer", None) == "paged_adamw_8bit" else 8
