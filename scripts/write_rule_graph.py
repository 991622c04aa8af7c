"""Write Snakemake's graph of the rules into README.md, as a Mermaid chart."""

import re
import subprocess
import sys
import tempfile

from whentoask.core.layout import PROJECT, SNAKEFILE


def rule_graph():
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-m", "snakemake", f"--snakefile={SNAKEFILE}", "--rulegraph"]
        dot = subprocess.run(command, cwd=empty, check=True, capture_output=True, text=True).stdout
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', dot))
    edges = {(names[start], names[end]) for start, end in re.findall(r"(\d+) -> (\d+)", dot)}
    # Every job reports to `collect` and `all`, and to draw that would hide the rest.
    shown = [(start, end) for start, end in edges if end not in ("all", "collect", start)]
    lines = [f"  {start} --> {end}\n" for start, end in sorted([*shown, ("score", "collect")])]
    return "".join(["```mermaid\nflowchart LR\n", *lines, "```\n"])


if __name__ == "__main__":
    readme = PROJECT / "README.md"
    readme.write_text(re.sub(r"(?s)```mermaid\n.*?```\n", rule_graph(), readme.read_text()))
