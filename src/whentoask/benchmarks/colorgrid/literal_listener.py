"""The literal listener: a small network, trained on other games, that asks when it is unsure.

A bidirectional GRU gives each word a colour to look for, cells to look in, and a weight. The
listener takes part in the same four experiments as a model, and writes its actions in their words.
"""

import json
import math
import random
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from whentoask.benchmarks.colorgrid.game import (
    CELLS,
    ORDINALS,
    TAG,
    Colour,
    FollowUp,
    GridTranscript,
    ListenerSampling,
    Round,
    rgb,
    telling_cell,
)
from whentoask.benchmarks.colorgrid.speakers import with_replies
from whentoask.core.files import read_records, write_records, write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.core.terminal import progress
from whentoask.training.checkpoints import Checkpoints
from whentoask.training.snapshots import Snapshots, Standing

WIDTH, COLOUR_WIDTH, DROPOUT = 64, 32, 0.2
UNKNOWN = 0

BATCH = 64
FEWEST_USES = 2  # rarer words train the token for unknown ones
# A round in a mirror is as good as a new one: the cells' new order, and the words that swap.
SIDEWAYS = (2, 1, 0, 5, 4, 3, 8, 7, 6), {"left": "right"}
UPSIDE_DOWN = (6, 7, 8, 3, 4, 5, 0, 1, 2), {"top": "bottom", "upper": "lower", "above": "below"}


class LiteralListener(nn.Module):
    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__()
        self.vocabulary = {word: number for number, word in enumerate(vocabulary, UNKNOWN + 1)}
        self.embed = nn.Sequential(nn.Embedding(len(vocabulary) + 1, WIDTH), nn.Dropout(DROPOUT))
        self.read = nn.GRU(WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.interpret = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * WIDTH, COLOUR_WIDTH + 10))
        self.see = nn.Sequential(nn.Linear(8, WIDTH), nn.ReLU(), nn.Linear(WIDTH, COLOUR_WIDTH))

    def encode(self, text: str) -> Tensor:
        return torch.tensor([self.vocabulary.get(w, UNKNOWN) for w in _words(text)] or [UNKNOWN])

    def forward(self, texts: Sequence[Tensor], colours: Tensor) -> Tensor:
        """Return the logits of the three grids."""
        lengths = torch.tensor([len(text) for text in texts])
        words = self.embed(pad_sequence(list(texts), batch_first=True))
        packed = pack_padded_sequence(words, lengths, batch_first=True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.read(packed)[0], batch_first=True)
        colour, cells, weight = self.interpret(states).split([COLOUR_WIDTH, 9, 1], dim=-1)
        spoken = torch.arange(states.shape[1]) < lengths[:, None]
        attention = cells.softmax(-1) * weight.sigmoid() * spoken[..., None]
        return torch.einsum("bwd,bwc,bgcd->bg", colour, attention, self.see(colours))

    def save(self, folder: Path) -> None:
        weights = {name: tensor.clone() for name, tensor in self.state_dict().items()}
        save_file(weights, folder / "weights.safetensors")
        words = {"format": 1, "vocabulary": list(self.vocabulary)}
        write_text(folder / "listener.json", json.dumps(words))

    @classmethod
    def load(cls, folder: Path) -> "LiteralListener":
        network = cls(json.loads((folder / "listener.json").read_bytes())["vocabulary"])
        network.load_state_dict(load_file(folder / "weights.safetensors"))
        return network.eval()


def train(
    workspace: Workspace,
    rounds: Path,
    epochs: int,
    learning_rate: float,
    seed: int,
    snapshots: int = 0,
    development: Path | None = None,
) -> Statistics:
    """Its `snapshots` are scored by their accuracy on the `development` rounds."""
    recorded = list(read_records(rounds, Round))
    uses = Counter(word for round_ in recorded for word in _words(round_.description))
    upright = recorded + [_mirrored(round_, SIDEWAYS) for round_ in recorded]
    every = upright + [_mirrored(round_, UPSIDE_DOWN) for round_ in upright]
    torch.manual_seed(seed)
    network = LiteralListener(sorted(word for word, n in uses.items() if n >= FEWEST_USES))
    texts, colours = [network.encode(round_.description) for round_ in every], _colours(every)
    targets = torch.tensor([round_.target for round_ in every])
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=epochs)
    parts: list[Any] = [network, optimizer, schedule]
    checkpoints, saved = Checkpoints(workspace.scratch), Snapshots(workspace, snapshots)
    if checkpoint := checkpoints.load():
        for part, state in zip(parts, checkpoint["parts"], strict=True):
            part.load_state_dict(state)
        torch.set_rng_state(checkpoint["random"])
        saved.curve = checkpoint["curve"]
    with progress("Training", epochs) as reach:
        for epoch in range(len(saved.curve) + 1, epochs + 1):
            if saved.is_due(epoch - 1, epochs):
                network.save(saved.path(epoch - 1))
            losses = []
            views = torch.randint(len(every) // len(recorded), [len(recorded)])
            for batch in (torch.randperm(len(recorded)) + views * len(recorded)).split(BATCH):
                logits = network([texts[at] for at in batch], colours[batch])
                loss = cross_entropy(logits, targets[batch])
                optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
                optimizer.step()
                losses.append(loss.item())
            schedule.step()
            saved.curve.append({"step": epoch, "loss": fmean(losses)})
            states, rng = [part.state_dict() for part in parts], torch.get_rng_state()
            checkpoints.save(epoch, {"parts": states, "random": rng, "curve": saved.curve})
            reach(epoch)
    network.save(saved.path(epochs))
    kept = saved.keep_best(partial(_standing, development))
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"rounds": len(recorded), "parameters": parameters, **kept}


def _standing(development: Path | None, folder: Path) -> Standing:
    rounds = list(read_records(development, Round)) if development else []
    scored = _logits(LiteralListener.load(folder), rounds, [one.description for one in rounds])
    pairs = zip(rounds, scored, strict=True)
    return Standing(fmean(int(logits.argmax()) == one.target for one, logits in pairs))


def predict(
    workspace: Workspace,
    model: Path,
    rounds: Path,
    ask_below: float,
    settings: ListenerSampling,
    seed: int,
) -> Statistics:
    every = list(read_records(rounds, Round))
    scored = _logits(LiteralListener.load(model), every, [round_.description for round_ in every])
    transcripts = []
    for round_, logits in zip(every, scored, strict=True):
        probabilities = logits.softmax(0).tolist()
        best, second, _ = logits.argsort(descending=True).tolist()
        cell = telling_cell(round_.grids[best], [round_.grids[second]])
        request = f"{TAG} What colour do you have at {CELLS[cell]}?"
        transcript = GridTranscript(
            round=round_,
            prompts=[round_.description] * 2,
            samples=_samples(round_, logits, settings, seed),
            probabilities=probabilities,
            free=request if max(probabilities) < ask_below else ORDINALS[best],
        )
        transcripts.append(transcript)
    write_records(workspace.out / "transcripts.jsonl", transcripts)
    return {"rounds": len(every)}


def follow_up(
    workspace: Workspace,
    model: Path,
    transcripts: Path,
    replies: Path,
    settings: ListenerSampling,
    seed: int,
) -> Statistics:
    """The description and the reply are two pieces of evidence, so their logits add."""
    network, answered = LiteralListener.load(model), with_replies(transcripts, replies)
    rounds = [transcript.round for transcript, _ in answered]
    before = _logits(network, rounds, [round_.description for round_ in rounds])
    after = _logits(network, rounds, [reply.text for _, reply in answered])
    follow_ups = [
        FollowUp(round=round_.id, reply=reply, samples=_samples(round_, a + b, settings, seed))
        for round_, (_, reply), a, b in zip(rounds, answered, before, after, strict=True)
    ]
    write_records(workspace.out / "follow_ups.jsonl", follow_ups)
    return {"rounds": len(follow_ups)}


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+|[,.;]", text.lower())


def _colours(rounds: Sequence[Round]) -> Tensor:
    """Return a tensor of shape (rounds, 3 grids, 9 cells, 8 features)."""
    return torch.tensor([[list(map(_features, grid)) for grid in one.grids] for one in rounds])


def _features(colour: Colour) -> list[float]:
    angle, saturation = math.radians(colour[0]), colour[1] / 100
    waves = [saturation * wave(turns * angle) for turns in (1, 2) for wave in (math.cos, math.sin)]
    return [*waves, 2 * saturation - 1, *(2 * channel - 1 for channel in rgb(colour))]


def _mirrored(round_: Round, mirror: tuple[Sequence[int], dict[str, str]]) -> Round:
    order, pairs = mirror
    swaps = pairs | {second: first for first, second in pairs.items()}
    words = (swaps.get(word, word) for word in _words(round_.description))
    grids = [[grid[cell] for cell in order] for grid in round_.grids]
    return round_.model_copy(update={"description": " ".join(words), "grids": grids})


@torch.no_grad()
def _logits(
    network: LiteralListener, rounds: Sequence[Round], texts: Sequence[str]
) -> list[Tensor]:
    logits: list[Tensor] = []
    for at in range(0, len(rounds), BATCH):
        batch = slice(at, at + BATCH)
        logits += network(list(map(network.encode, texts[batch])), _colours(rounds[batch]))
    return logits


def _samples(round_: Round, logits: Tensor, settings: ListenerSampling, seed: int) -> list[str]:
    weights = (logits / settings.temperature).softmax(0).tolist()
    return random.Random(f"{round_.id} {seed}").choices(ORDINALS, weights, k=settings.count)
