"""`whentoask validate` and `whentoask audit`: what a data set holds, and what shortcuts score."""

from pathlib import Path

from whentoask.analysis import FEWEST_GROUPS
from whentoask.core.collector import without_collecting
from whentoask.core.errors import UserError
from whentoask.core.outcomes import read_outcomes
from whentoask.core.stored import Manifest, read_stored
from whentoask.core.terminal import say
from whentoask.data.items.dataset import read_own_dataset
from whentoask.data.items.layout import Layout
from whentoask.data.items.stored import cautions, lacking
from whentoask.data.records import STOCK_QUESTION
from whentoask.planning.audit import FILE
from whentoask.standalone.named import NamedBenchmark
from whentoask.studies.registry import STUDIES


@without_collecting()
def print_validation(layout: Layout) -> None:
    dataset = read_own_dataset(layout)
    asked = [item.clarification for item in dataset.items if item.clarification]
    say(f"{len(dataset.items)} items, {len(asked)} ambiguous")

    groups = {name: len({item.group for item in items}) for name, items in dataset.splits.items()}
    sizes = [f"{name} {len(dataset.splits[name])} in {groups[name]} groups" for name in groups]
    say(f"Splits, {'as named' if dataset.names_its_splits else 'drawn'}: {', '.join(sizes)}.")
    lacks = lacking(dataset)
    needs = {name: method.lack_in(lacks) for name, method in STUDIES["own"].methods.items()}
    say(f"Methods: {', '.join(name for name, lack in needs.items() if not lack)}.")
    for lack in dict.fromkeys(filter(None, needs.values())):
        say(f"Not {', '.join(name for name in needs if needs[name] == lack)}: it needs {lack}.")

    if count := sum(exchange.question == STOCK_QUESTION for exchange in asked):
        say(f"{count} ambiguous items have no `clarifying_question`, and get {STOCK_QUESTION!r}.")
    if all(item.decision_only for item in dataset.items):
        say("There are no answers, so the decision and the question are what is scored.")
    elif count := sum(exchange.reply is None for exchange in asked):
        say(f"{count} ambiguous items lack a `reply` or an `answer`, so asking counts as right.")
    if groups["test"] < FEWEST_GROUPS:
        say(f"With under {FEWEST_GROUPS} test groups, intervals are too narrow for a verdict.")
    for caution in cautions(dataset):
        say(caution)


def print_audit(named: NamedBenchmark, to: Path | None) -> None:
    # These import pandas, which `validate` does not need.
    from whentoask.report.documents.tables import AUDIT_CAPTION, audit_table
    from whentoask.report.spreadsheets import write_csv
    from whentoask.report.terminal import print_table

    if not (job := named.audit()):
        raise UserError("There are no training rows, so no shortcut can be fitted.")
    decisions = read_outcomes(named.made(job) / FILE)
    table = audit_table(decisions, read_stored(job.manifest, Manifest).statistics)
    items = decisions.drop_duplicates("item")
    say(
        f"{len(items):,} test items, of which {items['should_ask'].mean():.0%} call for a question."
    )
    print_table(table.drop(columns="Data set"))
    say(f"{AUDIT_CAPTION} Brackets are 95% intervals.")
    if to:
        write_csv(table, to)
