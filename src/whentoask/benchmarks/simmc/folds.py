"""Folds by scene, and the balanced episodes that every method trains on."""

import random
from collections import deque
from pathlib import Path

from whentoask.benchmarks.simmc.extraction import Extraction
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records
from whentoask.core.shuffle import shuffled
from whentoask.core.step import Statistics, Workspace
from whentoask.environments.reference_game.episodes import DEEPEST, Episode
from whentoask.environments.reference_game.solvers import capped_depth, gold_questions

DRAWS_PER_SYNTHETIC_EPISODE = 50


def fold(
    workspace: Workspace,
    dialogues: Path,
    scenes: Path,
    catalogues: list[Path],
    skip: int,
    take: int | None,
    rotation: tuple[int, int, int] | None = None,
) -> Statistics:
    """Write the episodes of `take` scenes (or all) after the first `skip`, in a fixed order.

    A `rotation` gives the sizes of the test and dev folds, and how often the test fold has moved on
    through the scenes that are not in the dev fold.
    """
    found = Extraction(dialogues, scenes, catalogues)
    order = shuffled({episode.scene for episode in found.episodes})
    if rotation:
        test, dev, turns = rotation
        pool = deque(order[:test] + order[test + dev :])
        pool.rotate(-test * turns)
        order = [*list(pool)[:test], *order[test : test + dev], *list(pool)[test:]]
    if skip + (take or 1) > len(order):
        raise UserError(
            f"The folds need {skip + (take or 1)} scenes, but {dialogues} has episodes in "
            f"{len(order)}, with {found.left_out['scene_missing']} turns in scenes that {scenes} "
            "lacks. Shrink the folds, or supply the whole archive of scenes."
        )
    chosen = set(order[skip:][:take])
    episodes = [episode for episode in found.episodes if episode.scene in chosen]
    write_records(workspace.out / "episodes.jsonl", episodes)
    return {
        "scenes": len(chosen),
        "episodes": len(episodes),
        "episodes_in_file": len(found.episodes),
        "objects_missing_in_file": found.objects_missing,
        **{f"{reason}_in_file": turns for reason, turns in found.left_out.items()},
        **found.odd.statistics,
    }


def balance(workspace: Workspace, episodes: Path, per_depth: int | None) -> Statistics:
    """Give each depth as many episodes (by default, as the commonest has).

    Those that are lacking are subsets of real lists of candidates. Depths take turns in the file,
    so that its first so many episodes are balanced too.
    """
    real = shuffled(read_records(episodes, Episode), lambda episode: episode.id)
    by_depth: list[list[Episode]] = [[] for _ in range(DEEPEST + 1)]
    for episode in real:
        if gold_questions(episode) is not None:
            by_depth[capped_depth(episode)].append(episode)
    wanted = per_depth or max(map(len, by_depth))
    by_depth = [found[:wanted] for found in by_depth]
    kept = sum(map(len, by_depth))

    generator = random.Random(0)
    sources = [episode for episode in real if len(episode.candidates) > 1]
    for number in range(DRAWS_PER_SYNTHETIC_EPISODE * (wanted * len(by_depth) - kept)):
        if not sources or all(len(found) == wanted for found in by_depth[1:]):
            break
        episode = _subset(generator.choice(sources), number, generator)
        depth = len(gold_questions(episode) or ())
        if 0 < depth <= DEEPEST and len(by_depth[depth]) < wanted:
            by_depth[depth].append(episode)

    mixed = [found[at] for at in range(wanted) for found in by_depth if at < len(found)]
    write_records(workspace.out / "episodes.jsonl", mixed)
    counts = {f"depth_{depth}": len(found) for depth, found in enumerate(by_depth)}
    return {"real": kept, "synthetic": len(mixed) - kept, **counts}


def _subset(episode: Episode, number: int, generator: random.Random) -> Episode:
    size = generator.randint(2, len(episode.candidates))
    chosen = sorted(generator.sample(episode.candidates, size), key=lambda candidate: candidate.id)
    changes = {"candidates": chosen, "target": generator.randrange(size), "real_referent": False}
    return episode.model_copy(update={"id": f"{episode.id}+{number}", **changes})
