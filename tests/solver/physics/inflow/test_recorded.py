import numpy as np
import pytest
import xarray

import solver
from surrogate_net.errors import InputError

TIMES = 5 + np.linspace(0, 1, 161) ** 1.2 * 8


def wave(y, z, t):
    return 0.1 * np.sin(2 * np.pi * (z / 3 - t / 2)) * y * (2 - y)


@pytest.fixture
def planes(tmp_path):
    """Write a travelling wave in a file as a user's own might be, with all components at the same points."""

    def write(change=lambda data: data):
        y, z = xarray.DataArray(np.linspace(0, 2, 61), dims="y"), xarray.DataArray(np.arange(90) / 30, dims="z")
        time = xarray.DataArray(TIMES, dims="time")
        values = wave(y, z, time - 5)
        data = xarray.Dataset({"u": y + values, "v": 2 * values, "w": -values}, {"time": time, "y": y, "z": z})
        data["z"].attrs["period"] = 3.0
        change(data).to_netcdf(tmp_path / "planes.nc", engine="h5netcdf")
        return {"recorded": str(tmp_path / "planes.nc")}

    return write


def test_planes_are_read_on_another_grid_at_other_times(inflow, planes):
    simulation = inflow(planes(), u=0, grid__stretch__y="tanh(2*s - 1)", grid__size=[0.4, 2, 6])
    for time in (0.0, 0.013, 3.21, 8.0):
        simulation.boundaries.advance(time, 0.0)
        for i, factor in enumerate((1, 2, -1)):
            _, y, z = np.ix_(*simulation.grid.face_positions(0, 0, i))
            expected = factor * wave(y, z, time) + y * (i == 0)
            np.testing.assert_allclose(simulation.velocity[i].boundary.get(0, 0), expected, atol=3e-4)


def test_a_formula_replaces_the_mean_and_the_planes_can_move_past_a_body(inflow, planes):
    step = {"shape": "box", "size": [0.4, 1], "centre": [0.2, 0.5]}
    simulation = inflow(planes() | {"shift": [0, 1, 0]}, u=3, bodies=[step], grid__size=[0.4, 3, 3])
    _, y, z = np.ix_(*simulation.grid.face_positions(0, 0, 0))
    np.testing.assert_allclose(simulation.velocity[0].boundary.get(0, 0), (3 + wave(y - 1, z, 0)) * (y > 1), atol=3e-4)


def test_a_recorded_change_of_flux_is_taken_out(inflow, planes, sampled):
    pulsing = planes(lambda data: data.assign(u=data["u"] + np.sin(data["time"]) * data["y"] ** 2))
    u = sampled(inflow(pulsing, u=0), np.arange(8.0))[0]
    assert np.abs(u.sum(axis=(1, 2))).max() < 1e-12 < u.std()


def test_a_repeat_has_no_jump(inflow, planes, sampled):
    simulation = inflow(planes() | {"repeat": True}, time__end=100)
    u = sampled(simulation, np.arange(7, 17, 0.01))[0]
    assert np.abs(np.diff(u, axis=0)).max() < 0.01
    np.testing.assert_allclose(sampled(simulation, [1 + 2 * 7.6]), sampled(simulation, [1.0]), atol=1e-12)


def test_a_run_that_outlasts_the_planes_is_refused(inflow, planes):
    with pytest.raises(InputError, match="it lasts 8, and the run goes on to t = 9"):
        inflow(planes(), time__end=9)
    with pytest.raises(InputError, match="repeat = true"):
        inflow(planes()).boundaries.advance(8.1, 0.1)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda data: data.drop_vars("w"), {}, "it has no 'w'"),
        (lambda data: data.rename(y="x"), {}, "needs planes across x"),
        (lambda data: data.isel(time=[0, 1]), {}, "at least 4 planes"),
        (lambda data: data.isel(time=slice(None, None, -1)), {}, "rising times"),
        (lambda data: data.where(data["time"] < 12), {}, "not finite"),
        (lambda data: data.assign(u=-data["u"]), {}, "must enter the box"),
        (lambda data: data, {"grid__size": [0.4, 2, 4]}, "must be a multiple"),
        (lambda data: data, {"grid__size": [0.4, 3, 3]}, "covers y = 0 to 2"),
    ],
)
def test_planes_that_do_not_fit_are_refused(inflow, planes, change, settings, message):
    with pytest.raises(InputError, match=message):
        inflow(planes(change), u=0, **settings)


@pytest.mark.parametrize("contents", [None, b"", b"y,u\n", b"CDF\x02\x00\x00"])
def test_a_missing_or_damaged_file_is_refused(inflow, tmp_path, contents):
    if contents is not None:
        (tmp_path / "plane_0.nc").write_bytes(contents)
    with pytest.raises(InputError, match=r"plane_0\.nc: (No such|not a whole)"):
        inflow({"recorded": str(tmp_path)})


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_runs_own_planes_come_back_on_its_grid(case, tmp_path, axis):
    letter, speed, walls = "xyz"[axis], "uvw"[axis], "xyz"[axis - 1]
    common = {f"boundaries__{walls}": "wall", "time__dt": 0.01, "time__steps": 5, "output__report": False}
    start = {f"initial__{speed}": 1, "initial__noise": 0.2, "forcing__bulk_velocity": np.eye(3)[axis].tolist()}
    first = case(**common, **start, output__planes=[{letter: 1}])
    fields = solver.run(first, device="numpy", out=tmp_path).fields
    faces = {f"boundaries__{letter}_low": {"kind": "inflow", "turbulence": {"recorded": str(tmp_path)}}}
    second = solver.Simulation(case(**common, **faces, **{f"boundaries__{letter}_high": "outflow"}), device="numpy")
    for _ in range(5):
        second.advance(0.01)
    place = fields[f"{letter}_face"].sel({f"{letter}_face": 1}, method="nearest").item()
    for i, name in enumerate("uvw"):
        expected = fields[name].interp({letter + "_face" * (i == axis): place}).to_numpy().T
        np.testing.assert_allclose(second.velocity[i].boundary.get(axis, 0).squeeze(axis), expected, atol=1e-10)
