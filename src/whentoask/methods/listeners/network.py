"""The literal listener's network, which scores each grid against the words alone.

A bidirectional GRU gives each word a colour to look for, cells to look in, and a weight.
"""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from whentoask.core.files import write_text
from whentoask.environments.grids.records import Colour, Round
from whentoask.environments.grids.render import rgb

WIDTH, COLOUR_WIDTH, DROPOUT = 64, 32, 0.2
UNKNOWN = 0


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+|[,.;]", text.lower())


def colours_of(rounds: Sequence[Round]) -> Tensor:
    """(rounds, 3 grids, 9 cells, 8 numbers)."""
    return torch.tensor(
        [[list(map(_features, grid)) for grid in round_.grids] for round_ in rounds]
    )


class LiteralListener(nn.Module):
    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__()
        self.vocabulary = {word: number for number, word in enumerate(vocabulary, UNKNOWN + 1)}
        self.embed = nn.Sequential(nn.Embedding(len(vocabulary) + 1, WIDTH), nn.Dropout(DROPOUT))
        self.read = nn.GRU(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.interpret = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * WIDTH, COLOUR_WIDTH + 10))
        self.see = nn.Sequential(nn.Linear(8, WIDTH), nn.ReLU(), nn.Linear(WIDTH, COLOUR_WIDTH))

    def encode(self, text: str) -> Tensor:
        return torch.tensor([self.vocabulary.get(w, UNKNOWN) for w in words_of(text)] or [UNKNOWN])

    def forward(self, texts: Sequence[Tensor], colours: Tensor) -> Tensor:
        """The logits of the three grids."""
        lengths = torch.tensor([len(text) for text in texts])
        words = self.embed(pad_sequence(list(texts), batch_first=True))
        packed = pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.read(packed)[0], batch_first=True)
        colour, cells, weight = self.interpret(states).split([COLOUR_WIDTH, 9, 1], dim=-1)
        spoken = torch.arange(states.shape[1]) < lengths[:, None]
        attention = cells.softmax(-1) * weight.sigmoid() * spoken[..., None]
        return torch.einsum("bwd,bwc,bgcd->bg", colour, attention, self.see(colours))

    def save(self, folder: Path) -> None:
        save_file(
            {k: v.clone() for k, v in self.state_dict().items()}, folder / "weights.safetensors"
        )
        words = {"format": 1, "vocabulary": list(self.vocabulary)}
        write_text(folder / "listener.json", json.dumps(words))

    @classmethod
    def load(cls, folder: Path) -> "LiteralListener":
        network = cls(json.loads((folder / "listener.json").read_bytes())["vocabulary"])
        network.load_state_dict(load_file(folder / "weights.safetensors"))
        return network.eval()


def _features(colour: Colour) -> list[float]:
    angle, saturation = math.radians(colour[0]), colour[1] / 100
    waves = [saturation * wave(turns * angle) for turns in (1, 2) for wave in (math.cos, math.sin)]
    return [*waves, 2 * saturation - 1, *(2 * channel - 1 for channel in rgb(colour))]
