"""The critic of BACE and ArCHer: twin utterance-level Q and V heads, with target networks.

A head is an MLP over one row. A row holds the frozen model's last hidden state before an action,
the one after it, and the environment's `belief_features`: for example the entropy over SIMMC's
candidates, and how far a question would lower it. In a state's row, for V, the two hidden states
are the same. `CriticInputs` in policy.py builds the rows. bace.py and archer.py have the losses.
"""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from whentoask.core.files import write_text
from whentoask.environments.rollout import BELIEF_FEATURES
from whentoask.methods.critics import Inputs

FEATURE_WIDTH, INNER_WIDTH = 64, 512
GRADIENT_CLIP = 10
# Which of a row's hidden states a head reads: 0 is before the action, and 1 after. BACE's default,
# "both", is the hidden state and the features. ArCHer's, "joined", is the two hidden states.
HIDDEN_STATES = {"both": [1], "hidden": [1], "features": [], "joined": [0, 1]}

HeadInputs = Inputs | Literal["joined"]
Record = TypeVar("Record", bound=tuple)


class Head(nn.Module):
    def __init__(self, hidden_size: int, inputs: HeadInputs) -> None:
        super().__init__()
        self.hidden_size, self.hidden_indices = hidden_size, HIDDEN_STATES[inputs]
        with_features = inputs in ("both", "features")
        self.project = nn.Linear(BELIEF_FEATURES, FEATURE_WIDTH) if with_features else None
        width = len(self.hidden_indices) * hidden_size + (FEATURE_WIDTH if with_features else 0)
        self.layers = nn.Sequential(
            nn.Linear(width, INNER_WIDTH), nn.ReLU(), nn.Linear(INNER_WIDTH, 1)
        )

    def forward(self, rows: Tensor) -> Tensor:
        *hidden, belief = rows.split([self.hidden_size, self.hidden_size, BELIEF_FEATURES], dim=-1)
        parts = [layer_norm(hidden[at], [self.hidden_size]) for at in self.hidden_indices]
        if self.project:
            parts.append(self.project(belief).relu())
        return self.layers(torch.cat(parts, dim=-1))[..., 0]


class Critic(nn.Module):
    def __init__(self, hidden_size: int, inputs: HeadInputs) -> None:
        super().__init__()
        self.shape = {"hidden_size": hidden_size, "inputs": inputs}
        self.q_heads = nn.ModuleList(Head(hidden_size, inputs) for _ in range(2))
        self.v_heads = nn.ModuleList(Head(hidden_size, inputs) for _ in range(2))

    def q(self, actions: Tensor) -> Tensor:
        """Return both twins' values, along a new first axis."""
        return torch.stack([head(actions) for head in self.q_heads])

    def v(self, states: Tensor) -> Tensor:
        return torch.stack([head(states) for head in self.v_heads])

    def save(self, folder: Path) -> None:
        save_file(self.state_dict(), folder / "critic.safetensors")
        write_text(folder / "critic.json", json.dumps({"format": 1, **self.shape}))

    @staticmethod
    def is_in(folder: Path) -> bool:
        """A training has no critic if it kept its start."""
        return (folder / "critic.json").exists()

    @classmethod
    def load(cls, folder: Path) -> "Critic":
        shape = json.loads((folder / "critic.json").read_bytes())
        critic = cls(shape["hidden_size"], shape["inputs"])
        critic.load_state_dict(load_file(folder / "critic.safetensors"))
        return critic


class Transition(NamedTuple):
    """A transition, or a batch of them. The discount is 1."""

    state: Tensor
    action: Tensor
    reward: Tensor
    next_state: Tensor  # the next state's row, or any row where the episode is over
    not_done: Tensor
    alternatives: Tensor  # actions that the policy might make in this state, for V's target


def stacked(records: Sequence[Record]) -> Record:
    """A batch, from named tuples of tensors."""
    return type(records[0])(*map(torch.stack, zip(*records, strict=True)))


class Learner:
    """A critic with its target network and optimiser."""

    def __init__(self, hidden_size: int, inputs: HeadInputs, learning_rate: float) -> None:
        self.critic = Critic(hidden_size, inputs)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.optimizer = torch.optim.AdamW(self.critic.parameters(), learning_rate, fused=True)

    def bootstrapped(self, batch: Transition) -> Tensor:
        return batch.reward + batch.not_done * self.target.v(batch.next_state)

    def step_on_mse(self, *errors: Tensor) -> float:
        """Take one step on the loss, which is the sum of these errors' mean squares."""
        loss = torch.stack([error.square().mean() for error in errors]).sum()
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.critic.parameters(), GRADIENT_CLIP)
        self.optimizer.step()
        return loss.item()

    @torch.no_grad()
    def update_target(self, tau: float = 1) -> None:
        """Move the target network towards the critic by Polyak averaging. 1 copies it."""
        for slow, fast in zip(self.target.parameters(), self.critic.parameters(), strict=True):
            slow.lerp_(fast, tau)
