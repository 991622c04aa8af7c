"""Time each way in for a user's own method, beside stock Inspect, and write interface.csv.

Each command starts cold in an empty folder. The endpoint replies at once, so that only the harness
is timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import pandas as pd
from commands import invented_rows
from inspect_ai.log import read_eval_log

import whentoask

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import scripted

SIZES = (200, 5_000)
BIN = Path(sys.executable).parent
PLAY = """
game = whentoask.environment("../rows.csv", "test")
for item in game.ids:
    game.reset(options={"id": item})
    game.step("Answer: none")"""
STOCK_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import match

@task
def stock():
    return Task(dataset=json_dataset("samples.jsonl"), scorer=match("begin"))"""


def reply(chat):
    return "Clarify: Which one?" if len(chat[-1]["content"]) % 3 else "Answer: none"


def commands(url):
    def python(code):
        return [sys.executable, "-c", f"import whentoask\n{code}"]

    ours, file = BIN / "whentoask", "../rows.csv"
    inspect = [BIN / "inspect", "eval", "--model", "openai-api/m/m", "--display", "none"]
    inspect += ["--max-connections", "8"]
    evaluate = [ours, "eval", "--model", "m", "--url", url, "--benchmarks", file, "--to", "out"]
    return {
        "import": python(""),
        "items": python(f"whentoask.items({file!r})"),
        "dataset": python(f"whentoask.dataset({file!r})"),
        "environment": python(PLAY),
        "score": python(f"whentoask.score('../mine.csv', {file!r})"),
        "score_command": [ours, "score", "../mine.csv", "--benchmark", file, "--to", "out"],
        "eval": evaluate,
        "inspect_ours": [*inspect, "whentoask/own", f"-Tbenchmark={file}"],
        "inspect_stock": [*inspect, "../stock.py"],
    }


def write_inputs(size):
    """Write `size` items of one turn to test on, as many to train on, and what each side reads."""
    rows = invented_rows(2 * size).drop(columns=["reply", "answer"])
    rows.assign(split=["test"] * size + ["train"] * size).to_csv("rows.csv", index=False)
    items = whentoask.items("rows.csv")
    items.assign(output=items["messages"].map(reply))[["id", "output"]].to_csv(
        "mine.csv", index=False
    )
    targets = rows.set_index("id")["ambiguous"].map({"yes": "Clarify", "no": "Answer"})
    samples = ({"input": row.messages, "target": targets[row.id]} for row in items.itertuples())
    Path("samples.jsonl").write_text("\n".join(map(json.dumps, samples)))
    Path("stock.py").write_text(STOCK_TASK)


def check_agreement():
    def logged(folder, name):
        log = read_eval_log(next(Path(folder, "logs").glob("*.eval")), header_only=True)
        return log.results.scores[0].metrics[name].value

    metrics = whentoask.load("eval/out").metrics.set_index(["method", "slice", "metric"])["value"]
    ours = metrics["m", "all", "action_accuracy"]
    theirs = logged("inspect_stock", "accuracy"), logged("inspect_ours", "action_accuracy")
    if any(abs(ours - value) > 1e-5 for value in theirs):
        sys.exit(f"The accuracies differ: {ours} and {theirs}.")


def timed(size, url):
    write_inputs(size)
    variables = os.environ | {"M_BASE_URL": url, "M_API_KEY": "none"}
    variables["XDG_DATA_HOME"] = str(Path.cwd())  # where Inspect keeps its traces
    for name, command in commands(url).items():
        Path(name).mkdir()
        start = time.perf_counter()
        subprocess.run(command, cwd=name, env=variables, check=True, stdout=subprocess.DEVNULL)
        yield {"way": name, "items": size, "seconds": round(time.perf_counter() - start, 2)}
    check_agreement()


def main():
    rows, to = [], Path(__file__).resolve().with_suffix(".csv")
    with scripted.endpoint(policy=reply) as (url, _):
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                rows += timed(size, url)
    pd.DataFrame(rows).to_csv(to, index=False)
    print(pd.read_csv(to).to_string(index=False))


if __name__ == "__main__":
    main()
