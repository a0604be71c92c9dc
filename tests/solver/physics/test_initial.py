import numpy as np
import pytest

import solver
from solver import InputError, Simulation
from solver.grid.meshing import grid_of
from solver.grid.spectra import Shells
from solver.physics.homogeneity import homogeneous_axes
from solver.physics.initial import initial_velocity


def test_a_start_from_a_spectrum_has_that_spectrum(case):
    table = {"wavenumbers": [4, 40], "energy": [1, 0.01]}
    simulation = Simulation(case(grid__cells=[18, 14, 20], initial__spectrum=table))
    shells = Shells(simulation.grid)
    k, found = shells.wavenumbers, shells(map(simulation.grid.view, simulation.velocity))
    np.testing.assert_allclose(found, np.where(k < 4, (k / 4) ** 4, (k / 4) ** -2.0), rtol=1e-10)
    assert found.sum() * k[0] == pytest.approx(simulation.measure().kinetic_energy)


def test_a_start_from_an_earlier_run_on_another_grid(case, tmp_path):
    start = {"u": "sin(pi*z/2) * y*(2 - y)", "w": "cos(2*pi*x/3 + 1) * y*(2 - y)"}
    walls = {"boundaries__y": "wall", "time__steps": 0, "output__report": False}
    solver.run(case(**walls, grid__cells=[40, 50, 44], grid__stretch__y="tanh(2*s - 1)", initial=start), out=tmp_path)
    found, expected = (solver.run(case(**walls, initial=keys)).fields for keys in ({"run": str(tmp_path)}, start))
    assert np.abs(found.u - expected.u).max() < 0.005
    assert np.abs(found.w - expected.w).max() < 0.005
    with pytest.raises(InputError, match="another box: its x runs from 0 to 3"):
        solver.run(case(**walls, grid__size=[4, 2, 4], initial__run=str(tmp_path)))


def test_the_default_channel_start_stays_turbulent():
    settings = {"grid.cells": [24, 32, 24], "time.end": 80, "statistics.start": 60}
    summary = solver.run("channel_180", closure="none", settings=settings).summary
    assert summary["re_tau"] > 150  # laminar flow would have 92
    assert summary["peak_u_rms_plus"] > 2


def test_noise_from_a_formula_is_confined_and_breaks_homogeneity(case):
    uniform, confined = (case(initial__noise=noise) for noise in ("1/4", "select(x < 0.75, 0.25, 0)"))
    grid = grid_of(uniform)
    for i, (everywhere, found) in enumerate(
        zip(*(initial_velocity(c, grid) for c in (uniform, confined)), strict=True)
    ):
        np.testing.assert_array_equal(found, everywhere * grid.along(0, grid.positions(i)[0] < 0.75))
    assert (uniform.initial.noise, homogeneous_axes(uniform), homogeneous_axes(confined)) == (0.25, (0, 1, 2), (1, 2))
    with pytest.raises(InputError, match=r"initial\.noise is not finite"):
        initial_velocity(case(initial__noise="sqrt(x - 1)"), grid)
