"""The methods, and which of them a data set has the rows for."""

from whentoask.studies.own.reading import Dataset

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
