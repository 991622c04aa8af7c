"""A figure of one round of the colour grids. It quotes the benchmark, so it needs a run's files."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from whentoask.core.files import read_records
from whentoask.environments.grids.language import ORDINALS
from whentoask.environments.grids.records import FollowUp, Transcript
from whentoask.environments.grids.render import render
from whentoask.environments.grids.votes import majority
from whentoask.report.style import COLUMN, Size, drawing

LONGEST_LINE = 200  # characters


@drawing
def example(size: Size, transcripts: Path, item: str, follow_ups: Path | None = None) -> Figure:
    """A round's image over its dialogue, which goes on to the reply if `follow_ups` is given."""
    transcript = next(
        heard for heard in read_records(transcripts, Transcript) if heard.round.id == item
    )
    lines = [
        f"Speaker, meaning the {ORDINALS[transcript.round.target]}: {transcript.round.description}"
    ]
    lines.append(f"Listener: {transcript.free}")
    for later in read_records(follow_ups, FollowUp) if follow_ups else ():
        if later.round == item:
            choice, _ = majority(later.samples)
            lines.append(f"Speaker (a {later.reply.by}): {later.reply.text}")
            lines.append(f"Listener: {'no choice' if choice is None else ORDINALS[choice]}")

    stacked = size == COLUMN
    figure = Figure((size.width, size.height or 1.4 * (1 + stacked)), layout="constrained")
    picture, words = figure.subplots(1 + stacked, 2 - stacked)
    picture.imshow(render(transcript.round))
    # The one font has no glyph for much that a model may write.
    plain = (line.encode("ascii", "replace").decode() for line in lines)
    wrapped = (textwrap.fill(textwrap.shorten(line, LONGEST_LINE), 56) for line in plain)
    words.text(0, 0.5, "\n".join(wrapped), va="center", size=7, in_layout=False)
    for panel in (picture, words):
        panel.set_axis_off()
    return figure
