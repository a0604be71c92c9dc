"""Orders of accuracy, against exact solutions."""

from itertools import permutations

import numpy as np
import pytest
import sympy

from solver.runs.march import March

XYZ = sympy.symbols("x y z")


def at_faces(simulation, expression, component):
    grid = simulation.grid
    position = np.ix_(*(grid.faces(axis) if axis == component else grid.centres(axis) for axis in range(3)))
    return sympy.lambdify(XYZ, expression)(*position)


def largest_error(simulation, fields, expressions):
    pairs = enumerate(zip(fields, expressions, strict=True))
    return max(np.abs(simulation.grid.view(u) - at_faces(simulation, exact, i)).max() for i, (u, exact) in pairs)


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


def carried_vortex(a, b, time, viscosity):
    """A Taylor–Green vortex in the plane of axes a and b, which a uniform stream carries obliquely."""
    p, q, decay = XYZ[a] - time, XYZ[b] - 0.6 * time, np.exp(-2 * viscosity * time)
    velocity = [sympy.Float(0.3)] * 3
    velocity[a] = 1 + decay * sympy.sin(p) * sympy.cos(q)
    velocity[b] = 0.6 - decay * sympy.cos(p) * sympy.sin(q)
    return velocity, decay**2 * (sympy.cos(2 * p) + sympy.cos(2 * q)) / 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a", "b", "third"), [*((a, b, 3) for a, b in permutations(range(3), 2)), (0, 1, 1), (2, 0, 1), (1, 2, 1)]
)
def test_second_order_in_space_on_a_vortex_in_an_oblique_stream(flow, a, b, third):
    start, _ = carried_vortex(a, b, 0, 0.05)
    initial = {f"initial__{name}": str(value) for name, value in zip("uvw", start, strict=True)}
    velocity, pressure = carried_vortex(a, b, 1, 0.05)
    velocity_errors, pressure_errors = [], []
    for n in (1, 2, 4):
        cells = [{a: 16 * n, b: 20 * n}.get(axis, third) for axis in range(3)]
        simulation = flow(cells, fluid__viscosity=0.05, time__end=1, time__dt=0.01, **initial)
        list(March(simulation))
        velocity_errors.append(largest_error(simulation, simulation.velocity, velocity))
        pressure_errors.append(np.abs(simulation.fields()["p"] - at_faces(simulation, pressure, None)).max())
    np.testing.assert_allclose(orders(velocity_errors), 2, atol=0.1)
    np.testing.assert_allclose(orders(pressure_errors), 2, atol=0.15)


def test_third_order_in_time_with_the_closure_on(flow):
    def final(dt):
        simulation = flow(closure="smagorinsky", initial__noise=0.2, time__end=0.8, time__dt=dt)
        list(March(simulation))
        return np.array([simulation.grid.view(u) for u in simulation.velocity])

    reference = final(0.8 / 512)
    errors = [np.abs(final(0.8 / steps) - reference).max() for steps in (8, 16, 32)]
    np.testing.assert_allclose(orders(errors), 3, atol=0.15)


def test_second_order_on_a_manufactured_solution_with_varying_eddy_viscosity(flow, tmp_path):
    """The discrete acceleration tends to the exact one, so the forcing that balances it would hold u steady."""
    x, y, z = XYZ
    sin, cos = sympy.sin, sympy.cos
    velocity = [sin(x) * cos(y) + sin(2 * z), -cos(x) * sin(y) + sin(y) * cos(z), cos(x) - cos(y) * sin(z)]
    eddy_viscosity = 0.5 + 0.3 * sin(x + 2 * y) * cos(z) + 0.1 * cos(x - z)
    exact = [
        sum(
            ((0.1 + eddy_viscosity) * (u.diff(j) + v.diff(i)) - u * v).diff(j)
            for v, j in zip(velocity, XYZ, strict=True)
        )
        for u, i in zip(velocity, XYZ, strict=True)
    ]
    (closure := tmp_path / "given.toml").write_text(f'viscosity = "{eddy_viscosity}"')
    initial = {f"initial__{name}": str(value) for name, value in zip("uvw", velocity, strict=True)}
    errors = []
    for n in (1, 2, 4):
        simulation = flow((27 * n, 30 * n, 24 * n), closure, fluid__viscosity=0.1, **initial)
        found = simulation.acceleration()
        errors.append(largest_error(simulation, found, exact))
    np.testing.assert_allclose(orders(errors), 2, atol=0.1)
