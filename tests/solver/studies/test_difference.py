from itertools import combinations

import numpy as np
import pytest
from scipy.signal import lfilter

import solver
from solver.runs.statistics.sampling import time_mean
from solver.runs.stored import Record


@pytest.fixture(scope="module")
def fields():
    return solver.run("taylor_green", closure="smagorinsky", settings={"grid.cells": [8, 9, 10], "time.end": 1}).fields


def changed(fields, name, change):
    copy = fields.copy(deep=True)
    copy[name].values[1, 2, 3] += change
    return copy


def test_the_measure_is_the_largest_difference_over_the_rms(fields):
    difference = solver.diff(fields, changed(fields, "v", 1e-6))
    assert difference.fields["v"] == pytest.approx(1e-6 / np.sqrt(np.mean(fields.v.values**2)), rel=1e-5)
    assert difference.fields["u"] == 0


def test_the_mean_pressure_does_not_count(fields):
    assert solver.diff(fields, fields.assign(p=fields.p + 5)).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("alter", "tolerance", "status", "message"),
    [
        (lambda f: changed(f, "nu_t", 1e-6), 1e-3, 0, "OK"),
        (lambda f: changed(f, "nu_t", 1e-6), 1e-6, 1, "too large"),
        (lambda f: changed(f, "p", np.nan), 1e9, 1, "p holds NaN or infinity in the second run"),
        (lambda f: f.assign_coords(time=1.001), 1e9, 1, "the times differ"),
        (lambda f: f.isel(z=slice(5)), 1e9, 1, "the grids differ"),
        (lambda f: f.assign_coords(y=2 * f.y), 1e9, 1, "the grids differ"),
        (lambda f: f.drop_vars("w"), 1e9, 2, "b.nc: not the fields of a run"),
    ],
)
def test_the_command_says_what_differs(command, fields, alter, tolerance, status, message):
    fields.to_netcdf("a.nc")
    alter(fields).to_netcdf("b.nc")
    found, printed = command("diff", "a.nc", "b.nc", "--tolerance", tolerance)
    assert found == status
    assert message in printed


def test_each_field_may_have_its_own_tolerance(fields):
    other = changed(changed(fields, "nu_t", 1e-6), "u", 1e-7)
    assert solver.diff(fields, other, {"nu_t": 1e-3, "default": 1e-6}).passed
    assert not solver.diff(fields, other, {"nu_t": 1e-3}).passed
    with pytest.raises(solver.InputError, match="Did you mean 'nu_t'"):
        solver.diff(fields, other, {"nut": 1})


@pytest.mark.slow
def test_statistics_agree_between_seeds_and_differ_between_flows(command):
    small = ["--set", "grid.cells=[12,12,12]", "--set", "time.end=300", "--set", "output.report=false"]
    for out, setting in {"a": "seed=1", "b": "seed=2", "c": "forcing.power=0.3", "d": "time.steps=3"}.items():
        command("run", "forced_turbulence", "--closure", "smagorinsky", *small, "--set", setting, "--out", out)
    assert command("diff", "a", "b")[0] == 1
    status, printed = command("diff", "a", "b", "--statistics")
    assert (status, "kinetic_energy" in printed, "uv_model" in printed) == (0, True, True), printed
    assert command("diff", "a", "b", "--statistics", "--tolerance", 0.1)[0] == 1
    assert command("diff", "a", "c", "--statistics")[0] == 1
    assert "only one run has" in command("diff", "a", "d", "--statistics")[1]
    assert "neither run has" in command("diff", "d", "d", "--statistics")[1]


def record(shear):
    """A run whose only figures are the mean of `shear` and a multiple of it."""
    steps = np.ones(len(shear))
    mean, error = time_mean(shear, steps)
    summary = {
        "wall_shear": mean,
        "friction_coefficient": 2 * mean,
        "sampling_errors": {"wall_shear": error, "friction_coefficient": 2 * error},
        "time": steps.sum(),
        "case": {"precision": "float64", "statistics": {"start": 0}},
    }
    return Record({"time": steps.cumsum(), "dt": steps, "wall_shear": shear}, summary, None, None)


def wall_shears(runs, steps):
    """They fluctuate by 3%, with a correlation time of 50 steps."""
    lag = np.exp(-1 / 25)
    values = lfilter([1], [1, -2 * lag, lag**2], np.random.default_rng(0).normal(size=(runs, steps + 500)))[:, 500:]
    return 1 + 0.03 * values / values.std()


def test_windows_of_four_correlation_times_seldom_fail_honest_pairs():
    pairs = wall_shears(1200, 200).reshape(600, 2, -1)
    assert np.mean([not solver.diff_statistics(record(a), record(b)).passed for a, b in pairs]) <= 0.02


def test_long_windows_catch_a_tenth_more_friction_and_pass_honest_pairs():
    pairs = wall_shears(200, 2000).reshape(100, 2, -1)
    assert sum(solver.diff_statistics(record(a), record(b)).passed for a, b in pairs) >= 98
    assert sum(not solver.diff_statistics(record(a), record(1.1 * b)).passed for a, b in pairs) >= 98


@pytest.mark.slow
def test_momentum_that_the_noise_gave_and_the_flow_conserves_is_a_sampling_error():
    settings = {
        "grid.cells": [8, 9, 10],
        "time.steps": 20,
        "statistics": {"start": 0, "every": 1},
        "initial.noise": 0.3,
    }
    settings |= {"initial.u": "1", "initial.v": "0", "initial.w": "0"}
    runs = [solver.run("taylor_green", closure="smagorinsky", settings=settings | {"seed": seed}) for seed in range(8)]
    chance = [run.statistics[name] - mean for run in runs for name, mean in zip("uvw", (1, 0, 0), strict=True)]
    assert runs[0].statistics.u_error.item() == pytest.approx(np.sqrt(np.mean(np.square(chance))), rel=0.3)
    assert all(solver.diff_statistics(*pair).fields["u"] < 4 for pair in combinations(runs, 2))
    faster = solver.run("taylor_green", closure="smagorinsky", settings=settings | {"initial.u": "1.2"})
    assert solver.diff_statistics(runs[0], faster).fields["u"] > 4
