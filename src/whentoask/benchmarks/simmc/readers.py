"""SIMMC 2.1's dialogues, scenes and catalogues, as far as the game reads them."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from whentoask.core.errors import UserError
from whentoask.core.json_files import parse_json
from whentoask.core.odd_rows import MayBeOdd, OddRows, parse_row

LARGEST_SCENE = 10_000_000  # bytes; real ones have under a tenth of that

Value = str | float | list[str]


class Attributes(BaseModel):
    slot_values: dict[str, Any] = {}
    request_slots: list[str] = []
    objects: list[int] = []


class Annotation(BaseModel):
    act_attributes: Attributes
    disambiguation_label: int = 0
    disambiguation_candidates: list[int] = []


class Turn(BaseModel):
    turn_idx: int
    transcript: str
    transcript_annotated: Annotation
    system_transcript: str  # the reply that follows it
    system_transcript_annotated: Annotation

    @property
    def objects(self) -> list[int]:
        """What the turn is about: the shopper's objects, or else the assistant's."""
        annotations = (self.transcript_annotated, self.system_transcript_annotated)
        return annotations[0].act_attributes.objects or annotations[1].act_attributes.objects


class Dialogue(BaseModel):
    dialogue_idx: int
    scene_ids: dict[int, str]  # by the turn at which each comes into view
    dialogue: list[Turn]

    def scene_at(self, turn: Turn) -> str | None:
        begun = [start for start in self.scene_ids if start <= turn.turn_idx]
        return self.scene_ids[max(begun)] if begun else None


class SceneObject(BaseModel):
    index: int
    prefab_path: str
    bbox: tuple[float, float, float, float]  # x, y, height, width


class Scene(BaseModel):
    objects: list[SceneObject]
    relationships: dict[str, dict[int, list[int]]] = {}


class _Dialogues(BaseModel):
    dialogue_data: list[MayBeOdd[Dialogue]]


class _Scenes(BaseModel):
    scenes: tuple[Scene]


def read_dialogues(file: Path, odd: OddRows) -> list[Dialogue]:
    rows = parse_json(file, file.read_bytes(), _Dialogues).dialogue_data
    return odd.sift_list(file, "dialogue", rows)


def read_catalogue(files: Sequence[Path], odd: OddRows) -> dict[str, dict[str, Value]]:
    catalogue: dict[str, dict[str, Value]] = {}
    for file in files:
        rows = parse_json(file, file.read_bytes(), dict[str, MayBeOdd[dict[str, Value]]])
        catalogue |= odd.sift(file, "product", rows)
    return catalogue


def read_scenes(file: Path, wanted: set[str], odd: OddRows) -> dict[str, Scene]:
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
