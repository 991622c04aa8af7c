"""Try a command that has `--to` on a folder of a user's files."""

from pathlib import Path

import pytest

from helpers.whole import whentoask
from whentoask.core.errors import UserError

OTHERS = ["notes.txt", ".git/HEAD", "figures/own/drawing.svg", "figures/pacific/mine.svg"]


def contents(folder):
    """Every file's bytes, and every folder, so that even a new empty one shows."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"The user's own {name}")
    return contents(folder)


def refused(folder, *command, match="--force"):
    before = contents(folder)
    with pytest.raises(UserError, match=match):
        whentoask(*command)
    assert contents(folder) == before


def names_in(folder):
    found = contents(folder).items()
    return [name for name, content in found if content and not name.startswith(".whentoask/")]


def keeps_to_the_rule(root, command, file=""):
    """`file` is the name to write, for a command that writes only one."""
    ours, theirs = Path(root, "ours"), Path(root, "theirs")
    others = fill(ours, OTHERS)
    whentoask(*command, "--to", ours / file)
    names = sorted(set(names_in(ours)) - set(OTHERS))
    assert names

    fill(theirs, [*names, *OTHERS])
    refused(theirs, *command, "--to", theirs / file)

    whentoask(*command, "--to", ours / file)
    (ours / names[-1]).write_text("Edited by hand")
    refused(ours, *command, "--to", ours / file, match="has been changed")
    whentoask(*command, "--to", ours / file, "--force")
    assert (ours / names[-1]).read_bytes() != b"Edited by hand"
    assert others.items() <= contents(ours).items()
