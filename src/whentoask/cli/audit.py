"""`whentoask audit`: how far a constant, a pattern or a bag of words gets on a benchmark."""

from pathlib import Path

from whentoask.core.errors import UserError
from whentoask.core.outcomes import read_outcomes
from whentoask.core.stored import Manifest, read_stored
from whentoask.core.terminal import say, show_table
from whentoask.pipeline.named import Named
from whentoask.planning.audit import FILE
from whentoask.report.evidence import CAPTION, audit_table
from whentoask.report.spreadsheets import write_csv


def print_audit(named: Named, to: Path | None) -> None:
    if not (job := named.audit()):
        raise UserError("There are no training rows, so no shortcut can be fitted.")
    decisions = read_outcomes(named.made(job) / FILE)
    table = audit_table(decisions, read_stored(job.manifest, Manifest).statistics)
    items = decisions.drop_duplicates("item")
    say(
        f"{len(items):,} test items, of which {items['should_ask'].mean():.0%} call for a question."
    )
    shown = table.drop(columns="Data set")
    show_table(list(shown.columns), shown.to_numpy().tolist())
    say(f"{CAPTION} Brackets are 95% intervals.")
    if to:
        write_csv(table, to)
