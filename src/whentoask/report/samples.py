"""What a study tested, in words: its items, its groups and each trained method's seeds."""

from collections.abc import Iterator

from whentoask.report.study_results import StudyResults
from whentoask.report.sufficiency import of_trained
from whentoask.report.wording import METHODS, TRIVIAL, counted, dataset_in_words, listed


def items_in_words(results: StudyResults) -> Iterator[str]:
    for dataset in results.main_datasets:
        tested = results.outcomes[results.outcomes["dataset"] == dataset]
        sizes = tested.groupby("model", sort=False)[["item", "group"]].nunique()
        samples = [
            f"{listed(alike.index)} on {counted(items, 'item')} in {counted(groups, 'group')}"
            for (items, groups), alike in sizes.groupby(["item", "group"], sort=False)
        ]
        yield f"On {dataset_in_words(dataset)}, we tested {listed(samples)}."
        met = tested[tested["variant"] == ""].groupby(["model", "method"], sort=False)["item"]
        counts = met.nunique().reset_index()
        fewer = counts[counts["item"] < counts["model"].map(sizes["item"])]
        for items, alike in fewer.groupby("item", sort=False):
            names = listed(dict.fromkeys(alike["method"].map(METHODS)))
            yield f"{names} met only {counted(int(str(items)), 'item')}."


def seeds_in_words(results: StudyResults) -> str:
    """Name a variant only where its seeds are not those of its method's main setting."""
    seeds = of_trained(results, results.seeds(arm for arm in results.arms if arm[2] not in TRIVIAL))
    by_count: dict[int, list[str]] = {}
    for (dataset, model, method, variant), count in seeds.items():
        name = model if model in results.ledger.controls else METHODS[method]
        if variant and count != seeds.get((dataset, model, method, "")):
            name += f" ({variant.replace('_', ' ')})"
        by_count.setdefault(count, []).append(name)
    return " ".join(
        f"We trained {listed(dict.fromkeys(names))} with {counted(count, 'seed')}."
        for count, names in sorted(by_count.items(), reverse=True)
    )
