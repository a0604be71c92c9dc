import tomllib

import numpy as np
import pytest
import xarray

import solver
from solver.physics.closures.definition import load_closure
from solver.studies.explaining import formula_beside
from solver.studies.scoring.resources import Resources
from solver.studies.training import calibration, training
from solver.studies.training.data import Table, gather
from solver.studies.training.fitting import fit, split
from solver.studies.training.recipe import load_recipe
from solver.studies.training.snapshots import filtered_rows, read_velocity

pytestmark = pytest.mark.slow

CLOSURE = """
[closure]
outputs = ["c"]
viscosity = "0.1 * exp(gain) * delta**2 * strain * c"
definitions.gain = 0
inputs = { rotation = "ww / (ss + ww + 1e-20)", reynolds = "strain / (strain + 100 * nu / delta**2)" }
[fit]
hidden = [[2], [6]]
steps = 400
batch = 512
[surrogate]
tolerance = 0.05
runs = [{ grid.cells = [12, 10, 14], time.end = 6 }]
"""
RUN = """
[data]
case = "taylor_green"
settings = { grid.cells = [24, 20, 28], time.end = 6, initial.noise = 0.2, initial.noise_scale = 1 }
ratios = [2]
snapshot_every = 0.75
"""
CALIBRATION = """
[calibration]
board = "board.toml"
cases.coarse.scale = 0.02
terms = ["rotation"]
constants = ["gain"]
spread = 1.0
members = 6
iterations = 3
"""
BOARD = """
rivals = ["none"]
[[flows]]
case = "taylor_green"
uncertainty = 0.001
settings = { time.end = 6 }
fine = { closure.name = "smagorinsky" }  # a twin, which the recipe's formulas can match
calibration.coarse = { grid.cells = [12, 10, 14] }
validation.other = { grid.cells = [10, 10, 14] }
"""


@pytest.fixture
def recipe(tmp_path):
    def write(text):
        (folder := tmp_path / "my [recipes]").mkdir(exist_ok=True)
        (folder / "board.toml").write_text(BOARD)
        (folder / "mine.toml").write_text(text + CLOSURE)
        return folder / "mine.toml"

    return write


def record(path):
    return tomllib.loads(path.read_text(encoding="utf-8"))["training"]


def test_the_fit_finds_the_mean_dissipation_under_noise():
    rng = np.random.default_rng(0)
    plan, _ = load_recipe("network", {"fit.steps": 1500, "fit.batch": 1024})
    inputs, capacity = rng.uniform(-1, 1, (60_000, len(plan.closure.inputs))), rng.exponential(size=60_000)
    truth = 0.4 + 0.3 * inputs[:, 1]
    table = Table(inputs, capacity, truth * capacity + rng.normal(size=60_000), np.arange(60_000) % 4 == 0)
    trial = fit(plan, [4], *split(table))
    assert np.sqrt(np.mean((trial.network.predict(inputs)[:, 0] - truth) ** 2)) < 0.03
    assert trial.validation_loss < -1.1


def test_a_small_recipe_is_stopped_resumed_and_gives_a_better_closure(command, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("solver.studies.reports.timing.ROUNDS", 2)
    path, batches, real = recipe(RUN), [], calibration.misfits
    assert command("train", path, "--out", "plain", "--set", "formula.budget=1")[0] == 0
    assert formula_beside("plain/mine.toml", load_closure("plain/mine.toml")).network is None
    losses = record(tmp_path / "plain/mine.toml")["validation_loss"]
    assert len(losses) == 2
    assert losses[repr(load_closure("plain/mine.toml").network)] == pytest.approx(min(losses.values()), rel=0.002)

    def stop_once(label, *more):
        batches.append(label)
        if len(batches) == 2:
            raise KeyboardInterrupt
        return real(label, *more)

    monkeypatch.setattr(calibration, "misfits", stop_once)
    status, printed = command("train", recipe(RUN + CALIBRATION), "--threads", 1)
    assert (status, "go on with --resume" in printed) == (130, True)
    for finished in ("solver.studies.training.snapshots.run", "solver.studies.training.training.fit"):
        monkeypatch.setattr(finished, None)
    assert command("train", path, "--threads", 1, "--resume")[0] == 0
    assert [label[-6:] for label in batches] == ["1 of 3", "2 of 3", "2 of 3", "3 of 3"]
    assert "earlier results" in command("train", path, "--resume")[1]

    made = tmp_path / "runs/mine_closure/mine.toml"
    assert record(made)["recipe"]["calibration"][0]["board"] == "board.toml"
    assert record(made)["calibration"][0]["refit_error"] < 0.05
    assert float(load_closure(made).formulas.definitions["gain"]) != 0
    scores = solver.score(["plain/mine.toml", made], groups=["coarse"], board=path.with_name("board.toml"), threads=1)
    before, after = (scores.scores[str(name)]["coarse"]["error"] for name in ("plain/mine.toml", made))
    assert after < 0.5 * before
    result = solver.run(
        "taylor_green", closure=made, settings={"grid.cells": [12, 10, 14], "closure.tolerance": 0.05, "time.end": 6}
    )
    assert (result.series["model_dissipation"][-1] > 1e-4, result.summary["exact_from_step"]) == (True, None)


def test_stored_snapshots_and_a_table_give_the_rows_that_the_run_does(recipe, tmp_path):
    def table(text):
        return gather(load_recipe(recipe(text))[1], tmp_path / "work", Resources.checked(1))

    direct, folder = table(RUN), tmp_path / "my [recipes]"
    (columns,) = filtered_rows(load_recipe(recipe(RUN))[1].data[0], tmp_path / "work", Resources.checked(1))
    next((tmp_path / "work").glob("fine_*")).rename(folder / "stored")
    stored = table(RUN.replace("snapshot_every = 0.75", 'snapshots = "stored/snapshot_*.nc"'))
    np.testing.assert_allclose(stored.dissipation, direct.dissipation, atol=1e-15)

    damped = table(RUN.replace("time.end = 6", 'time.end = 6, closure.name = "smagorinsky"'))
    assert np.abs(damped.inputs[-100:] - direct.inputs[-100:]).max() > 0.1  # and not the kept rows of the other run

    names = sorted(columns, reverse=True)
    np.savetxt(
        folder / "rows.csv", np.column_stack([columns[n] for n in names]), "%.17g", ";", header=";".join(names).upper()
    )
    tabled = table('[data]\ntable = "rows.csv"\n')
    np.testing.assert_allclose(tabled.inputs, direct.inputs, atol=1e-12)
    assert tabled.held_out.mean() == pytest.approx(0.25, abs=0.01)


def test_another_solvers_snapshot_is_read_by_its_coordinates(flow, tmp_path):
    grid, lines = (
        flow((24, 20, 28)).grid,
        {name: np.arange(n) * 2 * np.pi / n for name, n in zip("XYZ", (50, 60, 70), strict=True)},
    )
    x, y, z = (xarray.DataArray(line, {name: line}, name) for name, line in lines.items())
    data = xarray.Dataset({"U": np.sin(y) + 0 * z * x, "V": np.cos(x + 2 * z) + 0 * y, "W": 0 * x * y * z})
    data.expand_dims(time=[3.0]).isel(Y=slice(None, None, -1)).to_netcdf(tmp_path / "a.nc", engine="scipy")
    u, v, _ = read_velocity(tmp_path / "a.nc", grid)
    np.testing.assert_allclose(u[3, :, 5], np.sin(grid.centres(1)), atol=0.01)
    np.testing.assert_allclose(v[:, 2], np.cos(grid.centres(0)[:, None] + 2 * grid.centres(2)), atol=0.01)
    for changed, cause in [
        (data.assign_coords(X=x / 2), "its x runs from 0 to 3.0"),
        (data.drop_vars("W"), "unknown variable 'w'"),
        (data.expand_dims(time=[1, 2]), "U has the dimensions"),
        (data.where(x > 0), "U .*(NaN|nan|finite)"),
    ]:
        changed.to_netcdf(tmp_path / "b.nc", engine="h5netcdf")
        with pytest.raises(solver.InputError, match=f"b.nc: .*{cause}"):
            read_velocity(tmp_path / "b.nc", grid)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ratios = [2]", "ratios = [7]", "7 must divide"),
        ("ratios = [2]", "grids = [[12, 30, 14]]", "must be coarser"),
        ("ratios = [2]", "", "give a `case` with `ratios`"),
        ("snapshot_every = 0.75", 'snapshots = "absent*.nc"', "no file matches"),
        ("snapshot_every = 0.75", 'table = "a.csv"', "takes no `case`"),
        ('"taylor_green"', '"cylinder"', "without bodies"),
        ("cases.coarse", "cases.other", "unknown calibration case 'other'"),
        ('"rotation"]', '"rotaton"]', "Did you mean 'rotation'"),
        ('["gain"]', '["gian"]', "Did you mean 'gain'"),
        ("members = 6", "members = 2", "need 4 or more"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_run(command, recipe, monkeypatch, old, new, cause):
    monkeypatch.setattr(training, "gather", None)
    status, printed = command("train", recipe((RUN + CALIBRATION).replace(old, new)))
    assert (status, cause in printed) == (2, True), printed


def test_a_setting_reaches_the_only_source_or_a_numbered_one(recipe):
    assert load_recipe(recipe(RUN), {"data.rows": 7})[0].data[0].rows == 7
    assert load_recipe("network", {"data.1.rows": 7})[0].data[1].rows == 7


def test_the_shipped_closure_records_the_shipped_recipe():
    written, closure = load_recipe("network")[0], load_closure("network").formulas
    assert (
        type(written).parse(closure.training["recipe"] | {"closure": written.closure, "meanings": closure.meanings})
        == written
    )
    calibrated = {name: closure.definitions[name] for stage in written.calibration for name in stage.constants}
    expected = written.closure.model_dump() | {"definitions": written.closure.definitions | calibrated}
    assert closure.model_dump(include=set(expected)) == expected
