"""Whole steps in the simulator, against NumPy and the CPU."""

import numpy as np
import pytest

import solver

pytestmark = pytest.mark.slow

AVERAGED = {"statistics__start": 0, "statistics__every": 1}
FLOWS = {
    "periodic": {"grid__cells": [4, 3, 9], "closure__name": "network"},
    "held outputs": {"grid__cells": [4, 3, 5], "closure__name": "network", "closure__update": "step"},
    "channel": {
        "grid__cells": [4, 5, 3],
        "grid__stretch__y": "tanh(1.9 * (2*s - 1))",
        "boundaries__y_low": {"kind": "wall", "u": "1 + t"},
        "boundaries__y_high": {"kind": "wall", "model": True},
        "forcing__bulk_velocity": [1, 0, 0],
        "closure__name": "dynamic",
        **AVERAGED,
    },
    "heated channel": {
        "grid__cells": [3, 5, 2],
        "grid__stretch__y": "tanh(1.9 * (2*s - 1))",
        "boundaries__y_low": "wall",
        "boundaries__y_high": {"kind": "wall", "model": True},
        "forcing__force": ["select(t < 1, v, 0)", "-u", "sin(x - t)"],
        "scalars__T": {
            "diffusivity": 0.02,
            "initial": "sin(3 * x) * y",
            "buoyancy": [0, 1, 0],
            "boundaries": {"y_low": {"value": "1 + t"}, "y_high": {"value": 0}},
        },
        "closure__name": "smagorinsky",
        **AVERAGED,
    },
    "modelled body": {
        "grid__cells": [5, 7, 2],
        "bodies": [{"shape": "formula", "inside": "y - 0.6 - 0.3 * sin(2*pi*x/3)", "model": True, "roughness": 1e-3}],
        "closure__name": "smagorinsky",
    },
    "body": {
        "grid__cells": [7, 6, 2],
        "boundaries__x_low": {"kind": "inflow", "u": "1 + 0.2 * y"},
        "boundaries__x_high": "outflow",
        "boundaries__y": "slip",
        "bodies": [{"shape": "box", "size": [1, 0.8], "centre": [1.4, 1]}],
        "closure__name": "smagorinsky",
        "scalars__T": {"diffusivity": 0.1, "bodies": {"value": 1}, "source": "u"},
        "statistics__probes": [[2, 0.5, 1.5]],
    },
}


@pytest.fixture
def stirred(case):
    return lambda name, steps=1: case(initial__noise=1, time__steps=steps, output__report=False, **FLOWS[name])


def assert_same(found, expected):
    difference = solver.diff(found.fields, expected.fields, 1e-11)
    assert difference.passed, str(difference)
    assert expected.fields["nu_t"].max() > 0
    for part in ("series", "statistics"):
        for name, values in (getattr(expected, part) or {}).items():
            np.testing.assert_allclose(getattr(found, part)[name], values, rtol=1e-10, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("name", ["periodic", "held outputs", "heated channel", "body", "modelled body"])
def test_a_run_matches_the_plain_back_end(gpu, stirred, name):
    found, expected = (solver.run(stirred(name), device=device) for device in (gpu, "numpy"))
    assert_same(found, expected)
    assert (found.summary["device"], expected.summary["device"]) == ("cuda", "numpy")
    assert found.summary["audit_error"] == pytest.approx(expected.summary["audit_error"])


def test_a_channel_goes_on_across_devices(gpu, stirred, tmp_path):
    for steps, device in enumerate((gpu, "cpu", gpu), 1):
        found = solver.run(stirred("channel", steps), device=device, out=tmp_path, resume=True)
    assert_same(found, solver.run(stirred("channel", 3)))


def test_a_wider_stencil_gives_what_the_plain_back_end_does(gpu, case, monkeypatch, wide_advection):
    monkeypatch.setattr("solver.physics.equations.advective_flux", wide_advection)
    keys = {"grid__cells": [4, 5, 3], "boundaries__y": {"kind": "wall", "u": "1 + 0.1 * x"}, "initial__noise": 1}
    found, expected = (solver.run(case(**keys, time={"steps": 1, "dt": 0.01}), device=one) for one in (gpu, "numpy"))
    assert solver.diff(found, expected, 1e-11).passed
