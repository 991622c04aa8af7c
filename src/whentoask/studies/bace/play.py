"""Play many episodes in step, so that each turn is one batch for the model."""

from collections.abc import Callable, Sequence
from pathlib import Path

from whentoask.batches import resumable
from whentoask.files import Records
from whentoask.models.interface import Chat
from whentoask.step import Workspace
from whentoask.studies.bace.episodes import Episode
from whentoask.studies.bace.game import State
from whentoask.studies.bace.rules import Rules
from whentoask.studies.bace.transcripts import Transcript, Turn

Player = Callable[[Sequence[State]], Sequence[Turn]]


def play(player: Player, starts: Sequence[State]) -> list[list[tuple[State, Turn]]]:
    """For each start, every state up to the end, with the turn that was taken in it."""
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
