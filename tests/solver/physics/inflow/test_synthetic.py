import numpy as np
import pytest

import solver
from solver.physics.homogeneity import homogeneous_axes
from surrogate_net.errors import InputError

EDDIES = {"intensity": 0.1, "length": 0.3}
SHAPE = "(y * (2 - y))"
STRESSES = {"uu": f"0.04 * {SHAPE}", "vv": f"0.01 * {SHAPE}", "ww": f"0.02 * {SHAPE}", "uv": f"-0.012 * {SHAPE}"}


def test_the_stresses_are_those_given(inflow, sampled):
    simulation = inflow({"stresses": STRESSES | {"uw": f"0.01 * {SHAPE}"}, "length": 0.3}, grid__cells=[4, 40, 64])
    u, v, w = sampled(simulation)
    y, inner = simulation.grid.centres(1), slice(2, -2)
    faces, shape = simulation.grid.faces(1), y * (2 - y)
    np.testing.assert_allclose(np.mean(u * u, (0, 2))[inner], 0.04 * shape[inner], rtol=0.06)
    np.testing.assert_allclose(np.mean(v * v, (0, 2))[inner], (0.01 * faces * (2 - faces))[inner], rtol=0.06)
    np.testing.assert_allclose(np.mean(w * w, (0, 2))[inner], 0.02 * shape[inner], rtol=0.06)
    v, w = (v + np.roll(v, -1, 1)) / 2, (w + np.roll(w, -1, 2)) / 2
    np.testing.assert_allclose(np.mean(u * v, (0, 2))[inner], -0.012 * shape[inner], rtol=0.15)
    np.testing.assert_allclose(np.mean(u * w, (0, 2))[inner], 0.01 * shape[inner], rtol=0.15)
    assert np.abs(u.mean(axis=0)).max() < 0.03


@pytest.mark.parametrize(("length", "streamwise"), [(0.2, None), (0.4, None), (0.2, 0.8)])
def test_homogeneous_turbulence_has_its_intensity_and_lengths(inflow, sampled, length, streamwise):
    keys = {"intensity": 0.05, "length": length, "streamwise_length": streamwise}
    simulation = inflow(keys, u=2, boundaries__y="periodic", grid__cells=[4, 72, 64], grid__size=[0.4, 7.2, 6.4])
    u, v, w = found = sampled(simulation, 0.04 * np.arange(1200))
    np.testing.assert_allclose(found.std(axis=(1, 2, 3)), 0.1, rtol=0.04)

    def integral_length(values, axis, spacing):
        lags = np.arange(round(3.5 * (streamwise or length if axis == 0 else length) / spacing))
        correlation = [np.mean(values * np.roll(values, lag, axis)) for lag in lags]
        return np.trapezoid(correlation, dx=spacing) / correlation[0]

    assert integral_length(u[:, ::4, ::4], 0, 2 * 0.04) == pytest.approx(streamwise or length, rel=0.2)
    assert integral_length(v[::8], 1, 0.1) == pytest.approx(length, rel=0.2)
    assert integral_length(w[::8], 2, 0.1) == pytest.approx(length, rel=0.2)


def test_isotropic_eddies_are_nearly_divergence_free(inflow, sampled):
    simulation = inflow(EDDIES | {"length": 0.5}, boundaries__y="periodic", grid__size=[0.4, 3, 3.6])
    (u, v, w), turbulence = sampled(simulation, [3.0])[:, 0], simulation.boundaries.prescribed.turbulence[0, 0]
    terms = [-turbulence.rates(3.0)[0][0], (np.roll(v, -1, 0) - v) / 0.15, (np.roll(w, -1, 1) - w) / 0.15]
    assert u.any()
    assert sum(terms).std() < 0.3 * np.linalg.norm(np.std(terms, axis=(1, 2)))


def test_each_opening_keeps_its_flux_and_nothing_moves_on_a_wall_or_in_a_body(inflow, sampled):
    plate = {"shape": "box", "size": [0.4, 0.4], "centre": [0.2, 0.8]}
    simulation = inflow(EDDIES, bodies=[plate], grid__cells=[4, 40, 24])
    u, v, w = sampled(simulation, np.arange(200.0))
    assert np.abs([u[:, :12].sum((1, 2)), u[:, 20:].sum((1, 2))]).max() < 1e-12
    assert not np.any([u[:, 12:20], w[:, 12:20]])
    assert not v[:, [0, *range(12, 21)]].any()
    rms = u.std(axis=(0, 2))
    assert rms[[0, 11, 20, 39]].max() < 0.4 * rms[[5, 30]].min()


def test_a_run_takes_in_the_mean_flux_at_every_step(inflow):
    simulation = inflow(EDDIES, u="y * (2 - y)", grid__stretch__y="tanh(1.5 * (2*s - 1))")
    grid, seen = simulation.grid, []
    mean = grid.along(1, grid.centres(1) * (2 - grid.centres(1)))
    for _ in range(3):
        simulation.advance(0.02)
        seen.append(simulation.velocity[0].layer(0, 0) - mean)
        assert abs(np.sum(seen[-1] * grid.face_areas(0))) < 1e-13
        assert simulation.max_divergence() < 1e-11
    expected = simulation.boundaries.prescribed.turbulence[0, 0].fluctuations(simulation.time)[0]
    np.testing.assert_allclose(seen[-1], expected, atol=1e-12)
    assert np.std(seen[-1] - seen[0]) > 0.005


def test_the_pressure_counts_the_changing_inflow(inflow):
    simulation = inflow(EDDIES)
    simulation.advance(0.01)
    solved = simulation.fields()["p"]
    simulation.advance(1e-5)
    stage = simulation.grid.view(simulation.state["phi"]) / (1e-5 / 3)
    assert np.std(stage - solved) < 0.02 * solved.std()


@pytest.mark.parametrize("name", ["x_high", "y_low", "y_high", "z_low", "z_high"])
def test_any_face_takes_it(case, sampled, name):
    axis, sign = "xyz".index(name[0]), 1 if name.endswith("low") else -1
    along, across = "uvw"[axis], "uvw"[axis - 1]
    shear = "".join(sorted(along + across))
    stresses = {"uu": 0.01, "vv": 0.01, "ww": 0.01, along + along: 0.04, shear: 0.01}
    face = {"kind": "inflow", along: sign, "turbulence": {"stresses": stresses, "length": 0.5}}
    faces = {name: face, name[0] + ("_high" if sign > 0 else "_low"): "outflow"}
    found = sampled(solver.Simulation(case(boundaries=faces, grid__size=[2.4, 2, 2.8]), device="numpy"))
    np.testing.assert_allclose(found.var(axis=(1, 2, 3)), [stresses[u + u] for u in "uvw"], rtol=0.07)
    assert np.mean(found[axis] * found[axis - 1]) == pytest.approx(0.01, rel=0.2)


def test_the_intensity_follows_the_local_speed_in_place_and_time(inflow, sampled):
    jet = "select(abs(y - 1) < 0.5, 2, 0)"
    steady = sampled(inflow(EDDIES, u=jet))
    assert not steady[0][:, :5].any()
    assert steady[2][:, 6:14].std() == pytest.approx(0.2, rel=0.05)
    rising = inflow(EDDIES | {"speed": 2}, u=f"min(t, 1) * {jet}")
    assert not sampled(rising, [0.0]).any()
    assert sampled(rising)[2][:, 6:14].std() == pytest.approx(0.2, rel=0.05)


def test_a_flat_flow_stays_flat(inflow, sampled):
    u, v, w = sampled(inflow(EDDIES, grid__cells=[4, 40, 1], grid__size=[0.4, 4, 1], boundaries__y="slip"))
    assert not w.any()
    assert (u.std(), v[:, 1:].std()) == pytest.approx((0.1, 0.1), rel=0.1)


def test_the_seed_chooses_the_eddies(inflow, sampled):
    first, again, other = (sampled(inflow(EDDIES, seed=seed), [1.0, 2.0]) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.3


def test_no_intensity_is_no_turbulence(inflow, sampled):
    assert not sampled(inflow(EDDIES | {"intensity": 0}), [1.0]).any()


def test_eddies_that_the_grid_cannot_hold_are_reported(inflow, sampled, caplog):
    inflow(EDDIES)
    assert not caplog.text
    assert sampled(inflow(EDDIES | {"length": 0.01}))[2][:, 5:15].std() == pytest.approx(0.1, rel=0.05)
    assert "at least 0.188 across" in caplog.text


def test_turbulence_that_varies_along_an_axis_is_not_averaged_along_it(inflow):
    assert homogeneous_axes(inflow(EDDIES).case) == (2,)
    assert homogeneous_axes(inflow(EDDIES | {"intensity": "0.1 * exp(-(z - 1)**2)"}).case) == ()


@pytest.mark.parametrize(
    ("keys", "u", "message"),
    [
        ({"length": 0.3}, 1, "give one of"),
        (EDDIES | {"stresses": STRESSES}, 1, "give one of"),
        ({"intensity": 0.1}, 1, "give `length`"),
        (EDDIES | {"intensity": 5}, 1, "write 0.05"),
        (EDDIES | {"intensity": -0.1}, 1, "intensity: .* 0"),
        (EDDIES | {"intensity": "t"}, 1, "intensity"),
        (EDDIES | {"intensity": "log(y - 1)"}, 1, "not finite at y = 0.05"),
        (EDDIES | {"length": 0}, 1, "`length` must be"),
        (EDDIES | {"length": "y - 1"}, 1, "`length` must be"),
        (EDDIES | {"repeat": True}, 1, "`repeat` is for"),
        ({"stresses": STRESSES | {"uv": f"0.03 * {SHAPE}"}, "length": 1}, 1, "no flow has these stresses"),
        ({"stresses": STRESSES, "length": 1}, 0, "must enter the box"),
        (EDDIES, -1, "must enter the box"),
        (EDDIES, "1 + t", "give the `speed`"),
    ],
)
def test_bad_keys_are_refused(inflow, keys, u, message):
    with pytest.raises(InputError, match=rf"x_low\.turbulence.*{message}"):
        inflow(keys, u=u)


def test_only_an_inflow_is_turbulent(case):
    with pytest.raises(InputError, match="is for an inflow"):
        case(boundaries__y={"kind": "wall", "turbulence": EDDIES})
