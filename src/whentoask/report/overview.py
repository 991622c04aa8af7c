"""The abstract, the scoreboard and the limits. Each sentence follows from the result files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from whentoask.models import tally
from whentoask.models.interface import FILTERED
from whentoask.report.claims import verdict_in_words
from whentoask.report.study_results import StudyResults
from whentoask.report.wording import VERDICTS, counted, listed, with_interval

SECOND_HAND = ["summary", "third_party"]


def abstract(studies: Sequence[StudyResults], claims: pd.DataFrame) -> str:
    brought = [
        name for study in studies if not study.ledger.dataset for name in study.main_datasets
    ]
    own = f" The methods are tried on the user's own data: {listed(brought)}." if brought else ""
    if claims.empty:
        return own.strip()
    claims = _without_controls(studies, claims)
    papers = counted(claims["study"].nunique(), "published paper")
    opening = f"We rebuild the experiments of {papers} on that question"
    if claims.empty:
        return f"No model but a control was run, so there are no verdicts on the papers.{own}"
    models = listed(claims["model"].unique())
    if any(results.index.rehearsal for results in studies):
        return f"{opening}. This is a rehearsal on a few items, and says nothing about the papers."
    if (claims["scale"] == "demo").any():
        return (
            f"{opening}. This is a demonstration with {models} on invented data. It shows every "
            f"step from training to this page, and says nothing about the papers.{own}"
        )
    theirs = claims[claims["source"] != "ours"]
    primary = theirs[theirs["primary"]].groupby("study", sort=False)
    found = pd.Series({study: _tally(rows) for study, rows in primary})
    main = [
        f"{words} in {listed(verdicts.index)}"
        for words, verdicts in found.groupby(found, sort=False)
    ]
    return (
        f"{opening}, with {models} on the real benchmarks, and test each claim against an "
        f"interval. The main claim is {'; '.join(main)}. Of all {len(theirs)} tests of the "
        f"papers' claims, the verdicts are: {_tally(theirs, always_count=True)}. A claim counts as "
        "reproduced only if it is supported in its paper's own setting, which holds for "
        f"{theirs['reproduced'].sum() or 'none'} of them.{own}"
    )


def scoreboard(results: StudyResults, claims: pd.DataFrame) -> dict[str, Any]:
    """A line for each claim, with a verdict for each model."""
    models = [
        name + " (a control)" * (name in results.ledger.controls)
        for name in claims["model"].unique()
    ]
    lines = [
        {
            "statement": rows["statement"].iloc[0],
            "primary": bool(rows["primary"].iloc[0]),
            "ours": rows["source"].iloc[0] == "ours",
            "verdicts": [verdict_in_words(row) for row in rows.itertuples()],
        }
        for _, rows in claims.groupby("claim", sort=False)
    ]
    return {"models": models, "lines": lines}


def scoreboard_table(studies: Sequence[StudyResults], claims: pd.DataFrame) -> pd.DataFrame:
    """Return a table of each study's main claim, and of the verdicts on all of its claims."""
    theirs = _without_controls(studies, claims[claims["source"] != "ours"])
    lines = []
    for names, rows in theirs.groupby(["study", "model"], sort=False):
        verdicts = list(map(verdict_in_words, rows.itertuples()))
        main = verdicts[rows["primary"].argmax()]
        lines.append([*names, main, *map(verdicts.count, VERDICTS)])
    return pd.DataFrame(
        lines, columns=["Study", "Model", "Main claim", *map(str.capitalize, VERDICTS)]
    )


def finding(results: StudyResults, claims: pd.DataFrame) -> str:
    """What became of a study's main claim."""
    sentences = []
    for row in _without_controls([results], claims[claims["primary"]]).itertuples():
        measured = with_interval(row.ours, row.low, row.high)
        ending = f"{verdict_in_words(row)}: we measure {measured}"
        ending = f"gets no verdict: {row.reason}" if row.reason else f"is {ending}"
        sentences.append(f"With {row.model}, the main claim {ending}.")
    return " ".join(sentences)


def limits(studies: Sequence[StudyResults], claims: pd.DataFrame) -> Iterator[str]:
    replicated = [study for study in studies if study.ledger.paper]
    if small := [study.study for study in replicated if study.index.scale != "paper"]:
        yield f"In {listed(small)}, the data and the training are smaller than the papers'."
    tested = _without_controls(studies, claims)
    known = {(study.study, name) for study in replicated for name in study.ledger.paper_models}
    pairs = zip(tested["study"], tested["model"], strict=True)
    if others := dict.fromkeys(model for study, model in pairs if (study, model) not in known):
        yield (
            f"Some models are not their paper's: {listed(others)}. A verdict is about the "
            "model that it names, so a contradiction there does not refute a paper."
        )
    if single := [study.study for study in studies if study.outcomes["seed"].nunique() == 1]:
        yield (
            f"In {listed(single)}, there is one seed, so intervals leave out the variance of "
            "training."
        )
    if changed := [study.study for study in studies if not study.index.as_shipped]:
        yield f"In {listed(changed)}, the scale's settings were changed for this run."
    for results in studies:
        if filtered := sum(run.get(tally.STATISTIC, 0) for run in results.statistics()):
            yield (
                f"In {results.study}, an endpoint's content filter withheld {filtered:,.0f} of the "
                f"replies. Each stands in the transcripts as {FILTERED}, and earns no credit."
            )
    if untested := (tested["verdict"] == "not_run").sum():
        yield f"{untested} of the {len(tested)} tests have no verdict. Each section says why."
    theirs = claims[claims["source"] != "ours"].drop_duplicates(["study", "claim"])
    if unchecked := theirs["source"].isin(SECOND_HAND).sum():
        yield (
            f"We know {unchecked} of the papers' {len(theirs)} claims only from summaries or "
            "others' notes, and may have misread them."
        )


def _without_controls(studies: Sequence[StudyResults], claims: pd.DataFrame) -> pd.DataFrame:
    return claims[
        ~claims["model"].isin([name for study in studies for name in study.ledger.controls])
    ]


def _tally(claims: pd.DataFrame, always_count: bool = False) -> str:
    counts = Counter(map(verdict_in_words, claims.itertuples()))
    if always_count:
        return listed(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    words = {verdict: verdict.replace("not run", "without a verdict") for verdict in counts}
    if len(counts) == 1:
        return next(iter(words.values()))
    return listed(f"{words[verdict]} for {counted(n, 'model')}" for verdict, n in counts.items())
