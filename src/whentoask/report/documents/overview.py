"""The abstract, the scoreboard and the limits. Each sentence follows from the result files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from whentoask.core.text.replies import FILTERED
from whentoask.models.counters import FILTERED_REPLIES
from whentoask.report.statistics.study_results import StudyResults
from whentoask.report.statistics.verdicts import (
    DECIDED,
    FEWEST_SEEDS,
    short_of_seeds,
    verdict_in_words,
)
from whentoask.report.wording import (
    NOTHING,
    VERDICTS,
    counted,
    level_in_words,
    listed,
    spelt,
    with_interval,
)

SECOND_HAND = ["summary", "third_party"]


def abstract(studies: Sequence[StudyResults], claims: pd.DataFrame) -> str:
    brought = [name for one in studies if one.spec.users_data for name in one.main_datasets]
    own = f" The methods are tried on the user's own data: {listed(brought)}." if brought else ""
    replicated = [study for study in studies if study.spec.paper]
    claims = claims[claims["study"].isin([study.study for study in replicated])]
    if claims.empty:
        return own.strip()
    if (claims := _without_controls(studies, claims)).empty:
        return f"No model but a control was run, so there are no verdicts on the papers.{own}"
    papers = spelt(counted(claims["study"].nunique(), "published paper"))
    opening = f"We rebuild the experiments of {papers} on that question"
    if any(results.index.rehearsal for results in studies):
        return f"{opening}. This is a rehearsal on a few items, and says nothing about the papers."
    if (claims["scale"] == "demo").any():
        return (
            f"{opening}. This is a demonstration with {listed(claims['model'].unique())} on "
            f"invented data. It shows every step from training to this page, and says nothing "
            f"about the papers.{own}"
        )
    main = claims[claims["primary"]]
    narrower = claims[claims["narrows"].isin(main["claim"])]
    sentences = [
        f"{opening}, on the real benchmarks. A claim has a test for each model.",
        _tally(main, "the papers' main claims"),
        _tally(narrower, "the narrower forms that we wrote for small models"),
        "An uninformative test is one that a trivial policy, such as asking at random, passes too, "
        "whose task is too hard or too easy to tell methods apart, whose sides were not treated "
        "alike, or whose training did too little."
        if "uninformative" in {*main["verdict"], *narrower["verdict"]}
        else "",
        f"We reproduce {counted(claims['reproduced'].sum(), 'claim')} in a paper's own setting."
        if (claims["scale"] == "paper").any()
        else "The models and the training are smaller than the papers', so no result here "
        "reproduces or refutes one of theirs.",
    ]
    return " ".join(filter(None, sentences)) + own


def leading(results: StudyResults, claims: pd.DataFrame) -> pd.DataFrame:
    """One row for each claim: the first model's, or the largest's where there is a ladder."""
    models, controls = results.index.settings["models"], results.spec.controls
    order = {name: -at for at, name in enumerate(claims["model"].unique()) if name not in models}
    order |= {name: at for at, name in enumerate(sorted(models, key=controls.__contains__), 1)}
    return claims.loc[claims["model"].map(order).groupby(claims["claim"], sort=False).idxmin()]


def scoreboard_table(studies: Sequence[StudyResults], claims: pd.DataFrame) -> pd.DataFrame:
    """Return a table of each study's main claim, and of the verdicts on all of its claims."""
    theirs = _without_controls(studies, claims[claims["source"] != "ours"])
    lines = []
    for names, rows in theirs.groupby(["study", "model"], sort=False):
        verdicts = list(map(verdict_in_words, rows.itertuples()))
        main = verdicts[rows["primary"].argmax()] if rows["primary"].any() else NOTHING
        lines.append([*names, main, *map(verdicts.count, VERDICTS)])
    headings = ["Study", "Model", "Main claim", *map(str.capitalize, VERDICTS)]
    return pd.DataFrame(lines, columns=headings)


def verdict_table(claims: pd.DataFrame) -> pd.DataFrame:
    lines = [
        [row.claim, row.model, with_interval(row.ours, row.low, row.high), verdict_in_words(row)]
        for row in claims.itertuples()
    ]
    return pd.DataFrame(lines, columns=["Claim", "Model", "Measured", "Verdict"])


def finding(results: StudyResults, claims: pd.DataFrame) -> str:
    """What became of a study's main claim, and of its narrower forms."""
    sentences, counted_claims = [], _without_controls([results], claims)
    main = counted_claims[counted_claims["primary"]]
    for row in main.itertuples():
        ending = f"gets no verdict: {row.reason}" if row.reason else _outcome(row)
        sentences.append(f"With {row.model}, the main claim {ending}.")
    if to_decide := next(filter(None, main["to_decide"]), ""):
        sentences.append(f"What would decide it: {to_decide}")
    narrower = counted_claims[counted_claims["narrows"].isin(main["claim"])]
    for row in narrower[narrower["verdict"].isin(DECIDED)].itertuples():
        statement = row.statement.removesuffix(".")
        sentences.append(f"With {row.model}, the narrower claim “{statement}” {_outcome(row)}.")
    return " ".join(sentences)


def _outcome(row: Any) -> str:
    measured = f"{with_interval(row.ours, row.low, row.high)} at {level_in_words(row.level)}"
    return f"is {verdict_in_words(row)}: we measure {measured}"


def limits(studies: Sequence[StudyResults], claims: pd.DataFrame) -> Iterator[str]:
    replicated = [study for study in studies if study.spec.paper]
    if small := [study.study for study in replicated if study.index.scale != "paper"]:
        yield f"In {listed(small)}, the data and the training are smaller than the papers'."
    tested = _without_controls(studies, claims)
    known = {(study.study, name) for study in replicated for name in study.spec.paper_models}
    pairs = zip(tested["study"], tested["model"], strict=True)
    if others := dict.fromkeys(model for study, model in pairs if (study, model) not in known):
        yield (
            f"The papers did not use {listed(others)}. A verdict is about the "
            "model that it names, so a contradiction there does not refute a paper."
        )
    if short := [one.study for one in studies if short_of_seeds(one, one.seeds(one.arms))]:
        yield (
            f"In {listed(short)}, some trained methods have fewer than {FEWEST_SEEDS} seeds. They "
            "get no verdict, and their intervals say too little about the variance of training."
        )
    if older := [study.study for study in replicated if study.predates_its_claims]:
        yield (
            f"In {listed(older)}, the run is older than some claims and their null policies, so "
            "its verdicts are exploratory."
        )
    for results in (results for results in studies if results.index.missing):
        yield f"In {results.study}, the run is not whole. {share_of_plan(results)}"
    if changed := [study.study for study in studies if not study.index.as_shipped]:
        yield f"In {listed(changed)}, the scale's settings were changed for this run."
    for results in studies:
        if filtered := sum(run.get(FILTERED_REPLIES, 0) for run in results.statistics()):
            yield (
                f"In {results.study}, an endpoint's content filter withheld {filtered:,.0f} of the "
                f"replies. Each stands in the transcripts as {FILTERED}, and earns no credit."
            )
    if len(untested := claims[claims["verdict"].isin(["not_run", "uninformative"])]):
        yield (
            f"Of the {counted(len(claims), 'test')} in the supplement, {_by_verdict(untested)}. "
            "It gives the reason for each."
        )
    theirs = claims[claims["source"] != "ours"].drop_duplicates(["study", "claim"])
    if unchecked := theirs["source"].isin(SECOND_HAND).sum():
        yield (
            f"We know {unchecked} of the papers' {len(theirs)} claims only from summaries or "
            "others' notes, and may have misread them."
        )


def share_of_plan(results: StudyResults) -> str:
    done, planned = results.pieces
    share = f"{done:,} of the" if results.index.missing else "all"
    return f"These results have {share} {counted(planned, 'piece')} of their plan."


def _without_controls(studies: Sequence[StudyResults], claims: pd.DataFrame) -> pd.DataFrame:
    controls = [name for study in studies for name in study.spec.controls]
    return claims[~claims["model"].isin(controls)]


def _tally(claims: pd.DataFrame, subject: str) -> str:
    if claims.empty:
        return ""
    if len(claims) == 1:
        return f"The one test of {subject} is {verdict_in_words(next(claims.itertuples()))}."
    return f"Of the {spelt(counted(len(claims), 'test'))} of {subject}, {_by_verdict(claims)}."


def _by_verdict(claims: pd.DataFrame) -> str:
    counts = Counter(map(verdict_in_words, claims.itertuples()))
    return listed(
        spelt(f"{counts[verdict]} {'is' if counts[verdict] == 1 else 'are'} {verdict}")
        for verdict in VERDICTS
        if counts[verdict]
    )
