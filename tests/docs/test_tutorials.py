"""Each tutorial as it is written: its commands and Python are run, and its files are saved under the names it gives."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from solver.runs.stored import open_run

ROOT = Path(__file__).parents[2]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("sh"), reason="needs a shell")]


def follow(name, folder):
    """All that it printed."""
    text, printed = (ROOT / "docs" / "tutorials" / f"{name}.md").read_text(encoding="utf-8"), ""
    command = f'eddyfold() {{ {shlex.quote(sys.executable)} -m solver "$@"; }}\n'
    for file, kind, code in re.findall(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", text, re.DOTALL):
        if kind not in ("sh", "python"):
            (folder / file).write_text(code, encoding="utf-8")
            continue
        arguments = ["sh", "-ec", command + code] if kind == "sh" else [sys.executable, "-c", code]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        process = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
        assert process.returncode == 0, code + process.stdout + process.stderr
        printed += process.stdout
    return printed


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "mon écoulement").mkdir()
    return path


def test_a_first_case(folder):
    follow("first_case", folder)
    summary = open_run(folder / "bar").summary
    assert summary["time"] == 40
    assert 0.15 < summary["strouhal"] < 0.35
    assert all((folder / name).exists() for name in ("cylinder.toml", "forces.png", "bar/report.html"))


def test_a_separated_flow(folder):
    printed = follow("separated_flow", folder)
    lengths = [open_run(folder / name).summary["reattachment"] for name in ("re100", "re50")]
    np.testing.assert_allclose(lengths, [[5], [2.9]], atol=0.1)
    assert f"reattachment = {lengths[0][0]:.4g}" in printed
    assert "Poiseuille,x = 12,1.0,0.75" in (folder / "step.csv").read_text(encoding="utf-8")


def test_a_closure_of_ones_own(folder):
    printed = follow("own_closure", folder)
    teacher, student = (open_run(folder / name).series["kinetic_energy"][-1] for name in ("teacher", "student"))
    np.testing.assert_allclose(student, teacher, rtol=0.01)
    assert json.loads((folder / "comparison" / "compare.json").read_bytes())["viscosity_error"] < 0.01
    assert "The shortest formula within" in printed


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_a_network_in_fortran(folder):
    assert float(follow("fortran", folder).rpartition(":")[2]) > 0
