"""The axes that statistics and the dynamic coefficient are averaged over."""

import shutil

import numpy as np
import pytest

import solver
from solver.case.files import shipped_names
from solver.physics.homogeneity import geometric_axes, has_shell_spectra, homogeneous_axes

BOX = {"grid": {"cells": [24, 30, 20], "origin": ["-pi", "-pi", "-pi"], "size": ["2*pi", "2*pi", "2*pi"]}}
JET, BLOB = "0.5 - 0.5 * tanh(5 * (abs(y) - 1))", "exp(-2 * (x**2 + y**2))"
PROFILE, WAVE = "1.5 * (1 - (y / pi)**2)", "(1 - (y / pi)**2) * sin(2 * z)"
SLIP, WALLS = {"boundaries": {"y": "slip"}}, {"boundaries": {"y": "wall"}}
CHANNEL = WALLS | {"forcing": {"bulk_velocity": [1, 0, 0]}}


def vortices(k, envelope="1"):
    return {
        "u": f"sin({k}*x) * cos({k}*y) * cos({k}*z) * {envelope}",
        "v": f"-cos({k}*x) * sin({k}*y) * cos({k}*z) * {envelope}",
    }


STARTS = {
    "rest": ({}, {"noise": 1}, "xyz"),
    "uniform": ({"grid__stretch": {"x": "s + 0.1 * sin(2*pi*s)"}}, {"u": "0.1 + 0 * x * y * z"}, "xyz"),
    "taylor_green": ({}, vortices(1), "xyz"),
    "finer_taylor_green": ({}, vortices(3) | {"w": 2}, "xyz"),
    "plane_taylor_green": ({}, {"u": "sin(x) * cos(y)", "v": "-cos(x) * sin(y)"}, "xyz"),
    "jet": ({}, {"u": JET, "noise": 0.3}, "xz"),
    "excited_jet": ({}, {"u": f"({JET}) * (1 + 0.1 * cos(z))", "v": "0.3 * sin(x) * exp(-y**2)"}, "xz"),
    "jet_along_z": ({}, {"w": JET.replace("y", "x")}, "yz"),
    "weak_wake": ({}, {"u": "10 - 0.01 * exp(-4 * y**2)"}, "xz"),
    "oblique_jet": ({}, {"u": "exp(2 * cos(x - y))", "v": "exp(2 * cos(x - y))"}, "z"),
    "round_jet": ({}, {"u": "0.5 - 0.5 * tanh(5 * (sqrt(y**2 + z**2) - 0.7))"}, "x"),
    "two_mixing_layers": ({}, {"u": "tanh(8 * cos(y))", "v": "0.05 * sin(x)"}, "xz"),
    "mixing_layer": (SLIP, {"u": "tanh(4 * y)", "w": "0.1 * sin(x) * exp(-y**2)"}, "xz"),
    "kolmogorov": ({}, {"u": "sin(4 * y)"}, "xz"),
    "vortex": ({}, {"u": f"5 - y * {BLOB}", "v": f"x * {BLOB}"}, "z"),
    "vortex_ring": ({}, {"u": f"x*z * {BLOB} * exp(-z**2)", "w": f"(1 - 2*x**2 - 2*y**2) * {BLOB} * exp(-z**2)"}, ""),
    "layer_of_eddies": ({}, vortices(4, "exp(-z**2)"), "xy"),
    "eddies_of_two_strengths": ({}, vortices(4, "(2 + tanh(8 * sin(y)))"), "xz"),
    "channel_with_waves": (CHANNEL, {"u": f"{PROFILE} + 0.5 * {WAVE} * cos(x)", "w": "0.3 * sin(x)"}, "xz"),
    "channel_with_streaks": (CHANNEL, {"u": f"{PROFILE} + 0.6 * {WAVE}"}, "xz"),
    "channel_with_several": (CHANNEL, {"u": "1 + 0.1 * (sin(z) + sin(2*z))", "v": "0.2 * sin(x) * cos(z)"}, "xz"),
    "channel_from_rest": (CHANNEL, {"u": WAVE, "w": "0.5 * sin(x)"}, "xz"),
    "decaying_channel": (WALLS, {"u": f"{PROFILE} + 0.6 * {WAVE}"}, "xz"),
    "shallow_jet": (WALLS, {"u": JET.replace("y", "z")}, "x"),
    "shallow_kolmogorov": (WALLS, {"u": WAVE}, "x"),
    "shallow_mixing_layers": (CHANNEL, {"u": "1 + 0.5 * tanh(8 * cos(z))"}, "x"),
}


def letters(case):
    return "".join("xyz"[axis] for axis in homogeneous_axes(case))


@pytest.mark.parametrize("name", STARTS)
@pytest.mark.parametrize("cells", [[24, 30, 20], [160, 256, 48]])
def test_an_axis_is_homogeneous_only_if_the_start_is(case, name, cells):
    keys, initial, expected = STARTS[name]
    made = case(grid=BOX["grid"] | {"cells": cells}, **keys, initial=initial)
    assert letters(made) == expected
    assert has_shell_spectra(made) == (expected == "xyz" and made.is_plain_box)


@pytest.mark.parametrize(
    ("face", "expected"),
    [
        ({"kind": "wall", "u": "sin(t)"}, "xz"),
        ({"kind": "wall", "u": "1 + 0.01 * sin(z)"}, "x"),
        ({"kind": "wall", "w": "sin(x) * max(t - 30, 0)"}, "z"),
        ({"kind": "wall", "w": "sin(x - 2 * t)"}, "xz"),
        ({"kind": "inflow", "v": "exp(-x**2) * sin(3 * t)"}, "z"),
        ({"kind": "inflow", "v": "exp(-x**2 - z**2)"}, ""),
    ],
)
def test_and_only_if_the_boundaries_are_in_the_mean(case, face, expected):
    assert letters(case(**BOX, boundaries={"y_low": face, "y_high": "outflow"}, time={"end": 40})) == expected


def test_the_shipped_cases_keep_their_periodic_axes():
    cases = list(map(solver.load_case, shipped_names("case")))
    assert len(cases) > 5
    assert list(map(homogeneous_axes, cases)) == list(map(geometric_axes, cases))


def test_a_formula_may_be_singular_between_the_grids_points(case):
    grid = {"cells": [4, 202, 202], "origin": [0, -50.5, -50.5], "size": [1, 101, 101]}
    assert letters(case(grid=grid, initial__u="(1 - exp(-y**2 - z**2)) / (y**2 + z**2)")) == "x"


def test_given_axes_decide(case):
    assert letters(case(**BOX, initial__u=JET, statistics__axes=["y", "x"])) == "xy"
    assert letters(case(grid__cells=[4, 5, 1], statistics__axes=[])) == "z"
    assert not has_shell_spectra(case(statistics__axes=["x", "z"]))


def test_a_jet_is_not_averaged_across_in_its_run_its_dump_or_a_run_that_starts_from_it(case, tmp_path):
    keys = {"statistics": {"start": 0, "every": 1}, "closure__name": "dynamic", "output__report": False, **BOX}
    first = solver.run(case(**keys, initial={"u": JET, "noise": 0.01}), out=tmp_path / "first")
    second = solver.run(case(**keys, initial__run=str(first.folder)), out=tmp_path / "second")
    third = solver.run(case(**keys, initial__run=str(second.folder)))
    for result in (first, second, third):
        assert result.statistics.u.dims == ("y",)
        assert result.statistics.u.max() > 0.95
        assert result.statistics.uu.max() < 2e-3
        found = solver.dump(result, ["dynamic_coefficient"])
        np.testing.assert_allclose(found["nu_t"], result.fields.nu_t.to_numpy().ravel(), atol=1e-15)
        assert np.ptp(found["dynamic_coefficient"]) > 0
    first.fields.drop_attrs().to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    assert letters(case(**keys, initial__run=str(tmp_path / "foreign.nc"))) == "xz"


def test_a_run_keeps_its_axes_when_its_start_is_gone(case, tmp_path):
    keys = {"statistics": {"start": 0, "every": 1}, "closure__name": "dynamic", "output__report": False, **BOX}
    start = solver.run(case(**keys, initial={"u": JET, "noise": 0.01}), out=tmp_path / "start").folder
    made = case(**keys, initial__run=str(start))
    whole = solver.run(made, settings={"time.steps": 6})
    solver.run(made, out=tmp_path / "parts")
    shutil.rmtree(start)
    parts = solver.run(made, settings={"time.steps": 6}, out=tmp_path / "parts", resume=True)
    assert parts.summary["case"]["statistics"]["axes"] == ["x", "z"]
    assert parts.statistics.equals(whole.statistics)
    np.testing.assert_allclose(solver.dump(parts)["nu_t"], whole.fields.nu_t.to_numpy().ravel(), atol=1e-15)
