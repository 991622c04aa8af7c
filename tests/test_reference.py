"""The committed outcomes give the committed tables, and a report that is whole and repeatable."""

import re
import shutil

import jupytext
import nbclient
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from helpers.latex import compiled, text_of
from PIL import Image
from pypdf import PdfReader
from sklearn.metrics import roc_auc_score

from whentoask.core.errors import UserError
from whentoask.core.layout import REFERENCE
from whentoask.report.build import build_report, redraw
from whentoask.report.documents import write_documents
from whentoask.report.notebooks import ThisInterpreter
from whentoask.report.spreadsheets import read_csv
from whentoask.report.study_results import StudyResults, read_studies
from whentoask.report.style import COLOURS
from whentoask.report.summary import metrics_of
from whentoask.report.wording import METHODS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    build_report(REFERENCE, folder)
    return folder


@pytest.mark.parametrize("name", ["metrics.csv", "claims.csv"])
def test_the_committed_tables_follow_from_the_committed_outcomes(rebuilt, name):
    pd.testing.assert_frame_equal(read_csv(rebuilt / name), read_csv(REFERENCE / name), atol=1e-5)


def test_every_run_names_a_clean_commit():
    for results in read_studies(REFERENCE):
        assert results.index.scale == "laptop"
        for run in results.index.runs:
            assert len(results.manifest(run).commit) == 40


def test_the_scoreboard_is_one_page_and_the_abstract_follows_from_the_claims(rebuilt):
    first, second = (
        " ".join(p.extract_text().split()) for p in PdfReader(rebuilt / "paper.pdf").pages[:2]
    )
    claims = read_csv(rebuilt / "claims.csv")
    assert all(
        statement[:25].replace("'", "\u2019") in second.replace("'", "\u2019")
        for statement in claims["statement"]
    )
    counted = claims.query("source != 'ours' and model != 'literal_listener'")
    assert f"{(counted['verdict'] == 'supported').sum()} supported" in first


def test_each_figure_and_table_has_every_format(rebuilt):
    figures = list(rebuilt.glob("figures/*/*.svg"))
    assert sum(path.stem == "published" for path in figures) == 5
    for path in figures:
        sizes = [path.parent / size / path.name for size in ("", "column", "slide")]
        files = [
            sized.with_suffix(suffix) for sized in sizes for suffix in (".pdf", ".svg", ".png")
        ]
        assert all(
            file.stat().st_size
            for file in [*files, path.with_suffix(".csv"), path.with_suffix(".txt")]
        )
        with Image.open(files[-1]) as slide:
            assert slide.size == (1920, 1080)
    for path in rebuilt.glob("tables/**/*.csv"):
        assert path.with_suffix(".md").read_text().count("|\n") == len(pd.read_csv(path)) + 2
    assert COLOURS.keys() == METHODS.keys()
    assert not re.search(r'(src|href)="(?!data:|#)', (rebuilt / "report.html").read_text())


def test_the_latex_tables_and_macros_compile(rebuilt, tmp_path):
    key = "pacific/pacific/SmolLM2-135M-Instruct/sft/macro_f1"
    claim = "bace/bace_counts_better_than_grpo/SmolLM2-135M-Instruct"
    body = rf"F1 \result{{{key}}} \interval{{{key}}} and \verdict{{{claim}}}"
    text, log = compiled(tmp_path, sorted(rebuilt.rglob("*.tex")), body)
    assert "F1 0.70 [0.65, 0.75] and contradicted" in text
    assert "Overfull" not in log
    assert "too large" not in log


def test_a_figure_redrawn_alone_and_the_paper_are_the_same_bytes(rebuilt, tmp_path):
    written = redraw(REFERENCE, tmp_path, "infogain/gain")
    assert {path.stem for path in tmp_path.rglob("*.*")} == {"gain"}
    assert len(written) == 11
    for path in written:
        assert path.read_bytes() == (rebuilt / path.relative_to(tmp_path)).read_bytes()
    with pytest.raises(UserError, match="Did you mean 'training'"):
        redraw(REFERENCE, tmp_path, "infogain/trainig")
    write_documents(REFERENCE, copy := shutil.copytree(rebuilt, tmp_path / "copy"))
    assert (copy / "paper.pdf").read_bytes() == (rebuilt / "paper.pdf").read_bytes()


def test_a_paper_of_one_study_speaks_of_no_other(tmp_path):
    build_report(REFERENCE, tmp_path, ["infogain"])
    text = text_of(tmp_path / "paper.pdf")
    assert "1 published paper " in text
    assert not re.search("pacific|bace|colorgrid", text, re.IGNORECASE)


def test_an_executed_notebook_runs_again_from_its_folder(rebuilt):
    notebook = jupytext.read(rebuilt / "notebooks/infogain.ipynb")
    figure = rebuilt / "figures/infogain/gain.png"
    figure.unlink()
    nbclient.execute(notebook, cwd=rebuilt / "notebooks", kernel_manager_class=ThisInterpreter)
    assert figure.exists()


def test_the_measures_across_studies_equal_their_definitions(rebuilt):
    rows = read_csv(rebuilt / "metrics.csv").query(
        "dataset == 'situatedqa_geo' and slice == 'all' and variant == ''"
    )
    value = rows.set_index(["method", "metric"])["value"]
    outcomes = StudyResults(REFERENCE, "apa").outcomes.query(
        "dataset == 'situatedqa_geo' and variant == ''"
    )
    direct, apa = (
        outcomes[outcomes["method"] == m].set_index("item") for m in ("direct", "apa_gen")
    )
    best = max(value[method, "f1_a"] for method in ("direct", "always_ask", "random_ask"))
    wrong = apa[~apa["correct"]]
    expected = {
        "asks_when_unsure": roc_auc_score(apa["asked"], -direct["confidence"][apa.index]),
        "f1_a_over_trivial": value["apa_gen", "f1_a"] - best,
        "deciding_error": (wrong["asked"] != wrong["should_ask"]).sum() / len(apa),
        "answering_error": (wrong["asked"] == wrong["should_ask"]).sum() / len(apa),
    }
    assert dict(value["apa_gen"][list(expected)]) == pytest.approx(expected, abs=1e-5)


def test_a_notebook_does_not_take_the_metrics_of_other_outcomes(rebuilt, tmp_path):
    stored = shutil.copytree(REFERENCE / "outcomes/infogain", tmp_path / "outcomes/infogain")
    table = pq.read_table(stored / "outcomes.parquet")
    pq.write_table(table.filter(pc.field("dataset") == "contexts"), stored / "outcomes.parquet")
    assert set(metrics_of(tmp_path, rebuilt, ["infogain"])["dataset"]) == {"contexts"}
