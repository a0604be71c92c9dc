"""The classical closures against their published formulas, written with matrices."""

import numpy as np
import pytest

from solver import Simulation

ROUGH = {"initial__noise": 1, "closure__mode": "exact"}


def square(a):
    return np.sum(a * a, axis=(-1, -2))


def symmetric(a):
    return (a + a.mT) / 2


def published(name, g, h):
    delta, s, beta = np.prod(h) ** (1 / 3), symmetric(g), (g * h) @ (g * h).mT
    if name == "vreman":
        return 0.07 * np.sqrt((np.linalg.trace(beta) ** 2 - square(beta)) / 2 / square(g))
    if name == "amd":
        return 0.3 * np.maximum(-np.sum(beta * s, axis=(-1, -2)), 0) / square(g)
    if name == "wale":
        sd = square(symmetric(g @ g) - np.linalg.trace(g @ g)[..., None, None] * np.eye(3) / 3)
        return (0.5 * delta) ** 2 * sd**1.5 / (square(s) ** 2.5 + sd**1.25)
    a, b, c = np.moveaxis(np.linalg.svd(g, compute_uv=False), -1, 0)
    return (1.35 * delta) ** 2 * c * (a - b) * (b - c) / a**2


@pytest.mark.parametrize(("precision", "limit"), [("float64", 1e-8), ("float32", 1e-3)])
@pytest.mark.parametrize("name", ["vreman", "amd", "wale", "sigma"])
def test_it_follows_its_formula_and_is_zero_at_rest_and_in_shear(case, gradient, name, precision, limit):
    keys = {"closure__name": name, "closure__precision": precision}
    simulation = Simulation(case(**keys, **ROUGH))
    expected = published(name, gradient(simulation), np.array([3 / 12, 2 / 10, 4 / 14]))
    np.testing.assert_allclose(simulation.fields()["nu_t"], expected, atol=limit * expected.max())
    for u in ("0", "100*sin(pi*y)"):
        assert np.abs(Simulation(case(**keys, initial__u=u)).fields()["nu_t"]).max() < 1e-9


def test_smagorinsky_is_damped_by_the_distance_from_a_wall_that_may_move(case):
    walls = {"y_low": "wall", "y_high": {"kind": "wall", "u": 2}}
    simulation = Simulation(case(boundaries=walls, closure__name="smagorinsky", initial__u="y", fluid__viscosity=0.01))
    distance = np.minimum(simulation.grid.centres(1), 2 - simulation.grid.centres(1))
    delta = (3 * 2 * 4 / simulation.grid.count) ** (1 / 3)
    expected = (0.17 * delta * (1 - np.exp(-distance * np.sqrt(1 / 0.01) / 26))) ** 2
    np.testing.assert_allclose(simulation.fields()["nu_t"][0, :, 0], expected)


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("walls", [False, True])
def test_the_dynamic_coefficient_follows_germano_and_lilly(case, gradient, walls, local):
    keys = {"boundaries__y": "wall" if walls else "periodic", "time__steps": 4, "initial__noise_scale": 0.7}
    simulation = Simulation(case(closure__name="dynamic", statistics__axes=[] if local else None, **keys, **ROUGH))
    for _ in range(20):
        simulation.advance(0.01)
    grid, axes = simulation.grid, (0, 2) if walls else (0, 1, 2)

    def smooth(a):
        for axis in axes:
            a = (2 * a + np.roll(a, 1, axis) + np.roll(a, -1, axis)) / 4
        return a

    def mean(a):
        return smooth(smooth(smooth(smooth(a)))) if local else a.mean(axes, keepdims=True)

    def stress(s):
        return np.sqrt(2 * square(s))[..., None, None] * s

    u = np.stack([(grid.view(a) + grid.view(a, grid.step(i))) / 2 for i, a in enumerate(simulation.velocity)], -1)
    s = symmetric(gradient(simulation))
    resolved = smooth(u[..., None] * u[..., None, :]) - smooth(u)[..., None] * smooth(u)[..., None, :]
    m = 2 * (smooth(stress(s)) - 6 ** (len(axes) / 3) * stress(smooth(s)))
    ratio = mean(np.sum(resolved * m, axis=(-1, -2))) / mean(square(m))
    assert ratio.max() > 1e-4
    np.testing.assert_allclose(simulation.fields()["nu_t"], np.maximum(ratio, 0) * np.sqrt(2 * square(s)), atol=1e-12)


def test_a_body_on_a_modelled_wall_does_not_switch_the_dynamic_closure_off(case):
    keys = {"boundaries__y": {"kind": "wall", "model": True}, "fluid__viscosity": 2e-5, "grid__cells": [24, 16, 32]}
    keys |= {"initial": {"u": 1, "noise": 0.2, "noise_scale": 0.5}, "closure__name": "dynamic"}
    cube = {"shape": "box", "size": [0.5, 0.5, 0.5], "centre": [1, 0.25, 2]}
    means = []
    for bodies in ([], [cube]):
        simulation = Simulation(case(**keys, bodies=bodies))
        for _ in range(40):
            simulation.advance(0.03)
        means.append(simulation.fields()["nu_t"][:, 6:-3].mean())
    assert 1 < means[1] / means[0] < 1.3  # the wake adds a little to what the means over planes give without it


def test_a_fast_stream_does_not_change_the_dynamic_coefficient_in_float32(case):
    blob, found = "exp(-x**2 - y**2)", []
    keys = {"precision": "float32", "grid": {"cells": [48, 40, 4], "size": [12, 10, 1], "origin": [-6, -5, 0]}}
    for speed in (0, 3.3):
        initial = {"u": f"{speed} - y * {blob}", "v": f"x * {blob}", "w": blob}
        simulation = Simulation(case(**keys, closure__name="dynamic", initial=initial))
        found.append(simulation.fields()["nu_t"])
    np.testing.assert_allclose(found[1], found[0], atol=5e-7)  # a few roundings of u, times the size of a cell
    assert found[0].max() > 2e-5


def test_y_plus_is_relative_to_a_wall_whose_speed_is_a_formula(case, closure_file):
    keys = {"boundaries__y": {"kind": "wall", "u": "t * sin(pi * z / 2)"}, "fluid__viscosity": 1, "time__dt": 1e-6}
    simulation = Simulation(case(**keys, closure__name=closure_file('viscosity = "1e-9 * y_plus**2"')), device="numpy")
    simulation.time = 2.0
    simulation.advance(1e-9)
    _, y, z = np.ix_(*simulation.grid.positions(None))
    expected = np.minimum(y, 2 - y) * np.abs(2 * np.sin(np.pi * z / 2))  # in the viscous sublayer, y⁺² = u y / ν
    np.testing.assert_allclose(1e9 * simulation.fields()["nu_t"], np.broadcast_to(expected, (12, 10, 14)), atol=1e-5)
