"""A prefix tree with its keys and values kept, so that later calls start where it ended."""

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from whentoask.models import work
from whentoask.models.attention import Memory, run_nodes
from whentoask.models.tree import Nodes, PrefixTree


class EncodedTree:
    """A tree's keys and values, which hold for inference while the weights stay as they are."""

    def __init__(
        self,
        network: PreTrainedModel,
        tree: PrefixTree,
        tokens_per_pass: int,
        earlier: "EncodedTree | None" = None,
        replaces: bool = False,
    ) -> None:
        """If it `replaces` the earlier tree, it frees each layer of that as it copies from it."""
        self.network, self.tree, self.tokens_per_pass = network, tree, tokens_per_pass
        self.memory: Memory = {}
        self.encoded = np.zeros(len(self.tree), dtype=bool)
        if earlier is not None:
            self._inherit(earlier, replaces)

    @property
    def nbytes(self) -> int:
        return sum(layer.nbytes for layer in self.memory.values())

    def logits(self, wanted: Nodes, block_size: int | None = None) -> Tensor:
        """The logits at these nodes. Whatever they need that is not encoded yet is encoded."""
        distinct, position = np.unique(wanted, return_inverse=True)
        needed = self.tree.seen_from(distinct)
        missing = np.union1d(needed[~self.encoded[needed]], distinct)
        work.count_pass(len(missing))
        parts = []
        # Ancestors come first, so each part finds what it attends to in the memory.
        for part in np.array_split(missing, -(-len(missing) // self.tokens_per_pass)):
            here = np.intersect1d(part, distinct)
            parts.append(run_nodes(self.network, self.tree, part, here, self.memory, block_size))
            self.encoded[part] = True
        # A row is as long as the vocabulary, so each copy that is spared counts.
        found = torch.cat(parts) if len(parts) > 1 else parts[0]
        if np.array_equal(distinct, wanted):
            return found
        return found.index_select(0, torch.as_tensor(position, device=found.device))

    def _inherit(self, earlier: "EncodedTree", replaces: bool) -> None:
        twins = self.tree.nodes_in(earlier.tree)
        # Negative tokens hold a place for one that is sampled later, so they match nothing.
        self.encoded = (twins >= 0) & earlier.encoded[twins] & (self.tree.tokens >= 0)
        if self.encoded.any():
            source = torch.as_tensor(twins.clip(min=0), device=self.network.device)
            take = earlier.memory.pop if replaces else earlier.memory.__getitem__
            for layer in list(earlier.memory):
                self.memory[layer] = take(layer).index_select(2, source)
