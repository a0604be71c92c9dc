import tomllib

import numpy as np
import pytest

import solver
from solver.flow.equations import advective_flux
from solver.training.data import Table
from solver.training.filtering import coarse_flux, coarse_velocity
from solver.training.fitting import fit, split
from solver.training.recipe import load_recipe


@pytest.mark.parametrize("ratio", [2, 3, 4])
def test_filtered_fluxes_give_exactly_the_change_of_the_filtered_velocity(flow, ratio):
    fine = flow((12, 24, 36), fluid__viscosity=0, initial__noise=1)
    rates = fine.momentum.acceleration(fine.velocity, fine.modelled)
    for i in range(3):
        expected = 0
        for j in range(3):
            flux = coarse_flux(
                fine.stencils.evaluate([advective_flux(fine.stencils, i, j)], fine.state)[0], i, j, ratio
            )
            change = flux - np.roll(flux, 1, j) if i == j else np.roll(flux, -1, j) - flux
            expected -= change / (ratio * fine.grid.spacing(j))
        np.testing.assert_allclose(coarse_velocity(fine.grid.view(rates[i]), i, ratio), expected, atol=1e-12)


def test_the_fit_finds_the_mean_dissipation_under_noise():
    rng = np.random.default_rng(0)
    inputs, capacity = rng.uniform(-1, 1, (60_000, 3)), rng.exponential(size=60_000)
    truth = 0.4 + 0.3 * inputs[:, 1]
    table = Table(inputs, capacity, truth * capacity + rng.normal(size=60_000), np.arange(60_000) // 1000)
    trial = fit(load_recipe("network", {"fit.steps": 1500, "fit.batch": 1024}), [4], *split(table, 4))
    assert np.sqrt(np.mean((trial.network.predict(inputs)[:, 0] - truth) ** 2)) < 0.03
    assert trial.validation_loss < -1.1


def test_a_small_recipe_gives_a_closure_that_runs(command, tmp_path):
    settings = [
        "data.settings={grid.cells=[32,32,32], time.end=6}",
        "data.ratios=[2]",
        "fit={hidden=[[2],[12]], steps=400, batch=512}",
        "surrogate={tolerance=0.05, runs=[{grid.cells=[16,16,16], time.end=6}]}",
    ]
    assert command("train", "network", *(f"--set={setting}" for setting in settings), "--out", "new")[0] == 0
    losses = tomllib.loads((tmp_path / "new/network.toml").read_text(encoding="utf-8"))["training"]["validation_loss"]
    assert len(losses) == 2
    chosen = losses[repr(solver.closures.definition.load_closure("new/network.toml").network)]
    assert chosen == pytest.approx(min(losses.values()), rel=0.002)
    case = {"grid.cells": [16, 16, 16], "time.end": 6, "closure.tolerance": 0.05}
    result = solver.run("taylor_green", closure="new/network.toml", settings=case)
    assert result.series["model_dissipation"][-1] > 1e-4
    assert result.summary["exact_from_step"] is None


def test_a_ratio_that_does_not_divide_the_grid_is_refused_before_the_run(command):
    status, printed = command("train", "network", "--set", "data.ratios=[7]")
    assert (status, "7 must divide" in printed) == (2, True)
