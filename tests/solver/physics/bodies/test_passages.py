"""Bodies that leave a driven flow no way through are refused, and no others."""

import numpy as np
import pytest

from solver import InputError, Simulation
from solver.grid.meshing import grid_of
from solver.physics.bodies.immersed import Bodies

CHANNEL = {"grid__cells": [24, 16, 8], "boundaries__y": "wall"}
STREAM = CHANNEL | {"boundaries__x_low": {"kind": "inflow", "u": 1}, "boundaries__x_high": "outflow"}
BULK = CHANNEL | {"forcing__bulk_velocity": [1, 0, 0]}


def box(x, y):
    return {"shape": "box", "centre": [np.mean(x), np.mean(y)], "size": [np.ptp(x), np.ptp(y)]}


def inflow(u):
    return {"boundaries__x_low": {"kind": "inflow", "u": u}}


DAM, POCKET = box((1, 1.5), (0, 2)), [box((0, 1), (0.5, 0.8)), box((0.7, 1), (0, 0.8))]
SLAB = {"shape": "box", "size": [0.5, 2, 2]}


@pytest.fixture
def bodies(case, backend):
    def build(keys, listed):
        made = case(**keys, bodies=listed)
        return Bodies(made, backend(grid_of(made), "numpy", faces=made.boundaries.bounded_faces))

    return build


@pytest.mark.parametrize(
    ("keys", "listed", "cause"),
    [
        (STREAM, [DAM], "block the flow through boundaries.x_low"),
        (STREAM, [box((0, 0.5), (0, 2))], "cover the whole of boundaries.x_low"),
        (STREAM, [box((2.5, 3), (0, 2))], "cover the whole of boundaries.x_high"),
        (STREAM, [box((1, 1.5), (0, 1)), box((1.5, 2), (1, 2))], "block the flow"),
        (STREAM, [box((1, 1.5), (0.02, 2))], "block the flow"),
        (STREAM, [{"shape": "cylinder", "centre": [1.5, 1], "diameter": 2}], "block the flow"),
        (STREAM | {"boundaries__z": "slip"}, [SLAB | {"centre": [1, 1, z]} for z in (1, 3)], "block the flow"),
        (STREAM, POCKET, "block the flow through boundaries.x_low"),
        (STREAM | inflow("max(t - 5, 0)"), POCKET, "block the flow"),
        (STREAM | {"boundaries__x_high": {"kind": "inflow", "u": 1}}, [DAM], "block the flow"),
        (BULK, [DAM], "block the flow along x"),
    ],
)
def test_a_blocked_flow_is_refused(bodies, keys, listed, cause):
    with pytest.raises(InputError, match=cause):
        bodies(keys, listed)


@pytest.mark.parametrize(
    ("keys", "listed"),
    [
        (STREAM, [box((1, 1.5), (0.125, 2))]),
        (STREAM, [box((0.5, 1), (0, 1.5)), box((1.5, 2), (0.5, 2))]),
        (STREAM, [box((0, 3), (0.8, 1.2))]),
        (STREAM | inflow("max(y - 0.8, 0)"), POCKET),
        (STREAM | {"boundaries__x_high": {"kind": "inflow", "u": 1}}, [box((1, 1.5), (0, 1))]),
        (BULK, [box((1, 1.5), (0, 1.8))]),
        (BULK | {"forcing__bulk_velocity": [0, 0, 1]}, [DAM]),
    ],
)
def test_a_flow_with_a_way_through_is_accepted(bodies, keys, listed):
    assert len(bodies(keys, listed).shapes) == len(listed)


def test_a_body_covers_the_part_of_a_face_that_it_stands_on(bodies):
    found = bodies(STREAM, [box((0, 1), (0, 0.5))])
    np.testing.assert_array_equal(found.covers(0, 0, 0), np.broadcast_to(np.arange(16)[:, None] < 4, (1, 16, 8)))
    assert not found.covers(0, 1, 0).any()


@pytest.fixture
def pulsing(case):
    """A stream from rest between y = 0 and `height`, whose speed is `profile` times a wave."""

    def run(height, listed, profile):
        keys = STREAM | inflow(f"{profile} * (1 + sin(5 * t) / 2)") | {"grid__cells": [24, round(8 * height), 1]}
        simulation = Simulation(case(**keys, grid__size=[3, height, 1], fluid__viscosity=0.05, bodies=listed))
        for _ in range(100):
            simulation.advance(0.01)
        return simulation

    return run


def test_nothing_leaves_through_a_body_that_stands_on_an_outflow(pulsing):
    simulation = pulsing(2, [box((2, 3), (0, 1))], "1")
    assert np.abs(simulation.fields()["u"][simulation.bodies.solid(0)]).max() < 2e-3
    assert not simulation.velocity[0].halo.get(0, 1)[:, :8].any()
    assert simulation.max_divergence() < 1e-10


def test_each_of_two_separate_passages_lets_out_what_enters_it(pulsing):
    simulation = pulsing(2, [box((0, 3), (0.75, 1.25))], "max(y - 1.25, 0)")
    u = simulation.fields()["u"][:, :, 0]
    np.testing.assert_allclose(u[:, 10:].sum(axis=1), u[0].sum(), rtol=5e-3)
    assert np.abs(u[:, :10]).max() < 2e-3 * u.max()
