import pytest

from support import ROOT, python


def test_a_users_program_type_checks_and_its_slips_are_caught(tmp_path):
    pytest.importorskip("mypy")
    program = ROOT / "tests/typed_program.py"
    done = python("-m", "mypy", "--strict", "--cache-dir", tmp_path, program, cwd=ROOT)
    assert done.returncode == 0, done.stdout
