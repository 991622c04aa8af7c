"""Time `report`, `score` and `validate` beside those of another commit, on the same inputs.

Each side is a cold command in an empty folder, and the two must give the same results.
"""

import argparse
import compileall
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

PROJECT = Path(__file__).resolve().parents[1]
RELEASE = "524eb2e"
ROWS, SMALL, LARGE = 200_000, 360, 20_000  # of `validate`, and the test items of each `score`
WORDS = [f"word{number}" for number in range(5_000)]
MEASURE = ["study", "dataset", "model", "method", "variant", "slice", "metric"]
ESTIMATE = ["value", "low", "high", "n", "n_groups"]
# Both sides must have these. Other metrics have been added, or defined anew, since the release.
COMPARED = {"action_accuracy", "macro_f1", "weighted_f1", "ask_rate", "ask_auroc", "final_accuracy"}


class Run(NamedTuple):
    seconds: float
    peak_mb: int  # of its largest process
    printed: str
    folder: Path


def tree_of(commit: str, folder: Path) -> Path:
    """Write a commit's files into a new folder, for `compare`."""
    archive = subprocess.run(["git", "archive", commit], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        sys.exit(f"git has no archive of {commit}: {archive.stderr.decode().strip()}")
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def compare(earlier: Path, data: Path | None = None) -> Iterator[dict]:
    """Yield a row for each task. With `data`, the small `score` is on PACIFIC from that folder."""
    trees = earlier.resolve(), PROJECT
    for tree in trees:
        if not (tree / "src/whentoask").is_dir():  # or the installed package would run in its place
            sys.exit(f"{tree} has no src/whentoask.")
        compileall.compile_dir(tree / "src", quiet=1)
    tasks = {
        "validate": _validate,
        "score": lambda *sides: _score_pacific(*sides, data) if data else _score(*sides, SMALL),
        "score_large": lambda *sides: _score(*sides, LARGE),
        "report": _report,
    }
    for task, run in tasks.items():
        with tempfile.TemporaryDirectory() as temporary:
            (theirs, ours), agreement, on = run(trees, Path(temporary))
        yield {
            "task": task,
            "peer_seconds": theirs.seconds,
            "our_seconds": ours.seconds,
            "peer_peak_mb": theirs.peak_mb,
            "our_peak_mb": ours.peak_mb,
            "agreement": agreement,
            "data": on,
        }


def timed(tree: Path, folder: Path, *arguments: object) -> Run:
    """Run a tree's `whentoask` in a folder."""
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "whentoask", *map(str, arguments)]
    variables = os.environ | {"PYTHONPATH": str(tree / "src")}
    with tempfile.TemporaryFile("w+") as printed:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=printed)
        while process.poll() is None:
            peak = max(peak, _peak_mb(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        seconds = round(time.perf_counter() - start, 2)
        if process.returncode:
            sys.exit(f"`whentoask {arguments[0]}` of {tree} failed.")
        printed.seek(0)
        return Run(seconds, peak, printed.read(), folder)


def invented_rows(count: int = ROWS) -> pd.DataFrame:
    draw = random.Random(0)

    def text(words: int) -> str:
        return " ".join(draw.choices(WORDS, k=words))

    return pd.DataFrame(
        {
            "id": f"item-{number}",
            "context": text(30),
            "question": text(10) + "?",
            "ambiguous": "yes" if number % 5 == 0 else "no",
            "clarifying_question": text(6) + "?" if number % 5 == 0 else "",
            "reply": text(3) if number % 5 == 0 else "",
            "answer": text(2),
        }
        for number in range(count)
    )


def check_counts(run: Run) -> None:
    if not run.printed.startswith(f"{ROWS} items, {ROWS // 5} ambiguous"):
        sys.exit(f"The file was misread: {run.printed}")


def _both(trees, scratch, *arguments):
    return [timed(tree, scratch / str(side), *arguments) for side, tree in enumerate(trees)]


def _validate(trees, scratch):
    invented_rows().to_csv(scratch / "rows.csv", index=False)
    runs = _both(trees, scratch, "validate", "../rows.csv")
    for run in runs:
        check_counts(run)
    theirs, ours = (run.printed.splitlines()[1] for run in runs)
    if theirs != ours:
        sys.exit(f"The splits differ:\n{theirs}\n{ours}")
    return runs, "the same items, labels and splits", f"{ROWS:,} invented rows"


def _score(trees, scratch, size):
    rows = invented_rows(2 * size).drop(columns=["reply", "answer"])
    rows.assign(split=["test"] * size + ["train"] * size).to_csv(scratch / "rows.csv", index=False)
    draw = random.Random(1)
    scores = rows["ambiguous"][:size].map(lambda label: draw.random() + 0.3 * (label == "yes"))
    mine = rows[["id"]][:size].assign(asked=scores > 0.8, ask_score=scores)
    mine.to_csv(scratch / "mine.csv", index=False)
    runs = _both(
        trees, scratch, "score", "../mine.csv", "--benchmark", "../rows.csv", "--to", "out"
    )
    return runs, _same_metrics(runs), f"{size:,} invented items"


def _score_pacific(trees, scratch, data):
    """The example of docs/your-method.md, which asks whenever a request names no year."""
    options = "pacific", "--data", data.resolve(), "--to"
    _, ours = _both(trees, scratch, "items", *options, "items.jsonl")
    items = pd.read_json(ours.folder / "items.jsonl", lines=True, dtype=False)
    asked = [not re.search(r"\b20\d\d\b", chat[-1]["content"]) for chat in items["messages"]]
    items[["id"]].assign(asked=asked).to_csv(scratch / "no_year.csv", index=False)
    runs = _both(trees, scratch, "score", "../no_year.csv", "--benchmark", *options, "out")
    return runs, _same_metrics(runs), "PACIFIC"


def _report(trees, scratch):
    """Both read the earlier tree's outcomes, and we must draw at least as many figures."""
    runs = _both(trees, scratch, "report", "--from", trees[0] / "results/reference", "--to", "out")
    theirs, ours = (len(list(run.folder.glob("out/figures/*/*.svg"))) for run in runs)
    if not 0 < theirs <= ours:
        sys.exit(f"We drew {ours} figures, and the earlier commit {theirs}.")
    return runs, f"{_same_metrics(runs)}; {ours} figures to its {theirs}", "the reference outcomes"


def _same_metrics(runs):
    theirs, ours = (
        pd.read_csv(run.folder / "out/metrics.csv", dtype=str, keep_default_na=False)
        for run in runs
    )
    theirs = theirs[theirs["metric"].isin(COMPARED)]
    both = theirs[MEASURE + ESTIMATE].merge(ours, "left", indicator=True)
    if both.empty:
        sys.exit("The earlier commit gave none of the metrics to compare.")
    if len(others := both[both["_merge"] != "both"]):
        sys.exit(f"We lack these estimates, or give others:\n{others[MEASURE + ESTIMATE]}")
    return f"the same {len(both):,} estimates and intervals"


def _peak_mb(pid):
    """Read from /proc, since `wait4` misses forked kernels and counts this process's memory."""
    peak = 0
    with suppress(psutil.Error):
        for one in [process := psutil.Process(pid), *process.children(recursive=True)]:
            with suppress(OSError):
                found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{one.pid}/status").read_text())
                peak = max(peak, int(found[1]) >> 10 if found else 0)
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default=RELEASE)
    parser.add_argument("--data", type=Path, help="A folder with PACIFIC, for the small `score`.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        rows = list(compare(tree_of(options.commit, Path(temporary, "earlier")), options.data))
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
