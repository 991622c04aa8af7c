"""Changes that a test makes to the commands that it starts, without touching their source.

A hook is a function that gets a module as soon as that has been imported. An environment variable
names the hooks and their arguments, so they reach every process of a run, Slurm's jobs included.
"""

import json
import os
import sys
import time
from functools import wraps
from importlib.machinery import PathFinder
from pathlib import Path

VARIABLE = "TEST_HOOKS"  # JSON, from the name of each hook to its keyword arguments
HOOKS = {}


def hook(module):
    def register(function):
        function.module = module
        HOOKS[function.__name__] = function
        return function

    return register


def replace(owner, name, value):
    assert hasattr(owner, name), f"A hook looks for {name} in {owner}."
    setattr(owner, name, value)


@hook("whentoask.core.layout")
def use_project(layout, root):
    """Take the config, workflow and notebooks from `root`, and not from beside the package."""
    moved = {
        name: (path, Path(root, path.relative_to(layout.PROJECT)))
        for name, path in vars(layout).items()
        if isinstance(path, Path) and path.is_relative_to(layout.PROJECT) and name != "PACKAGE"
    }
    # After a warm start, other modules have imported these names already.
    for module in [module for name, module in sys.modules.items() if name.startswith("whentoask.")]:
        for name, (old, new) in moved.items():
            if vars(module).get(name) is old:
                replace(module, name, new)


@hook("whentoask.core.step")
def change_step(module, name, **changes):
    """Declare the step of this name with another `version` or `function`.

    After a warm start it is too late, unless the project has a package of its own.
    """
    declare = module.Step.__init__

    def declare_changed(step, *arguments, **options):
        declare(step, *arguments, **options)
        if step.name == name:
            declare(step, **vars(step) | changes)

    replace(module.Step, "__init__", declare_changed)


@hook("whentoask.training.checkpoints")
def keep_every_step(module, seconds=0):
    """A tiny model has finished long before its first checkpoint is due."""
    is_due = module.Checkpoints.is_due

    def is_always_due(checkpoints):
        time.sleep(seconds)
        is_due(checkpoints)
        return True

    replace(module.Checkpoints, "is_due", is_always_due)


@hook("whentoask.core.batches")
def pause_after_each_batch(batches, seconds):
    keep = batches.keep

    def keep_and_pause(*arguments):
        lines = keep(*arguments)
        time.sleep(seconds)
        return lines

    replace(batches, "keep", keep_and_pause)


@hook("whentoask.training.sft")
def hold_sft(sft):
    """Wait, and say so, while there is a file `hold`."""
    train = sft.train

    @wraps(train)
    def wait_and_train(*arguments, **options):
        while Path("hold").exists():
            Path("holding").touch()
            time.sleep(0.1)
        return train(*arguments, **options)

    replace(sft, "train", wait_and_train)


@hook("whentoask.training.dpo")
def divide_by_zero_in_dpo(dpo):
    replace(dpo, "train", wraps(dpo.train)(lambda *_, **__: 1 / 0))


@hook("whentoask.pipeline.cluster.slurm")
def spare_no_retry(slurm):
    replace(slurm, "SPARE_RETRIES", 0)


@hook("psutil")
def kill_after_a_second(psutil):
    """A guard gives its processes ten. It runs as a script, so it has no module to hook."""
    wait = psutil.wait_procs
    replace(psutil, "wait_procs", lambda processes, seconds: wait(processes, min(seconds, 1)))


@hook("whentoask")
def uninstall(_, package):
    sys.modules[package] = None


@hook("whentoask.report.figures.style")
def draw_one_size(style):
    """Leave out the figures for columns and slides."""
    replace(style, "SIZES", (style.PAGE,))


@hook("arithmetic")
def multiply_small_matrices(arithmetic):
    """When benchmarks/run.py measures the processor's peak."""
    arithmetic.SIZE["cpu"] = 128


@hook("workload")
def shrink_the_vocabulary(workload):
    """To about the size of the tokenizer that benchmarks/run.py learns from invented data."""
    replace(workload.SHAPES["tiny"], "vocab_size", 1024)


class Finder:
    """Finds a module as usual, and has its loader call the hooks."""

    def __init__(self, chosen):
        self.chosen = chosen

    def call(self, name, module):
        for function, arguments in self.chosen:
            if function.module == name:
                function(module, **arguments)

    def find_spec(self, name, *more):
        if all(function.module != name for function, _ in self.chosen):
            return None
        spec = PathFinder.find_spec(name, *more)
        execute = spec.loader.exec_module

        def execute_with_hooks(module):
            execute(module)
            self.call(name, module)

        spec.loader.exec_module = execute_with_hooks
        return spec


def install():
    chosen = json.loads(os.environ.get(VARIABLE, "{}"))
    finder = Finder([(HOOKS[name], arguments) for name, arguments in chosen.items()])
    for name in sys.modules.keys() & {function.module for function, _ in finder.chosen}:
        finder.call(name, sys.modules[name])  # which a warm start has imported
    sys.meta_path.insert(0, finder)
