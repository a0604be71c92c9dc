import subprocess
import sys

import pytest


@pytest.mark.parametrize("words", [("run", "taylor_green"), ("compare", "taylor_green"), ("validate", "cavity")])
def test_cuda_without_the_extra_says_how_to_install_it(command, monkeypatch, tmp_path, words):
    monkeypatch.delitem(sys.modules, "solver.backends.cuda.cupy_device", raising=False)
    monkeypatch.setitem(sys.modules, "cupy", None)
    status, printed = command(*words, "--device", "cuda")
    assert (status, printed.count("\n")) == (2, 1)
    assert "pip install '.[cuda]'" in printed
    assert not list(tmp_path.iterdir())


def test_an_unknown_device_lists_the_known_ones(command):
    status, printed = command("run", "taylor_green", "--device", "gpu")
    assert status == 2
    assert "cuda" in printed


def test_a_run_on_the_cpu_imports_no_cuda():
    script = """if True:
        import sys, solver
        sys.modules["cupy"] = None  # xarray imports it wherever it is installed
        settings = {"grid.cells": [12, 10, 14], "closure.precision": None, "time.steps": 1}
        solver.run("taylor_green", closure="none", settings=settings)
        print(*(name for name in sys.modules if {"cuda", "numba_cuda"} & set(name.split("."))), end="")
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == ""
