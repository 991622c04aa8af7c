"""Kernels that are forked from one process behave as if each had been started alone."""

import os
import subprocess
import sys

import nbclient
import nbformat
import psutil

from whentoask.report.kernels import ThisInterpreter

RUN_A_CELL = """
import sys, nbclient, nbformat
from whentoask.report.kernels import ThisInterpreter
notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(sys.argv[1])])
nbclient.execute(notebook, kernel_manager_class=ThisInterpreter)
"""


def printed_by(code, folder):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.execute(notebook, cwd=folder, kernel_manager_class=ThisInterpreter)
    return "".join(output.text for output in notebook.cells[0].outputs).split()


def test_a_kernel_has_its_own_folder_and_variables_and_nothing_of_the_last(tmp_path, monkeypatch):
    code = "import os, pandas\nprint(os.getcwd(), os.environ['MARK'], hasattr(pandas, 'left'))\n"
    for name in ("first", "second"):
        (folder := tmp_path / name).mkdir()
        monkeypatch.setenv("MARK", name)
        assert printed_by(code + "pandas.left = 1", folder) == [str(folder), name, "False"]


def test_a_kernel_ends_with_a_killed_command_whatever_its_folders_hold(tmp_path):
    (tmp_path / "pandas.py").write_text("raise SystemExit")
    (long := tmp_path / ("long" * 30)).mkdir()
    code = (
        "import multiprocessing, os, pathlib, time\n"
        "pathlib.Path('pid').write_text(str(os.getpid()))\n"
        "os.kill(multiprocessing.parent_process().pid, 9)\n"
        "time.sleep(100)"
    )
    command = [sys.executable, "-P", "-c", RUN_A_CELL, code]
    ended = subprocess.run(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(long)})
    assert ended.returncode == -9
    if psutil.pid_exists(pid := int((tmp_path / "pid").read_text())):
        assert not psutil.wait_procs([psutil.Process(pid)], 30)[1]
