"""Time `whentoask validate` on 200,000 invented rows, in each format, and write large_file.csv."""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from commands import PROJECT, check_counts, invented_rows, timed

MOST_SECONDS, MOST_MB = 30, 2_048


def validated(file: Path) -> dict[str, object]:
    check_counts(run := timed(PROJECT, file.parent, "validate", file))
    return {
        "file": file.name,
        "file_mb": file.stat().st_size >> 20,
        "seconds": round(run.seconds, 1),
        "peak_mb": run.peak_mb,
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
