"""Play many episodes in step, so that each turn is one batch for the model."""

from collections.abc import Callable, Sequence
from pathlib import Path

from whentoask.core.batches import resumable
from whentoask.core.files import Records
from whentoask.core.step import Workspace
from whentoask.environments.reference_game.episodes import Episode
from whentoask.environments.reference_game.game import State
from whentoask.environments.reference_game.rules import Rules
from whentoask.environments.reference_game.transcripts import Transcript, Turn
from whentoask.models.interface import Chat

Player = Callable[[Sequence[State]], Sequence[Turn]]


def play(player: Player, starts: Sequence[State]) -> list[list[tuple[State, Turn]]]:
    """Play from each start, and return every state with the turn that was taken in it."""
    paths: list[list[tuple[State, Turn]]] = [[] for _ in starts]
    live = dict(enumerate(starts))
    while live := {at: state for at, state in live.items() if not state.over}:
        for (at, state), turn in zip(live.items(), player(list(live.values())), strict=True):
            paths[at].append((state, turn))
            live[at] = state.after(turn.said)
    return paths


def evaluate(
    workspace: Workspace,
    player: Player,
    shown: Callable[[State], Chat],
    episodes: Path,
    rules: Rules,
    episodes_per_batch: int,
) -> int:
    def transcripts(batch: Sequence[Episode]) -> list[Transcript]:
        paths = play(player, [State.of(episode, rules) for episode in batch])
        return [transcript(path, shown(path[-1][0])) for path in paths]

    return resumable(
        "Playing",
        Records(episodes, Episode),
        episodes_per_batch,
        transcripts,
        workspace.scratch,
        workspace.out / "transcripts.jsonl",
    )


def transcript(path: Sequence[tuple[State, Turn]], chat: Chat | None = None) -> Transcript:
    last = path[-1][0]
    return Transcript(
        episode=last.episode.id,
        turns=[turn for _, turn in path],
        replies=[exchange.reply or "" for exchange in last.exchanges],
        chat=chat,
    )
