"""A force given by formulas, with the default step."""

import numpy as np
import pytest

import solver
from solver import InputError
from solver.physics.homogeneity import homogeneous_axes

TURN = 2 * np.pi


def run(case, device="numpy"):
    return solver.run(case.with_settings({"output.report": False}), device=device)


def test_kolmogorov_flow_grows_from_rest(case):
    flow = case(
        grid={"cells": [4, 48, 1], "size": [1, TURN, 1]},
        fluid__viscosity=0.5,
        forcing__force=["sin(y)", 0, 0],
        time={"end": 3},
    )
    u = run(flow).fields["u"]
    assert abs(u - 2 * (1 - np.exp(-1.5)) * np.sin(u.y)).max() < 0.003
    assert homogeneous_axes(flow) == (0, 2)


@pytest.mark.slow
def test_an_ekman_layer_has_its_spiral(case):
    flow = case(
        grid={"cells": [2, 1, 48], "size": [99, 1, 8], "stretch": {"z": "tanh(1.5 * (s - 1))"}},
        boundaries={"z_low": "wall", "z_high": "slip"},
        fluid__viscosity=0.5,
        forcing={"force": ["v", "-u", 0], "pressure_gradient": [0, -1, 0]},
        initial__u=1,
        time={"end": 300},
    )
    fields = run(flow, "cpu").fields
    assert abs(fields["u_centre"] + 1j * fields["v_centre"] - 1 + np.exp(-(1 + 1j) * fields.z)).max() < 0.003


def test_a_coriolis_force_does_no_work_on_a_stretched_grid(case):
    stretch = dict.fromkeys("xyz", "s + 0.1 * sin(2 * pi * s)")
    flow = case(
        grid__stretch=stretch,
        fluid__viscosity=0,
        initial__noise=1e-3,
        forcing__force=["v - 2*w", "3*w - u", "2*u - 3*v"],
        time={"steps": 10, "dt": 1e-3},
    )
    energy = run(flow).series["kinetic_energy"]
    assert energy[-1] == pytest.approx(energy[0], rel=1e-9)


@pytest.mark.parametrize(
    ("force", "expected"),
    [
        ("-100 * (u - 2)", lambda t: 2 - np.exp(-100 * t)),  # a stiff sponge
        ("-5 * sqrt(u*u + v*v) * u", lambda t: 1 / (1 + 5 * t)),  # a canopy
        ("40 * cos(40 * t)", lambda t: 1 + np.sin(40 * t)),
        ("select(abs(t - 0.6) < 0.01, 50, 0)", lambda t: 1 + 50 * np.clip(t - 0.59, 0, 0.02)),
    ],
)
def test_the_step_follows_the_force(case, force, expected):
    flow = case(
        grid={"cells": [2, 2, 1], "size": [99, 1, 1]},
        fluid__viscosity=0,
        initial__u=1,
        forcing__force=[force, 0, 0],
        statistics__probes=[[0.5, 0.5, 0.5]],
        time={"end": 1},
    )
    series = run(flow).series
    np.testing.assert_allclose(series["probe_0_u"], expected(series["time"]), atol=0.01)


def test_a_gradient_force_is_all_pressure(case):
    flow = case(grid={"cells": [64, 3, 1], "size": [TURN, 1, 1]}, forcing__force=["cos(x)", 0, 0])
    fields = run(flow).fields
    assert abs(fields["u"]).max() < 1e-12
    assert abs(fields["p"] - np.sin(fields.x)).max() < 1e-3


def test_an_unknown_name_is_refused(case):
    with pytest.raises(InputError, match=r"forcing\.force: unknown name 'f'"):
        case(forcing__force=["f * v", 0, 0])
