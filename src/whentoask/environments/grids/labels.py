"""What an audit predicts of a round: whether its description misled the human listener."""

from collections.abc import Iterator
from pathlib import Path

from whentoask.core.files import read_records
from whentoask.environments.grids.records import Round
from whentoask.planning.audit import Auditable, Labelled


class Misleading(Auditable):
    name = "misleading_descriptions"

    def labelled(self, file: Path) -> Iterator[Labelled]:
        for one in read_records(file, Round):
            yield Labelled(one.id, one.game, one.description, one.human_choice != one.target)
