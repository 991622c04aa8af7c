"""What every step writes for a tiny fixture, which steps.lock records. Run this to update it.

Text must match exactly. Numbers differ in their last digits between processors, so they are
compared through a few sums, with a tolerance.
"""

import hashlib
import json
import math
import re
import sys
import tempfile
import zlib
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from helpers.server import chat_response, fair_judge, graded, serving
from whentoask.core.layout import EXAMPLES, PROJECT
from whentoask.core.settings import read_yaml
from whentoask.models.architecture import Architecture
from whentoask.models.local.random_models import write_random_model
from whentoask.pipeline.cluster.needs import Estimates
from whentoask.pipeline.execute import execute
from whentoask.pipeline.plan import Plan
from whentoask.planning.rehearsal import Rehearsal
from whentoask.standalone.evaluation import Evaluation
from whentoask.standalone.named import Catalogue
from whentoask.training import grpo

LOCK = PROJECT / "steps.lock"
UPDATE = "PYTHONPATH=tests python -m helpers.lock"
TOLERANCE = 2e-3
UNSTABLE = re.compile("seconds|runtime|per_second|flos|image$")  # fields of times and paths
UNREAD = ("manifest.json", "adapter_config.json")
# These need real data or a person, or make no result.
UNLOCKED = {"prepare.colorgrid_subset", "prepare.person_replies", "prepare.longest"}
UNLOCKED |= {"predict.numerics"}
REPLIES = ["Clarify: Which year?", "Answer: {number}", "**Answer:** {number} [million]", "yes"]
REPLIES += ["Paris", "Rome, I think.", "That is unclear.", "first", "Is it the blue one?", "no"]
GOLD_FORM = r"-?\d+ \[(thousand|million)\]"
WRITTEN = {"question": "How much?", "clarifying_question": "When?", "reply": "Now", "answer": ["1"]}


def scripted(request):
    """A served model whose replies vary with the prompt, so that every scorer has work to do."""
    contents = [message["content"] for message in request.body["messages"]]
    prompt = " ".join(text if isinstance(text, str) else text[-1]["text"] for text in contents)
    if "one JSON object" in prompt:
        return chat_response(json.dumps(WRITTEN))
    if request.body["model"] == "grader" and re.fullmatch(GOLD_FORM, graded(request)[1]):
        return fair_judge(request)  # so that it passes its check
    if "yes or no" in prompt:
        return chat_response("yes" if len(prompt) % 3 else "no")
    draw, numbers = zlib.crc32(prompt.encode()), re.findall(r"\d+", prompt) or ["0"]
    number = numbers[draw // len(REPLIES) % len(numbers)]
    return chat_response(REPLIES[draw % len(REPLIES)].format(number=number))


def with_varied_rewards(trainer, trajectories, rewards=grpo.SharedGRPOTrainer._rewards):
    """A random model's rollouts all earn the same, which would leave GRPO nothing to change."""
    return [reward + place % 2 for place, reward in enumerate(rewards(trainer, trajectories))]


def run_fixture():
    """Yield each job of the fixture, in order, with the digest of what it wrote."""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        serving(scripted) as url,
        mock.patch.object(grpo.SharedGRPOTrainer, "_rewards", with_varied_rewards),
    ):
        fixture = Path(__file__).parents[1] / "fixtures" / "steps.yaml"
        Path("notices.csv").write_bytes((EXAMPLES / "notices.csv").read_bytes())
        Path("steps.yaml").write_text(fixture.read_text().replace("http://scripted", url))
        plan, other = Plan("demo", overrides=Path("steps.yaml")), with_other_roles()
        for download in plan.downloads.values():
            family = download.repo.partition("/")[2]
            sizes = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4}
            write_random_model(download.done.parent, Architecture(model_type=family, **sizes))
            download.done.touch()
        wanted = [*plan.jobs.values(), *(job for job in other.jobs.values() if is_other_role(job))]
        for job in wanted:
            # As in a rehearsal, APA goes by the gold labels: a random model gets nothing right.
            execute(job, Estimates(plan).of(job), Rehearsal.REAL)
            yield job, digest(job.folder)
        yield from of_one_model()


def of_one_model():
    """The same for the steps that only `eval` has."""
    catalogue = Catalogue("demo", [Path("steps.yaml")])
    named = [catalogue.named(name) for name in ("pacific", "contexts")]
    entry, folder = catalogue.config.models["scripted"], Path("alone")
    (evaluation := Evaluation(catalogue, named, "scripted", entry, folder, items=(0, 2))).run()
    for job in evaluation.jobs.values():
        if job.step.name in ("prepare.part", "prepare.no_gains", "score.alone"):
            yield job, digest(job.folder)


def with_other_roles():
    """Return a plan in which rules and a model swap the two roles that either can have."""
    config = read_yaml(Path("steps.yaml"))
    config["studies"]["pacific"]["sweeps"]["generator"] = None
    config["studies"]["colorgrid"]["speaker"] = "scripted"
    Path("other.yaml").write_text(json.dumps(config))
    return Plan("demo", overrides=Path("other.yaml"))


def is_other_role(job):
    return job.step.name in ("prepare.added_turns", "predict.replies")


def digest(folder):
    texts, sums = [], []
    for file in sorted(path for path in folder.rglob("*.*") if path.name not in UNREAD):
        numbers = []
        texts.append([file.name, _without_numbers(_content(file), numbers)])
        values = np.array(numbers, dtype=float)
        if len(values := values[np.isfinite(values)]):
            # Weighted by place as well, so that a change of order shows.
            weights = 1 + np.arange(len(values)) * 0.618 % 1
            sums += [np.abs(values).sum(), np.abs(values) @ weights]
    text = hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()[:12]
    return [text, *(float(f"{total:.6g}") for total in sums)]


def agree(ours, locked):
    pairs = zip(ours[1:], locked[1:], strict=False)
    close = all(math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=1e-4) for a, b in pairs)
    return ours[0] == locked[0] and len(ours) == len(locked) and close


def name_of(job):
    return f"{job.step} {job.study}/{job.name}"


def read_lock():
    lines = [line.split() for line in LOCK.read_text().splitlines() if not line.startswith("#")]
    return {f"{step} {job}": [text, *map(float, sums)] for step, job, text, *sums in lines}


def changed_in_silence(results, locked):
    """Return the steps whose output differs under an unchanged key, and whose inputs do not."""
    differing, steps = set(), set()
    for job, found in results:
        inherited = differing.intersection(job.needs)
        if inherited or not agree(found, locked.get(name_of(job), found)):
            differing.add(job.manifest)
            steps |= set() if inherited else {str(job.step)}
    return sorted(steps)


def complaint(steps):
    return (
        f"What these steps write has changed: {', '.join(steps)}. Stored runs would be taken for "
        "current. Raise the version of each, or that of the environment or player that changed."
    )


def _content(file):
    if file.suffix == ".jsonl":
        return [json.loads(line) for line in file.read_bytes().splitlines()]
    if file.suffix == ".json":
        return [json.loads(line) for line in _documents(file.read_text())]
    if file.suffix == ".parquet":
        return json.loads(pd.read_parquet(file).to_json(orient="records"))
    if file.suffix == ".safetensors":
        # A small update hardly changes the norm of a matrix, unless that starts from zero.
        norms = {name: float(np.linalg.norm(weights)) for name, weights in load_file(file).items()}
        return {name: norm for name, norm in norms.items() if "lora_A" not in name}
    return None  # an archive or an image, whose bytes depend on libraries. Its readers are locked.


def _documents(text):
    return text.splitlines() if re.search(r"\}\n\{", text) else [text]


def _without_numbers(value, numbers):
    if isinstance(value, dict):
        kept = sorted(key for key in value if not UNSTABLE.search(key))
        return {key: _without_numbers(value[key], numbers) for key in kept}
    if isinstance(value, list):
        return [_without_numbers(inner, numbers) for inner in value]
    if isinstance(value, float):
        numbers.append(value)
        return "a number"
    return value


def update():
    results, locked = list(run_fixture()), read_lock() if LOCK.exists() else {}
    if steps := changed_in_silence(results, locked):
        sys.exit(complaint(steps))
    lines = [
        " ".join([name_of(job), *map(str, locked.get(name_of(job), found))])
        for job, found in results
    ]
    head = f"# What each job of tests/fixtures/steps.yaml writes. To update it: {UPDATE}"
    LOCK.write_text("\n".join([head, *sorted(lines)]) + "\n")


if __name__ == "__main__":
    update()
