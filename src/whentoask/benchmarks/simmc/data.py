"""SIMMC 2.1's files, the episodes that the authors' rules find in them, and folds by scene."""

import json
import random
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from whentoask.benchmarks.simmc.game import DEEPEST, RELATIONS, VALUES, Candidate, GameEpisode
from whentoask.benchmarks.simmc.solvers import gold_questions
from whentoask.core.errors import UserError
from whentoask.core.files import read_records, write_records, write_text
from whentoask.core.step import Statistics, Workspace
from whentoask.data.folds import shuffled
from whentoask.data.odd_rows import MayBeOdd, OddRows, parse_json, parse_row

LARGEST_SCENE = 10_000_000  # bytes; real ones have under a tenth of that
NUMERIC = ("price", "customerReview")
REASONS = ("scene_missing", "object_missing", "too_few_candidates", "target_filtered_out")
DRAWS_PER_SYNTHETIC_EPISODE = 50

Product = dict[str, str | float | list[str]]  # an entry of a catalogue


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
    extracted = Extraction(dialogues, scenes, catalogues)
    order = shuffled({episode.scene for episode in extracted.episodes})
    if rotation:
        test, dev, turns = rotation
        pool = deque(order[:test] + order[test + dev :])
        pool.rotate(-test * turns)
        order = [*list(pool)[:test], *order[test : test + dev], *list(pool)[test:]]
    if skip + (take or 1) > len(order):
        raise UserError(
            f"The folds need {skip + (take or 1)} scenes, but {dialogues} has episodes in "
            f"{len(order)}, with {extracted.left_out['scene_missing']} turns in scenes that "
            f"{scenes} lacks. Shrink the folds, or supply the whole archive of scenes."
        )
    chosen = set(order[skip:][:take])
    episodes = [episode for episode in extracted.episodes if episode.scene in chosen]
    write_records(workspace.out / "episodes.jsonl", episodes)
    return {
        "scenes": len(chosen),
        "episodes": len(episodes),
        "episodes_in_file": len(extracted.episodes),
        "objects_missing_in_file": extracted.objects_missing,
        **{f"{reason}_in_file": turns for reason, turns in extracted.left_out.items()},
        **extracted.odd.statistics,
    }


def balance(workspace: Workspace, episodes: Path, per_depth: int | None) -> Statistics:
    """Give each depth as many episodes (by default, as the commonest has).

    Those that are lacking are subsets of real lists of candidates. Depths take turns in the file,
    so that its first so many episodes are balanced too.
    """
    real = shuffled(read_records(episodes, GameEpisode), lambda episode: episode.id)
    by_depth: list[list[GameEpisode]] = [[] for _ in range(DEEPEST + 1)]
    for episode in real:
        if (questions := gold_questions(episode)) is not None:
            by_depth[min(len(questions), DEEPEST)].append(episode)
    wanted = per_depth or max(map(len, by_depth))
    by_depth = [stratum[:wanted] for stratum in by_depth]
    kept = sum(map(len, by_depth))

    generator = random.Random(0)
    sources = [episode for episode in real if len(episode.candidates) > 1]
    for number in range(DRAWS_PER_SYNTHETIC_EPISODE * (wanted * len(by_depth) - kept)):
        if not sources or all(len(stratum) == wanted for stratum in by_depth[1:]):
            break
        episode = _subset(generator.choice(sources), number, generator)
        depth = len(gold_questions(episode) or ())
        if 0 < depth <= DEEPEST and len(by_depth[depth]) < wanted:
            by_depth[depth].append(episode)

    mixed = [stratum[at] for at in range(wanted) for stratum in by_depth if at < len(stratum)]
    write_records(workspace.out / "episodes.jsonl", mixed)
    counts = {f"depth_{depth}": len(stratum) for depth, stratum in enumerate(by_depth)}
    return {"real": kept, "synthetic": len(mixed) - kept, **counts}


def _subset(episode: GameEpisode, number: int, generator: random.Random) -> GameEpisode:
    size = generator.randint(2, len(episode.candidates))
    chosen = sorted(generator.sample(episode.candidates, size), key=lambda candidate: candidate.id)
    changes = {"candidates": chosen, "target": generator.randrange(size), "real_referent": False}
    return episode.model_copy(update={"id": f"{episode.id}+{number}", **changes})


# The upstream files, and the episodes in them.


class _Attributes(BaseModel):
    slot_values: dict[str, Any] = {}
    request_slots: list[str] = []
    objects: list[int] = []


class _Annotation(BaseModel):
    act_attributes: _Attributes
    disambiguation_label: int = 0
    disambiguation_candidates: list[int] = []


class _Turn(BaseModel):
    turn_idx: int
    transcript: str
    transcript_annotated: _Annotation
    system_transcript: str  # the reply that follows it
    system_transcript_annotated: _Annotation

    @property
    def objects(self) -> list[int]:
        """What the turn is about: the shopper's objects, or else the assistant's."""
        shopper, assistant = self.transcript_annotated, self.system_transcript_annotated
        return shopper.act_attributes.objects or assistant.act_attributes.objects


class _Dialogue(BaseModel):
    dialogue_idx: int
    scene_ids: dict[int, str]  # by the turn at which each comes into view
    dialogue: list[_Turn]

    def scene_at(self, turn: _Turn) -> str | None:
        begun = [start for start in self.scene_ids if start <= turn.turn_idx]
        return self.scene_ids[max(begun)] if begun else None


class _SceneObject(BaseModel):
    index: int
    prefab_path: str
    bbox: tuple[float, float, float, float]  # x, y, height, width


class _Scene(BaseModel):
    objects: list[_SceneObject]
    relationships: dict[str, dict[int, list[int]]] = {}


class _Dialogues(BaseModel):
    dialogue_data: list[MayBeOdd[_Dialogue]]


class _Scenes(BaseModel):
    scenes: tuple[_Scene]


def _read_scenes(file: Path, wanted: set[str], odd: OddRows) -> dict[str, _Scene]:
    """Read those of the wanted scenes that the archive has."""
    scenes = {}
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                name = Path(member.filename).name.removesuffix("_scene.json")
                if name in wanted:
                    source = f"{member.filename} in {file}"
                    if member.file_size > LARGEST_SCENE:
                        raise UserError(f"{source} has over {LARGEST_SCENE:,} bytes.")
                    scenes[name] = parse_row(archive.read(member), _Scenes)
    except zipfile.BadZipFile as error:
        raise UserError(f"{file} is not a sound zip archive: {error}.") from None
    return {name: row.scenes[0] for name, row in odd.sift(file, "scene", scenes).items()}


class Extraction:
    """The episodes of one file of dialogues, with counts of what had to be left out."""

    def __init__(self, dialogues: Path, scenes: Path, catalogues: Sequence[Path]) -> None:
        self.odd = OddRows()
        rows = parse_json(dialogues, dialogues.read_bytes(), _Dialogues).dialogue_data
        parsed = self.odd.sift_list(dialogues, "dialogue", rows)
        wanted = {scene for dialogue in parsed for scene in dialogue.scene_ids.values()}
        self._scenes = _read_scenes(scenes, wanted, self.odd)
        self._catalogue: dict[str, Product] = {}
        for file in catalogues:
            products = parse_json(file, file.read_bytes(), dict[str, MayBeOdd[Product]])
            self._catalogue |= self.odd.sift(file, "product", products)
        self.left_out = Counter(dict.fromkeys(REASONS, 0))  # turns that would have been episodes
        self.objects_missing = 0  # from their scene or the catalogue, in any such turn
        self.episodes: list[GameEpisode] = []
        for dialogue in parsed:
            # The filter takes an ambiguous turn's candidates for a new topic, and the choice of
            # questions does not. Only this reading gives the authors' counts.
            filters = _stated_values(dialogue, _candidates_or_objects)
            mentions = _stated_values(dialogue, lambda turn: turn.objects)
            for at, (stated, fixed) in enumerate(zip(filters, mentions, strict=True)):
                episode_or_reason = self._episode(dialogue, at, stated, sorted(fixed))
                if isinstance(episode_or_reason, GameEpisode):
                    self.episodes.append(episode_or_reason)
                elif episode_or_reason:
                    self.left_out[episode_or_reason] += 1

    def _episode(
        self, dialogue: _Dialogue, at: int, stated: dict[str, str], fixed: list[str]
    ) -> GameEpisode | str | None:
        """Return the turn's episode, or why it has none, or None if it refers to no one object."""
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
        earlier = [(one.transcript, one.system_transcript) for one in dialogue.dialogue[:at]]
        return GameEpisode(
            id=f"{dialogue.dialogue_idx}:{turn.turn_idx}",
            scene=scene.removeprefix("m_"),
            history=[text for exchange in earlier for text in exchange],
            utterance=turn.transcript,
            candidates=candidates,
            target=ids.index(target),
            real_referent=real,
            requested=notes.act_attributes.request_slots,
            fixed=fixed,
        )

    def _candidates(self, scene: _Scene, named: set[int]) -> list[Candidate]:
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


def _candidates_or_objects(turn: _Turn) -> list[int]:
    return turn.transcript_annotated.disambiguation_candidates or turn.objects


def _stated_values(
    dialogue: _Dialogue, topic: Callable[[_Turn], list[int]]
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


def _target(dialogue: _Dialogue, at: int, candidates: list[int]) -> tuple[int, bool]:
    """Return what the shopper turns out to mean, and whether the dialogue really says so."""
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


# The demo's data: an invented shop, in the same formats.

DEMO_SCENES, DEMO_OBJECTS = 40, 6
BRANDS = ("Alder", "Birch", "Cedar")
DEMO_CATALOGUES = {
    "fashion": {
        f"coat_{at}": {
            "availableSizes": ["S", "M"][: 1 + at // 3],
            "brand": BRANDS[at % 3],
            "customerReview": 4.0,
            "price": 20 + 10 * (at % 2),
            "size": "S",
            "color": "green",
        }
        for at in range(4)
    },
    "furniture": {
        f"lamp_{at}": {"brand": BRANDS[at], "price": "$40", "customerRating": 3.5, "color": "red"}
        for at in range(2)
    },
}


def write_demo(workspace: Workspace) -> Statistics:
    write_shop(workspace.out, range(DEMO_SCENES))
    return {"scenes": DEMO_SCENES}


def write_shop(folder: Path, numbers: range) -> None:
    for domain, catalogue in DEMO_CATALOGUES.items():
        write_text(folder / f"{domain}_prefab_metadata_all.json", json.dumps(catalogue))
    with zipfile.ZipFile(folder / "scenes.zip", "w") as archive:
        for number in numbers:
            member = zipfile.ZipInfo(f"public/shop_{number}_scene.json")  # with a fixed date
            archive.writestr(member, json.dumps({"scenes": [_demo_scene(number)]}))
    dialogues = {"dialogue_data": [_demo_dialogue(number) for number in numbers]}
    write_text(folder / "dialogues.json", json.dumps(dialogues))


def _demo_domain(number: int) -> str:
    return "furniture" if number % 5 == 4 else "fashion"


def _demo_scene(number: int) -> dict[str, Any]:
    """Invent a scene with two shelves of three items."""
    draw = random.Random(number)
    objects = [
        {
            "index": index,
            "prefab_path": draw.choice(list(DEMO_CATALOGUES[_demo_domain(number)])),
            "bbox": [100 * (index % 3), 100 * (index // 3), 80, 40],
        }
        for index in range(DEMO_OBJECTS)
    ]
    relationships = {
        "left": {index: [index - 1] for index in range(DEMO_OBJECTS) if index % 3},
        "right": {index: [index + 1] for index in range(DEMO_OBJECTS) if index % 3 < 2},
        "up": {index: [index - 3] for index in range(3, DEMO_OBJECTS)},
        "down": {index: [index + 3] for index in range(3)},
    }
    return {"objects": objects, "relationships": relationships}


def _demo_dialogue(number: int) -> dict[str, Any]:
    draw = random.Random(f"dialogue {number}")
    candidates = draw.sample(range(DEMO_OBJECTS), draw.choice((2, 2, 3, 5)))
    turns = [
        _demo_turn(0, "Who makes that?", candidates=candidates, request_slots=["brand"]),
        _demo_turn(1, "I mean this one.", objects=candidates[:1]),
    ]
    scenes = {"0": f"shop_{number}"}
    return {
        "dialogue_idx": number,
        "domain": _demo_domain(number),
        "scene_ids": scenes,
        "dialogue": turns,
    }


def _demo_turn(
    at: int, text: str, candidates: list[int] | None = None, **notes: list
) -> dict[str, Any]:
    return {
        "turn_idx": at,
        "transcript": text,
        "transcript_annotated": {
            "act_attributes": notes,
            "disambiguation_label": int(bool(candidates)),
            "disambiguation_candidates": candidates or [],
        },
        "system_transcript": "Which do you mean?" if candidates else "Here it is.",
        "system_transcript_annotated": {"act_attributes": {}},
    }
