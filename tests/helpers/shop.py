"""Small reference games, written out."""

from whentoask.benchmarks.simmc.game import Candidate, GameEpisode


def episode(brands, target=0, name="game", **fields):
    """A row of items, numbered from 1 at the left, that differ only in brand and place."""
    candidates = [
        Candidate(
            id=at + 1,
            values={"brand": brand},
            x=at,
            y=0,
            neighbours={"left": [at] * (at > 0), "right": [at + 2]},
        )
        for at, brand in enumerate(brands)
    ]
    plain = {"history": [], "utterance": "That.", "requested": [], "fixed": []}
    return GameEpisode(
        id=name,
        scene=name,
        candidates=candidates,
        target=target,
        real_referent=True,
        **plain | fields,
    )
