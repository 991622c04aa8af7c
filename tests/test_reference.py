"""The committed results open, and say what their outcomes say."""

import pandas as pd
import pytest

from whentoask.layout import REFERENCE
from whentoask.report.spreadsheets import read_csv
from whentoask.report.study_results import read_studies
from whentoask.report.summary import summarise


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    summarise(REFERENCE, folder)
    return folder


@pytest.mark.parametrize("name", ["metrics.csv", "claims.csv"])
def test_the_committed_tables_follow_from_the_committed_outcomes(rebuilt, name):
    pd.testing.assert_frame_equal(read_csv(rebuilt / name), read_csv(REFERENCE / name), atol=1e-5)


def test_every_run_names_a_clean_commit():
    for results in read_studies(REFERENCE):
        assert results.index.scale == "laptop"
        for run in results.index.runs:
            assert len(results.manifest(run).commit) == 40
