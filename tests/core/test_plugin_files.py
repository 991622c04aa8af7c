"""The user's own modules that a plug-in or a model in Python imports are part of its key."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.whole import run_study

from whentoask.core.outcomes import read_outcomes
from whentoask.core.plugin_files import resolve
from whentoask.pipeline.plan import Plan
from whentoask.planning.arguments import function_argument

VALUE = "VALUE = 1\n"
BESIDE = "import sys, pathlib\nsys.path.insert(0, str(pathlib.Path(__file__).parent / '{}'))\n"
REPLY = "def reply(chat):\n    return VALUE\n"
LAZY = "def reply(chat):\n    {}\n    return VALUE\n"
# In each of these, the last file has the value.
LAYOUTS = {
    "at the top": {"policy.py": f"from knobs import VALUE\n{REPLY}", "knobs.py": VALUE},
    "in a function": {"policy.py": LAZY.format("from knobs import VALUE"), "knobs.py": VALUE},
    "at a remove, in a circle": {
        "policy.py": f"from relay import VALUE\n{REPLY}",
        "relay.py": "from knobs import VALUE",
        "knobs.py": f"import relay\n{VALUE}",
    },
    "from a package": {
        "policy.py": LAZY.format("from kit import VALUE"),
        "kit/__init__.py": "from .inner.relay import VALUE",
        "kit/inner/relay.py": "from .. import knobs\nVALUE = knobs.VALUE",
        "kit/knobs.py": VALUE,
    },
    "by a star": {
        "policy.py": f"from kit import *\nVALUE = knobs.VALUE\n{REPLY}",
        "kit/__init__.py": "__all__ = ['knobs']",
        "kit/knobs.py": VALUE,
    },
    "from a folder that it puts on the path": {
        "policy.py": BESIDE.format("lib") + LAZY.format("from knobs import VALUE"),
        "lib/knobs.py": VALUE,
    },
    "by a name in quotes": {
        "policy.py": LAZY.format("VALUE = __import__('knobs').VALUE"),
        "knobs.py": VALUE,
    },
    "by a name that it works out": {
        "policy.py": "import importlib\n"
        + LAZY.format("VALUE = importlib.import_module('kit.' + 'knobs').VALUE"),
        "kit/knobs.py": VALUE,
    },
}


@pytest.fixture(autouse=True)
def own_path(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return f"{folder / 'policy.py'}:reply"


def key(reference):
    return function_argument(reference).identity


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_changes_the_key_and_the_code_that_runs(layout, tmp_path):
    reference = written(tmp_path / "mine", files := LAYOUTS[layout])
    before = key(reference)
    assert (resolve(reference)([]), key(reference)) == (1, before)
    edited = tmp_path / "mine" / list(files)[-1]
    stat = edited.stat()
    edited.write_text(edited.read_text().replace("= 1", "= 2"))
    os.utime(edited, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # as Python's own cache would miss
    assert key(reference) != before
    assert resolve(reference)([]) == 2


def test_a_key_depends_on_neither_the_folder_nor_the_process_nor_files_that_are_not_imported(
    tmp_path,
):
    here = written(tmp_path / "here", LAYOUTS["from a package"])
    resolve(here)([])
    shutil.copytree(tmp_path / "here", tmp_path / "far" / "away")
    there = written(tmp_path / "far" / "away", {"notes.py": "", "kit/unused.py": ""})
    program = f"from {function_argument.__module__} import *\n"
    program += f"print(function_argument({there!r}).identity)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == key(here)


def test_a_file_that_imports_only_libraries_is_known_by_its_own_content(tmp_path):
    text = "import json, os.path, numpy.linalg\nfrom whentoask import plugins\n"
    text += LAZY.format("import torch, nothing_at_all")
    reference = written(tmp_path, {"policy.py": text, "other.py": "", "numpy/data.txt": ""})
    assert key(reference) == f"reply+{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def test_a_module_that_is_named_without_a_file_has_its_imports_in_the_key(tmp_path, monkeypatch):
    files = {"lab/__init__.py": "", "lab/policy.py": f"from .knobs import VALUE\n{REPLY}"}
    written(tmp_path / "site-packages", files | {"lab/knobs.py": VALUE})
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    before = key("lab.policy:reply")
    Path("site-packages/lab/knobs.py").write_text("VALUE = 22")
    assert key("lab.policy:reply") != before


def test_a_step_or_a_player_in_an_imported_module_is_known_by_that_module(tmp_path):
    player = (
        "from whentoask.core.step import Component\nclass Mine(Component):\n    name = 'mine'\n"
    )
    reference = written(
        tmp_path, {"policy.py": "from parts import Mine as reply", "parts.py": player}
    )
    before = resolve(reference)().identity
    Path("parts.py").write_text(f"{player}    # edited\n")
    assert resolve(reference)().identity != before


def test_after_an_edit_the_run_shows_the_new_number(tmp_path):
    policy = BESIDE.format("") + LAZY.format("from answers import VALUE")
    written(tmp_path, {"policy.py": policy, "answers.py": "VALUE = 'Answer: 1'"})
    rows = [{"question": f"Q{at}?", "ambiguous": False, "answer": 1 + at // 2} for at in range(3)]
    Path("rows.jsonl").write_text("\n".join(json.dumps(row | {"split": "test"}) for row in rows))
    own = {"models": ["mine"], "methods": ["direct"], "datasets": {"rows": {"path": "rows.jsonl"}}}

    def accuracy():
        models = {"mine": {"python": "policy.py:reply"}}
        results = run_study(tmp_path, "own", own, report=False, scale="demo", models=models)
        outcomes = read_outcomes(results / "outcomes/own/outcomes.parquet")
        return outcomes.query("method == 'direct'")["correct"].mean()

    assert accuracy() == pytest.approx(2 / 3)
    Path("answers.py").write_text("VALUE = 'Answer: 2'")
    pending, _ = Plan("demo", ["own"], Path("mine.yaml")).pending()
    assert [job.stage for job in pending] == ["predict", "score"]
    assert accuracy() == pytest.approx(1 / 3)
