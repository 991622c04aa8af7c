"""Example rounds. They quote the benchmark, so they need a run's own files."""

import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from whentoask.files import read_records
from whentoask.report.plots import WIDTH
from whentoask.studies.colorgrid.language import ORDINALS
from whentoask.studies.colorgrid.records import FollowUp, Transcript
from whentoask.studies.colorgrid.render import render
from whentoask.studies.colorgrid.sampling import majority

LONGEST_LINE = 200  # characters


def example(transcripts: Path, item: str, follow_ups: Path | None = None) -> Figure:
    """A round's image over its dialogue, which goes on to the reply if `follow_ups` is given."""
    one = next(one for one in read_records(transcripts, Transcript) if one.round.id == item)
    lines = [f"Speaker, meaning the {ORDINALS[one.round.target]}: {one.round.description}"]
    lines.append(f"Listener: {one.free}")
    for later in read_records(follow_ups, FollowUp) if follow_ups else ():
        if later.round == item:
            choice, _ = majority(later.samples)
            lines.append(f"Speaker (a {later.reply.by}): {later.reply.text}")
            lines.append(f"Listener: {'no choice' if choice is None else ORDINALS[choice]}")

    figure, (picture, words) = plt.subplots(1, 2, figsize=(WIDTH, 1.3), layout="constrained")
    picture.imshow(render(one.round))
    # The one font has no glyph for much that a model may write.
    plain = (line.encode("ascii", "replace").decode() for line in lines)
    wrapped = (textwrap.fill(textwrap.shorten(line, LONGEST_LINE), 60) for line in plain)
    words.text(0, 0.5, "\n".join(wrapped), va="center", size=7, in_layout=False)
    for panel in (picture, words):
        panel.set_axis_off()
    return figure
