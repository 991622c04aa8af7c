"""`whentoask validate`: what a user's data set holds, and which methods that allows."""

from collections.abc import Sequence
from pathlib import Path

from whentoask.benchmarks.user_file.benchmark import cautions, lacking
from whentoask.benchmarks.user_file.reader import read_dataset
from whentoask.core.errors import UserError
from whentoask.core.terminal import say
from whentoask.environments.questions.queries import STOCK_QUESTION
from whentoask.report.claims import FEWEST_GROUPS
from whentoask.studies.registry import STUDIES


def print_validation(file: Path, mappings: Sequence[str]) -> None:
    for mapping in (given for given in mappings if "=" not in given):
        raise UserError(f"--column {mapping}: write our name, =, and yours, as in question=Prompt.")
    dataset = read_dataset(file, dict(mapping.split("=", 1) for mapping in mappings))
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
    if count := sum(exchange.reply is None for exchange in asked):
        say(f"{count} ambiguous items lack a `reply` or an `answer`, so asking counts as right.")
    if groups["test"] < FEWEST_GROUPS:
        say(f"With under {FEWEST_GROUPS} test groups, the intervals will be too narrow.")
    for caution in cautions(dataset):
        say(caution)
