"""Time `whentoask validate` on 200,000 invented rows, in each format, and write large_file.csv."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

ROWS, MOST_SECONDS, MOST_MB = 200_000, 30, 2_048
WORDS = [f"word{number}" for number in range(5_000)]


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


def validated(file: Path) -> dict[str, object]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "whentoask", "validate", str(file)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status or not printed.startswith(f"{ROWS} items, {ROWS // 5} ambiguous"):
        sys.exit(f"{file.name} was misread: {printed}")
    seconds, size = round(time.perf_counter() - start, 1), file.stat().st_size >> 20
    return {
        "file": file.name,
        "file_mb": size,
        "seconds": seconds,
        "peak_mb": usage.ru_maxrss >> 10,
    }


def main() -> None:
    rows = invented_rows()
    with tempfile.TemporaryDirectory() as temporary:
        files = [
            Path(temporary, f"rows.{ending}") for ending in ("csv", "jsonl", "jsonl.gz", "parquet")
        ]
        rows.to_csv(files[0], index=False)
        for file in files[1:3]:
            rows.to_json(file, orient="records", lines=True)
        rows.to_parquet(files[3])
        del rows
        table = pd.DataFrame(map(validated, files))
    table.to_csv(Path(__file__).with_suffix(".csv"), index=False)
    print(table.to_string(index=False))
    if table["seconds"].max() > MOST_SECONDS or table["peak_mb"].max() > MOST_MB:
        sys.exit(f"The bounds are {MOST_SECONDS} seconds and {MOST_MB} MB.")


if __name__ == "__main__":
    main()
