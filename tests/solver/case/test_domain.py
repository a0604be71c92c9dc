import numpy as np
import pytest

from solver import InputError, Simulation, load_case
from solver.backends.cpu import routine
from solver.case.files import shipped_names
from solver.grid.meshing import grid_of

INFLOW = {"kind": "inflow", "u": 1}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"boundaries__x_low": "wall"}, "x_low is wall and x_high is periodic"),
        ({"boundaries": {"x": "wall", "x_low": "slip"}}, "conflicts with x_low"),
        ({"boundaries__y": {"kind": "wall", "v": 1}}, "y_low: a wall can only move along itself"),
        ({"boundaries__y": {"kind": "slip", "u": 1}}, "takes no velocity"),
        ({"boundaries__x": "wall", "forcing__bulk_velocity": [1, 0, 0]}, "conflicts with the forcing"),
        ({"boundaries__z": "wall", "grid__cells": [8, 8, 1]}, "one cell must be periodic"),
        ({"boundaries": {"x_low": INFLOW, "x_high": "wall"}}, "net volume of 8 per unit time enters a closed box"),
        ({"bodies": [{"shape": "cylinder", "diameter": 1, "centre": [4, 1]}]}, "x = 3.5 to 4.5, outside the domain"),
        ({"bodies": [{"shape": "box", "centre": [1.5, 1], "size": [1, 0.1], "angle": 30}]}, "thinner than the cells"),
        ({"bodies": [{"shape": "sphere", "size": [1, 1]}]}, "a sphere needs diameter"),
        ({"grid__cells": [60_000] * 3}, "GB of memory"),
        ({"grid__stretch__y": "sin(4*s)"}, "rise or fall steadily"),
        ({"grid__stretch__y": {"fine": [1, 3], "share": 0.5}}, "must be a part of the axis"),
        ({"statistics__probes": [[1, 5, 1]]}, "outside the domain"),
    ],
)
def test_an_impossible_case_is_refused_before_anything_is_compiled(case, monkeypatch, settings, cause):
    monkeypatch.delattr(routine, "load_module")
    with pytest.raises(InputError, match=cause):
        Simulation(case(**settings))


def test_a_fine_stretch_is_uniform_and_the_cells_around_it_grow_smoothly(case):
    stretch = {"grid__stretch__x": {"fine": [0, 0.5], "share": 0.4}, "grid__origin": [-1, 0, 0]}
    edges = grid_of(case(grid__cells=[50, 4, 4], **stretch)).edges(0)
    np.testing.assert_allclose(edges[np.abs(edges - 0.25) < 0.2501], np.linspace(0, 0.5, 21), atol=1e-12)
    np.testing.assert_allclose(edges[[0, -1]], [-1, 2])
    assert np.abs(np.diff(np.log(np.diff(edges)))).max() < 0.15


@pytest.mark.parametrize("name", shipped_names("case"))
def test_each_shipped_case_loads_and_its_cells_grow_slowly(name):
    grid = grid_of(load_case(name))
    assert max(np.abs(np.diff(np.log(grid.widths(axis, halo=True)))).max() for axis in range(3)) < 0.15
