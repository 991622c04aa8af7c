"""A copy of the project with one small study, in which commands run as a user types them."""

import json
import os
import py_compile
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from whentoask.core.layout import PROJECT

COPIED = ["src", "config", "workflow", "notebooks", "paper", "scripts", "envs", "examples", ".dvc"]
ODD_NAME = 'José 研究 a {b} "c"'  # of a folder


def python_path(*folders):
    """These folders, and then the one that makes Python start sooner."""
    return os.pathsep.join(map(str, [*folders, Path(__file__).with_name("startup")]))


class Project:
    within = ()  # what every command starts with

    def __init__(self, root, model=None):
        """Without a model, the copy is already there."""
        self.root, self.results = root, root / "results" / "demo"
        if model:
            self._copy(root, model)

    def _copy(self, root, model):
        for name in COPIED:
            shutil.copytree(
                PROJECT / name, root / name, ignore=shutil.ignore_patterns("cache", "tmp")
            )
        for name in (
            "dvc.yaml",
            "params.yaml",
            ".dvcignore",
            ".gitignore",
            "Snakefile",
            "profiles",
        ):
            shutil.copy(PROJECT / name, root, follow_symlinks=False)
        (root / "config/models.yaml").write_text(json.dumps({"tiny": {"path": str(model)}}))
        demo = root / "config/demo.yaml"  # one study is enough to try the workflow
        demo.write_text(demo.read_text().partition("\n  bace:")[0])
        self.edit("config/demo.yaml", "SmolLM2-135M-Instruct", "tiny")
        self.edit("workflow/profiles/default/config.yaml", "cores: all", "cores: 1")
        self.edit("config/demo.yaml", "[base, sft, dpo, grpo]", "[sft, dpo]")

    def start(self, *command, **options):
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PYTHONPATH": python_path(self.root / "src"), "PATH": tools}
        environment["DVC_SITE_CACHE_DIR"] = str(self.root / ".dvc/tmp/site")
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

    def keep_every_step(self):
        """A tiny model has finished long before its first checkpoint is due."""
        module = "src/whentoask/training/checkpoints.py"
        self.edit(module, "return self.asked_at >= self.next_at", "return True")

    def remember_trials_of(self, model):
        """A run tries each model once, which takes seconds. Projects may share what has passed."""
        passed = model.with_name(f"{model.name}-tried")
        passed.mkdir(exist_ok=True)
        (self.results / "logs").mkdir(parents=True, exist_ok=True)
        (self.results / "logs/tried").symlink_to(passed)

    def draw_one_size(self):
        """Leave out the figures for columns and slides, and leave the report up to date."""
        style = self.root / "src/whentoask/report/figures/style.py"
        before = style.stat()
        self.edit(style, "SIZES = (PAGE, COLUMN, SLIDE)", "SIZES = (PAGE,)")
        os.utime(style, ns=(before.st_atime_ns, before.st_mtime_ns))
        py_compile.compile(style)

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
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))


def wait_for(found, process=None):
    """What `found` returns, once that is anything. The limit only keeps a fault from hanging."""
    for _ in range(12_000):
        if result := found():
            return result
        assert not process or process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    raise TimeoutError
