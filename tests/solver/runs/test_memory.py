import tracemalloc

import pytest

import solver
from solver.grid.meshing import grid_of
from solver.physics.closures.definition import load_closure
from solver.runs.devices import open_device
from solver.runs.memory import needed_bytes

AVERAGED = {"statistics.start": 0, "statistics.every": 1}
WALLS = {f"boundaries.{axis}": "wall" for axis in "xy"}
CASES = {
    "a long prime axis": ([8191, 4, 1], {}),
    "short rows": ([2, 8000, 1], AVERAGED),
    "two planes": ([200, 200, 2], {}),
    "a stretched axis": ([600, 4, 1], {"grid.stretch.x": "s + s**2"}),
    "statistics of every cell": ([200, 200, 1], AVERAGED | WALLS),
    "scalars": ([200, 200, 1], AVERAGED | WALLS | {f"scalars.c{n}.diffusivity": 0.1 for n in range(6)}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_run_takes_no_more_than_was_checked_and_not_far_less(name, tmp_path):
    cells, settings = CASES[name]
    common = {"grid.cells": cells, "time.steps": 1, "time.dt": 1e-9, "output.report": False}
    case = solver.load_case("taylor_green", common | settings, closure="none")
    solver.run(case, threads=1, out=tmp_path / "compiling")
    tracemalloc.start()
    try:
        solver.run(case, threads=1, out=tmp_path / "measured")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < needed_bytes(case, grid_of(case), load_closure("none"), open_device("cpu")) < 3.5 * peak
