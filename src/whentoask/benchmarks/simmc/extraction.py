"""From SIMMC's annotated turns to episodes, by the authors' rules."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from whentoask.benchmarks.simmc import readers as simmc
from whentoask.core.odd_rows import OddRows
from whentoask.environments.reference_game.episodes import RELATIONS, VALUES, Candidate, Episode

NUMERIC = ("price", "customerReview")
REASONS = ("scene_missing", "object_missing", "too_few_candidates", "target_filtered_out")


class Extraction:
    def __init__(self, dialogues: Path, scenes: Path, catalogues: Sequence[Path]) -> None:
        self.odd = OddRows()
        parsed = simmc.read_dialogues(dialogues, self.odd)
        wanted = {scene for dialogue in parsed for scene in dialogue.scene_ids.values()}
        self._scenes = simmc.read_scenes(scenes, wanted, self.odd)
        self._catalogue = simmc.read_catalogue(catalogues, self.odd)
        self.left_out = Counter(dict.fromkeys(REASONS, 0))  # turns that would have been episodes
        self.objects_missing = 0  # from their scene or the catalogue, in any such turn
        self.episodes: list[Episode] = []
        for dialogue in parsed:
            # The filter takes an ambiguous turn's candidates for a new topic, and the choice of
            # questions does not. Only this reading gives the authors' counts.
            filters = _stated_values(dialogue, _candidates_or_objects)
            mentions = _stated_values(dialogue, lambda turn: turn.objects)
            for at, (stated, fixed) in enumerate(zip(filters, mentions, strict=True)):
                found = self._episode(dialogue, at, stated, sorted(fixed))
                if isinstance(found, Episode):
                    self.episodes.append(found)
                elif found:
                    self.left_out[found] += 1

    def _episode(
        self, dialogue: simmc.Dialogue, at: int, stated: dict[str, str], fixed: list[str]
    ) -> Episode | str | None:
        """The turn's episode, the reason why it has none, or None if it refers to no one object."""
        turn = dialogue.dialogue[at]
        notes = turn.transcript_annotated
        ambiguous = bool(notes.disambiguation_label)
        named = set(notes.disambiguation_candidates if ambiguous else notes.act_attributes.objects)
        if not ambiguous and len(named) != 1:
            return None
        scene = dialogue.scene_at(turn)
        if scene not in self._scenes:
            return "scene_missing"
        candidates = self._candidates(self._scenes[scene], named)
        self.objects_missing += len(named) - len(candidates)
        if len(candidates) < 1 + ambiguous:
            return "too_few_candidates" if len(named) < 1 + ambiguous else "object_missing"

        target, real = candidates[0].id, True
        if ambiguous:
            target, real = _target(dialogue, at, [candidate.id for candidate in candidates])
            candidates = [candidate for candidate in candidates if _agrees(candidate, stated)]
        ids = [candidate.id for candidate in candidates]
        if target not in ids:
            return "target_filtered_out"
        earlier = dialogue.dialogue[:at]
        return Episode(
            id=f"{dialogue.dialogue_idx}:{turn.turn_idx}",
            scene=scene.removeprefix("m_"),
            history=[
                text
                for earlier_turn in earlier
                for text in (earlier_turn.transcript, earlier_turn.system_transcript)
            ],
            utterance=turn.transcript,
            candidates=candidates,
            target=ids.index(target),
            real_referent=real,
            requested=notes.act_attributes.request_slots,
            fixed=fixed,
        )

    def _candidates(self, scene: simmc.Scene, named: set[int]) -> list[Candidate]:
        objects = {
            placed.index: placed
            for placed in scene.objects
            if placed.prefab_path in self._catalogue
        }
        candidates = []
        for index in sorted(named & objects.keys()):
            x, y, height, width = objects[index].bbox
            listed = self._catalogue[objects[index].prefab_path]
            around = {way: scene.relationships.get(way, {}).get(index, []) for way in RELATIONS}
            candidates.append(
                Candidate(
                    id=index,
                    values={name: _as_text(listed[name]) for name in VALUES if name in listed},
                    x=x + width / 2,
                    y=y + height / 2,
                    neighbours={
                        way: sorted(named.intersection(ids)) for way, ids in around.items()
                    },
                )
            )
        return candidates


def _candidates_or_objects(turn: simmc.Turn) -> list[int]:
    return turn.transcript_annotated.disambiguation_candidates or turn.objects


def _stated_values(
    dialogue: simmc.Dialogue, topic: Callable[[simmc.Turn], list[int]]
) -> Iterator[dict[str, str]]:
    """Find the values stated by each turn, since the scene or topic last changed."""
    stated: dict[str, str] = {}
    scene, discussed = None, set[int]()
    for turn in dialogue.dialogue:
        objects = set(topic(turn))
        if dialogue.scene_at(turn) != scene or (objects and discussed and objects != discussed):
            stated = {}
        scene, discussed = dialogue.scene_at(turn), objects or discussed
        slots = turn.transcript_annotated.act_attributes.slot_values
        stated = stated | {name: _as_text(slots[name]) for name in VALUES if name in slots}
        yield stated


def _target(dialogue: simmc.Dialogue, at: int, candidates: list[int]) -> tuple[int, bool]:
    """What the shopper turns out to mean, and whether the dialogue really says so."""
    turn = dialogue.dialogue[at]
    later = (
        later.objects
        for later in dialogue.dialogue[at + 1 :]
        if dialogue.scene_at(later) == dialogue.scene_at(turn)
    )
    meant = next((ids for ids in later if ids and set(ids) < set(candidates)), [])
    if len(meant) in (1, 2):
        return meant[0], len(meant) == 1
    draw = random.Random(dialogue.dialogue_idx * 1000003 + turn.turn_idx)
    return draw.choice(candidates), False


def _agrees(candidate: Candidate, stated: dict[str, str]) -> bool:
    return all(
        candidate.values.get(name, value) == value or (name in NUMERIC and value.isalpha())
        for name, value in stated.items()  # a word such as "cheap" rules out no number
    )


def _as_text(value: Any) -> str:
    """Return one spelling for each value: sizes as a set, and 4.0 as 4."""
    if isinstance(value, list):
        return "/".join(sorted(set(map(str, value))))
    return f"{value:g}" if isinstance(value, int | float) else str(value)
