"""Tables across benchmarks, with the marks of `--against`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers.latex import compiled
from helpers.whole import whentoask as command
from scipy import stats

import whentoask
from whentoask.report.documents.marks import HIGHER_IS_BETTER, LOWER_IS_BETTER
from whentoask.report.statistics.across import LABELS
from whentoask.studies.registry import STUDIES

NO_BEST = {"ask_rate", "changed_share", "confidence", "confidence_on_requests", "mean_depth"}
NO_BEST |= {"mean_depth_ambiguous", "overconfidence", "questions", "request_rate", "steps", "turns"}
ACROSS = "--benchmarks", "pacific,ambigqa,iglu"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(*options):
    command("table", *options, "--to", "t.md")
    *lines, _, caption = Path("t.md").read_text().splitlines()
    header, _, *body = (line.strip("| ").split(" | ") for line in lines)
    return pd.DataFrame(body, columns=header).set_index("Method"), caption


def test_each_metric_has_a_direction_or_is_known_to_have_none():
    known = {*LABELS, *(name for study in STUDIES.values() for name in study.benchmark.metrics)}
    assert sorted([*HIGHER_IS_BETTER, *LOWER_IS_BETTER, *NO_BEST]) == sorted(known)


def test_a_table_spans_studies_names_its_metric_and_has_one_line_for_a_trivial_policy():
    table, caption = cells(*ACROSS, "--methods", "sft,bace,shortcut", "--no-intervals")
    assert list(table) == ["PACIFIC: Macro F1", "AmbigQA: Macro F1", "IGLU: Macro F1"]
    assert list(table.index) == ["SFT", "BACE", "Best shortcut"]
    assert caption == "Macro F1 on PACIFIC, AmbigQA and IGLU."
    stored = whentoask.load().metrics.query("metric == 'macro_f1' and variant == ''")
    stored = stored.query("slice == 'all'").set_index(["study", "dataset", "method"])["value"]
    for study, dataset, column in (("pacific", "pacific", 0), ("apa", "ambigqa", 1)):
        assert table.iloc[2, column] == f"{stored[study, dataset, 'shortcut']:.2f}"
    assert table.iloc[1, 0] == f"{stored['matrix', 'pacific', 'bace']:.2f}"
    with pytest.raises(whentoask.UserError, match="ambigqa has no results with those methods"):
        cells(*ACROSS, "--methods", "sft")


def test_marks_agree_with_a_paired_t_test_and_bold_leaves_the_oracle_out():
    methods = "--methods", "direct,self_ask,always_ask,random_ask,shortcut,oracle"
    options = (
        "--benchmarks",
        "ambigqa",
        *methods,
        "--metrics",
        "action_accuracy,invalid_rate,ask_rate",
    )
    table, caption = cells(*options, "--against", "always_ask", "--digits", 3)
    rows = whentoask.load().outcomes.query("dataset == 'ambigqa' and variant == ''")
    right = rows.assign(right=rows["asked"] == rows["should_ask"]).pivot_table(
        "right", "item", "method"
    )
    marks = []
    for method, cell in zip(methods[1].split(","), table["Action accuracy"], strict=True):
        gap = (right[method] - right["always_ask"]).astype(float)
        chance = stats.ttest_1samp(gap, 0).pvalue if gap.any() else 1
        assert not 0.02 < chance < 0.1
        marks.append("" if chance > 0.05 else "↑" if gap.mean() > 0 else "↓")
        assert re.sub("[^↑↓]", "", cell) == marks[-1], method
    assert set(marks) == {"", "↑", "↓"}
    bold = table.map(lambda cell: cell.startswith("**"))
    shown = right[methods[1].split(",")].mean().astype(float).round(3)
    assert list(bold["Action accuracy"]) == list(shown == shown.drop("oracle").max())
    assert not bold["Ask rate"].any() and not bold["Not in the format"]["Self-Ask"]
    assert "that of Always ask" in caption and "apart from Ask when needed" in caption

    command("table", *options, "--against", "always_ask", "--digits", 4, "--to", "t.csv")
    gaps = pd.read_csv("t.csv", index_col="Method")["Action accuracy, less always_ask"]
    expected = np.mean(right["shortcut"] - right["always_ask"])
    assert float(gaps["Best shortcut"].split()[0]) == pytest.approx(expected, abs=1e-4)


def test_a_column_without_the_method_or_with_few_groups_is_not_tested(tmp_path):
    table, caption = cells(*ACROSS, "--methods", "sft,shortcut,oracle", "--against", "sft")
    assert "↑" in table.iloc[2, 0] and "↑" not in "".join(table.iloc[:, 1])
    assert "Nothing is tested under AmbigQA: Macro F1," in caption
    whentoask.evaluate(lambda chat: "Clarify: When?", "iglu", scale="demo", name="a_&_b", to="few")
    table, caption = cells("--from", "few", "--metrics", "ask_rate", "--against", "never_ask")
    assert table.iloc[0, 0] == "1.00 [1.00, 1.00]" and "Nothing is tested" in caption
    with pytest.raises(whentoask.UserError, match="must be a line of the table"):
        cells("--from", "few", "--against", "sft")
    command("table", "--from", "few", "--against", "a_&_b", "--to", "few.tex")
    assert "that of a" in compiled(tmp_path, [tmp_path / "few.tex"], "")[0]


def test_another_program_s_metrics_are_refused_by_name(tmp_path):
    (tmp_path / "metrics.csv").write_text("epoch,loss\n1,0.5\n")
    with pytest.raises(whentoask.UserError, match=r"metrics\.csv is not one of ours"):
        cells("--from", tmp_path)


def test_a_user_s_partial_results_are_shown_and_go_by_their_method_s_name():
    mine = whentoask.items("pacific", scale="demo")[:12].assign(asked=True)
    whentoask.score(mine, "pacific", name="mine", partial=True, scale="demo", to="mine")
    assert cells("--from", "mine")[0].index[0] == "mine, partial"
    for name in ("mine", "mine/partial"):
        table, caption = cells("--from", "mine", "--methods", f"{name},oracle", "--against", name)
        assert list(table.index) == ["mine, partial", "Ask when needed"]
        assert "that of mine, partial" in caption


def test_against_means_the_user_s_method_where_ours_has_its_name(shared):
    data = shared / "data"
    mine = whentoask.items("pacific", data=data).assign(asked=True)
    whentoask.score(mine, "pacific", name="sft", data=data, to="mine")
    options = "--methods", "sft,dpo", "--metrics", "macro_f1", "--against", "sft"
    table, caption = cells("--from", "mine", *options)
    assert sorted(table["Macro F1"].str.count("↑")) == [0, 1, 1]
    assert "that of SFT (yours), where" in caption
