"""A copy of the project with one small study, in which commands run as a user types them."""

import json
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pandas as pd
import project_hooks
import warm_start

from whentoask.core.layout import PACKAGE, PROJECT

FOLDERS = ["config", "workflow", "notebooks", "paper", "scripts", "envs", "examples", ".dvc"]
FILES = ["dvc.yaml", "params.yaml", ".dvcignore", ".gitignore", "Snakefile", "profiles"]
ODD_NAME = 'José 研究 a {b} "c"'  # of a folder


def python_path(*folders):
    """These folders, and then the one with the hooks and the warm start."""
    return os.pathsep.join(map(str, [*folders, Path(__file__).with_name("startup")]))


def hooked(*names):
    """A context in which every new Python has these hooks of startup/project_hooks.py."""
    hooks = {name: {} for name in names}
    return mock.patch.dict(os.environ, {project_hooks.VARIABLE: json.dumps(hooks)})


def cold(pattern="."):
    """A context in which the commands that match have an interpreter of their own."""
    return mock.patch.dict(os.environ, {warm_start.COLD: pattern})


def copy_folders(names, root):
    for name in names:
        shutil.copytree(PROJECT / name, root / name, ignore=shutil.ignore_patterns("cache", "tmp"))


class Project:
    """A project's folder. Its commands use this checkout's package, unless it has a `src`."""

    def __init__(self, root, model=None):
        """Without a model, the files are already there."""
        self.root, self.results = root, root / "results" / "demo"
        self.within = ()  # what every command starts with
        self.environment, self.hooks = {}, {}
        if model:
            self._fill(model)

    def _fill(self, model):
        copy_folders(FOLDERS, self.root)
        for name in FILES:
            shutil.copy(PROJECT / name, self.root, follow_symlinks=False)
        (self.root / "config/models.yaml").write_text(json.dumps({"tiny": {"path": str(model)}}))
        demo = self.root / "config/demo.yaml"  # one study is enough to try the workflow
        demo.write_text(demo.read_text().partition("\n  bace:")[0])
        self.edit("config/demo.yaml", "SmolLM2-135M-Instruct", "tiny")
        self.edit("workflow/profiles/default/config.yaml", "cores: all", "cores: 1")
        self.edit("config/demo.yaml", "[base, sft, dpo, grpo]", "[sft, dpo]")

    def copy_to(self, root, without=()):
        """Return a copy with the same hooks, and without the entries that have these names."""
        shutil.copytree(self.root, root, symlinks=True, ignore=shutil.ignore_patterns(*without))
        copy = Project(root)
        copy.hooks = dict(self.hooks)
        return copy

    def add_source(self):
        """Give it a package of its own, for a test of where that is or what is added to it."""
        copy_folders(["src"], self.root)

    def hook(self, hook_name, **arguments):
        """Apply this function of startup/project_hooks.py in every later command."""
        assert find_spec(project_hooks.HOOKS[hook_name].module)
        self.hooks[hook_name] = arguments

    def start_cold(self, pattern="."):
        """Give the commands that match an interpreter of their own: see startup/warm_start.py."""
        self.environment[warm_start.COLD] = pattern

    def start_warm(self):
        del self.environment[warm_start.COLD]

    def start(self, *command, **options):
        source, hooks = self.root / "src", self.hooks
        if not source.is_dir():
            source, hooks = PACKAGE.parent, hooks | {"use_project": {"root": str(self.root)}}
        environment = os.environ | self.environment
        environment |= {
            "PYTHONPATH": python_path(source),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DVC_SITE_CACHE_DIR": str(self.root / ".dvc/tmp/site"),
            project_hooks.VARIABLE: json.dumps(hooks),
        }
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            [*self.within, *command], cwd=self.root, env=environment, **merged | options
        )

    def call(self, *command, succeeds=True):
        with self.start(*command) as process:
            output = process.stdout.read()
        assert (process.returncode == 0) == succeeds, output
        return output

    def outcomes(self, study="pacific"):
        return pd.read_parquet(self.results / "outcomes" / study / "outcomes.parquet")

    def remember_trials_of(self, model):
        """A run tries each model once, which takes seconds. Projects may share what has passed."""
        passed = model.with_name(f"{model.name}-tried")
        passed.mkdir(exist_ok=True)
        (self.results / "logs").mkdir(parents=True, exist_ok=True)
        (self.results / "logs/tried").symlink_to(passed)

    def jobs_run_by(self, *command):
        """Every job writes a log, so these are the logs that the command touched."""

        def logs():
            return {path: path.stat().st_mtime_ns for path in self.results.glob("logs/**/*.log")}

        before = logs()
        self.call(*command)
        touched = [path for path, time in logs().items() if before.get(path) != time]
        names = [path.relative_to(self.results / "logs").with_suffix("").parts for path in touched]
        return {
            f"{name[0]} {name[-1].partition('-')[0]}" if "-" in name[-1] else name[0]
            for name in names
        }

    def edit(self, file, old, new):
        """Change a file that a user would. A change to the package is a hook."""
        assert not file.startswith("src")
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))


def wait_for(condition, process=None):
    """What `condition` returns, once that is anything. Its limit keeps a fault from hanging."""
    for _ in range(12_000):
        if result := condition():
            return result
        assert not process or process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    raise TimeoutError
