"""Example rounds. They quote the benchmark, so they need a run's own files."""

import textwrap
from pathlib import Path

from matplotlib.figure import Figure

from whentoask.core.files import read_records
from whentoask.environments.grids.language import ORDINALS
from whentoask.environments.grids.records import FollowUp, Transcript
from whentoask.environments.grids.render import render
from whentoask.environments.grids.votes import majority
from whentoask.models.interface import Chat, say
from whentoask.planning.stored_run import Found
from whentoask.report.style import COLUMN, Size, drawing

LONGEST_LINE = 200  # characters


def chats(found: Found) -> dict[str, Chat]:
    heard = found.inputs.get("transcripts")  # by a follow-up
    if (found.arm.method == "follow_up") != bool(heard) or not found.folder.exists():
        return {}
    later = {one.round: one for one in found.read("follow_ups.jsonl", FollowUp)}
    rounds = read_records(heard or found.folder / "transcripts.jsonl", Transcript)
    return {
        one.round.id: [
            *_turns(one, found.arm.method, later.get(one.round.id)),
            say("reference", ORDINALS[one.round.target]),
        ]
        for one in rounds
        if one.round.id in found.asked
    }


def _turns(one: Transcript, method: str, later: FollowUp | None) -> Chat:
    choosing, may_ask = (say("user", text) for text in one.prompts)
    freely = [may_ask, say("assistant", one.free)]
    if later:
        return [*freely, say("user", later.reply.text), say("samples", " | ".join(later.samples))]
    if method == "msp":
        return [choosing, say("chances", " | ".join(f"{p:.3f}" for p in one.probabilities or ()))]
    if method == "human":
        return [
            say("speaker", one.round.description),
            say("human", ORDINALS[one.round.human_choice]),
        ]
    voted = [choosing, say("samples", " | ".join(one.samples))]
    return voted if method in ("baseline", "follow_up") else freely


@drawing
def example(size: Size, transcripts: Path, item: str, follow_ups: Path | None = None) -> Figure:
    """A round's image over its dialogue, which goes on to the reply if `follow_ups` is given."""
    one = next(one for one in read_records(transcripts, Transcript) if one.round.id == item)
    lines = [f"Speaker, meaning the {ORDINALS[one.round.target]}: {one.round.description}"]
    lines.append(f"Listener: {one.free}")
    for later in read_records(follow_ups, FollowUp) if follow_ups else ():
        if later.round == item:
            choice, _ = majority(later.samples)
            lines.append(f"Speaker (a {later.reply.by}): {later.reply.text}")
            lines.append(f"Listener: {'no choice' if choice is None else ORDINALS[choice]}")

    stacked = size == COLUMN
    figure = Figure((size.width, size.height or 1.4 * (1 + stacked)), layout="constrained")
    picture, words = figure.subplots(1 + stacked, 2 - stacked)
    picture.imshow(render(one.round))
    # The one font has no glyph for much that a model may write.
    plain = (line.encode("ascii", "replace").decode() for line in lines)
    wrapped = (textwrap.fill(textwrap.shorten(line, LONGEST_LINE), 56) for line in plain)
    words.text(0, 0.5, "\n".join(wrapped), va="center", size=7, in_layout=False)
    for panel in (picture, words):
        panel.set_axis_off()
    return figure
