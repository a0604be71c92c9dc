"""No output takes the place of an input, of a file that an input names, or of a run's own file."""

import shutil
from pathlib import Path

import pytest

import solver
import surrogate_net
from solver import InputError
from solver.testing import assert_matches_baseline

SETTINGS = {"grid.cells": [12, 10, 14], "time.steps": 2, "output.report": False, "output.snapshot_every": 9}
RUN = "run taylor_green --set=grid.cells=[12,10,14] --set=time.steps=2"
RECIPE = """
data = { case = "taylor_green", ratios = [2], snapshot_every = 1, settings.closure.name = "mine.toml" }
closure = { outputs = ["c"], viscosity = "c * delta**2 * strain", inputs.a = "strain" }
fit.hidden = [[4]]
"""
BOARD = """
rivals = ["none"]
flows = [{ case = "taylor_green", uncertainty = 0.1, figures.re_tau = 1, calibration.only = {} }]
"""


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    solver.run("taylor_green", settings=SETTINGS, out=(folder := tmp_path_factory.mktemp("run")))
    return folder


@pytest.fixture
def files(command, stored, tmp_path):
    """Fills the folder, and checks afterwards that it is as it was."""

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    assert command("cases", "network", "-o", "mine.toml")[0] == 0
    shutil.copytree(stored, "a")
    Path("link").symlink_to("a")
    Path("start.nc").symlink_to("a/final.nc")
    Path("weights.c").symlink_to("network.json")
    Path("here").symlink_to(".")
    Path("fast_candidates.csv").write_text("0,0,0.1\n1,0.1,0.5\n")
    Path("recipe.toml").write_text(RECIPE)
    Path("scoreboard.toml").write_text(BOARD)
    Path("cavity.json").write_text("mine")
    before = contents()
    yield
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("export mine.toml --to c --name f -o network.json", "one of the inputs"),
        ("export mine.toml --to python --name f -o here/mine.toml", "one of the inputs"),
        ("export network.json --to c --name f -o weights.c", "one of the inputs"),
        ("export mine.toml --to c --name f -o a/final.nc", "would replace another file"),
        ("simplify mine.toml --range 0:1 -o here/network.json", "one of the inputs"),
        ("simplify network --case taylor_green --closure mine.toml -o network.json", "one of the inputs"),
        ("simplify mine.toml --samples fast_candidates.csv -o fast.json", "one of the inputs"),
        ("simplify mine.toml --range 0:1 -o a/summary.json", "belongs to the run"),
        ("dump a -o a/checkpoint.npz", "belongs to the run"),
        ("dump start.nc -o link/series.csv", "belongs to the run"),
        (f"{RUN} --out a --overwrite --set initial.run=a", "one of the inputs"),
        (f"{RUN} --out link --overwrite --set initial.run=start.nc", "one of the inputs"),
        (f"{RUN} --out a --overwrite --set initial.run=link/snapshot_00000.nc", "one of the inputs"),
        (f"{RUN} --out a --resume --set initial.run=a", "the run had no initial.run"),
        ("train recipe.toml --out . --overwrite", "one of the inputs"),
        ("train recipe.toml --set name=mine --out . --overwrite", "one of the inputs"),
        ("train recipe.toml --set name=network --out . --overwrite", "one of the inputs"),
        ("score none --board scoreboard.toml --out . --overwrite", "keeps its rivals' scores here"),
        ("validate cavity --out .", "holds earlier results"),
    ],
)
def test_a_command_refuses(command, files, line, cause):
    status, printed = command(*line.split())
    assert (status, cause in printed) == (2, True), printed


@pytest.mark.slow
def test_python_functions_refuse(files):
    from_a = SETTINGS | {"initial.run": "a"}
    for write in (
        lambda: solver.export("mine.toml", "network.json", "c", "f"),
        lambda: surrogate_net.export(surrogate_net.load("network.json"), "network.json", "python", "f"),
        lambda: solver.run(solver.load_case("taylor_green", from_a), out="a", overwrite=True),
        lambda: assert_matches_baseline("taylor_green", "start.nc", update=True, settings=from_a),
    ):
        with pytest.raises(InputError, match=r"one of the inputs|would replace another file"):
            write()


def test_a_model_may_be_saved_where_it_came_from(tmp_path):
    surrogate_net.Network.random([2, 3, 1]).save(path := tmp_path / "model.json")
    surrogate_net.load(path).with_names(["a", "b"]).save(path)
    assert surrogate_net.load(path).input_names == ("a", "b")
