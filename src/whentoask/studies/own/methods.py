"""The methods, which of them a data set has the rows for, and what else to know of it."""

from collections.abc import Iterator

from whentoask.benchmarks.user_file.reader import Dataset

PROMPTED = ("direct", "ambig_aware", "sample_rep", "self_ask")
TRAINED = ("sft", "dpo", "grpo", "apa_fixed")


def impossible(dataset: Dataset) -> dict[str, str]:
    """Each method that cannot run, with what it needs."""
    train = dataset.splits["train"]
    ambiguous = [item for item in train if item.clarification]
    needs = {}
    if not (train or dataset.splits["dev"]):
        needs["sample_rep"] = "train or dev rows, on which to choose its threshold"
    if not any(item.answers for item in ambiguous):
        needs["dpo"] = "ambiguous training rows with an `answer`, to prefer asking to"
    if len(ambiguous) in (0, len(train)):
        needs |= dict.fromkeys(("sft", "dpo", "grpo"), "both clear and ambiguous training rows")
    if len(ambiguous) == len(train):
        needs["apa_fixed"] = "clear training rows"
    return needs


def cautions(dataset: Dataset) -> Iterator[str]:
    kinds = {item.clarification is None for item in dataset.splits["test"]}
    if len(kinds) == 1:
        lacking = "ambiguous" if True in kinds else "clear"
        yield f"The test split has no {lacking} item, so no policy's macro F1 can pass 0.5."
    if dataset.ignored:
        yield f"Not used: {', '.join(dataset.ignored)}. A column can be mapped to one of ours."
