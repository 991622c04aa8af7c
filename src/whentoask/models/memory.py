"""How a card's memory is shared out. Jobs keep to these budgets, and the plan adds them up.

The weights and their training state come first. Caches and activations get shares of the room that
is left. Nothing here imports torch, and tests/test_fit.py holds it to what the real code allocates.
"""

from typing import NamedTuple

from whentoask.models.architecture import Architecture

CARD_LIMIT = "WHENTOASK_CARD_GB"  # the variable with which a rehearsal shrinks a larger card
FREE_SHARE = 0.1  # of a card, which no plan may use: the allocator's blocks have gaps
CONTEXT_BYTES = 0.8e9  # of CUDA itself, with its kernels and cuBLAS's workspace
# Of the room. They never meet, since caches are dropped before a training pass.
ACTIVATION_SHARE, CACHE_SHARE = 0.4, 0.7

CPU_TOKENS_PER_PASS = 1024  # matrix products are at full speed well below this
GPU_TOKENS_PER_PASS = 4096  # of inference, which keeps no activations
FEWEST_TOKENS_PER_PASS = 64
CPU_BYTES_PER_CACHE = 1.6e9
MOST_PASSES_PER_CACHE = 32  # so that a lower `tokens_per_pass` also makes the cache smaller

# Logits are as wide as the vocabulary, so a pass takes only as many rows as fit in these bytes.
LOGIT_BYTES = 1.1e9
BYTES_PER_SCORED_LOGIT, BYTES_PER_LEARNT_LOGIT, BYTES_PER_SAMPLED_LOGIT = 8, 20, 24


class Room(NamedTuple):
    """What a card has left beside the weights and their training state."""

    size: float  # in bytes

    @classmethod
    def on(cls, card_bytes: float, resident_bytes: float) -> "Room":
        left = (1 - FREE_SHARE) * card_bytes - CONTEXT_BYTES - resident_bytes
        return cls(max(left, 0))

    @property
    def for_caches(self) -> float:
        """The bytes of keys and values that all of a process's models may keep between them."""
        return CACHE_SHARE * self.size


def default_tokens_per_pass(shape: Architecture | None, room: Room | None, learns: bool) -> int:
    """Return how many tokens' activations a pass may keep. A CPU has no `room`."""
    if not (shape and room):
        return CPU_TOKENS_PER_PASS
    if not learns:
        return GPU_TOKENS_PER_PASS
    fitting = ACTIVATION_SHARE * room.size / shape.activation_bytes_per_token("cuda")
    return max(int(fitting), FEWEST_TOKENS_PER_PASS)


def tokens_per_cache(shape: Architecture | None, tokens_per_pass: int, room: Room | None) -> int:
    """Return how many tokens one batch of generation may keep keys and values for."""
    most = MOST_PASSES_PER_CACHE * tokens_per_pass
    if not shape:
        return most
    size, device = (room.for_caches, "cuda") if room else (CPU_BYTES_PER_CACHE, "cpu")
    return max(min(most, int(size / shape.cache_bytes_per_token(device))), 1)


def rows_of_logits(vocabulary: int, bytes_per_logit: int) -> int:
    return max(int(LOGIT_BYTES / bytes_per_logit / vocabulary), 1)
