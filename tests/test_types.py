"""`typed_program.py` passes both checkers, and each slip that it marks is caught."""

import json
import sys

import pytest

from support import ROOT, python

pytestmark = pytest.mark.slow

PROGRAM = ROOT / "tests/typed_program.py"


def test_mypy(tmp_path):
    pytest.importorskip("mypy")
    done = python("-m", "mypy", "--strict", "--cache-dir", tmp_path, PROGRAM, cwd=ROOT)
    assert done.returncode == 0, done.stdout


def test_pyright(tmp_path):
    pytest.importorskip("pyright")
    settings = {"extraPaths": [str(ROOT)], "reportUnnecessaryTypeIgnoreComment": "error"}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    (tmp_path / "program.py").write_text(PROGRAM.read_text())
    done = python("-m", "pyright", "--pythonpath", sys.executable, cwd=tmp_path)
    assert done.returncode == 0, done.stdout
