"""A network that gives the scalars' eddy diffusivity beside ν_t."""

import numpy as np
import pytest

import solver
from solver.runs.audit import audit
from surrogate_net import Network

TEXT = """
    inputs.a = "strain * delta"
    outputs = ["c_nu", "c_kappa"]
    viscosity = "0.01 * (1 + c_nu**2)"
    diffusivity = "0.01 * (2 + c_kappa**2)"
"""


@pytest.fixture(params=["", 'stress.t2 = "0.01 * delta**2"'])
def heated(case, closure_file, request):
    closure = {"name": closure_file(TEXT + request.param, Network.random([1, 4, 2])), "mode": "exact"}
    scalar = {"diffusivity": 0, "initial": "sin(pi * y)"}
    return case(grid__cells=[6, 5, 4], initial__noise=1, closure=closure, scalars__T=scalar, output__report=False)


def test_the_audit_sees_an_error_in_it_alone(heated):
    simulation = solver.Simulation(heated, device="numpy")
    assert audit(simulation) < 1e-12
    simulation.state["kappa_t"].put(1.1 * simulation.fields()["kappa_t"])
    assert audit(simulation) == pytest.approx(0.1)


@pytest.mark.slow
def test_it_is_compiled_saved_and_dumped(heated, tmp_path):
    for steps in (2, 3):
        found = solver.run(heated, settings={"time.steps": steps}, out=tmp_path / "run", resume=True)
    assert solver.diff(found, solver.run(heated, device="numpy"), 1e-10).passed
    columns = solver.dump(tmp_path / "run")
    for name in ("kappa_t", "T"):
        np.testing.assert_allclose(np.sort(columns[name]), np.sort(found.fields[name], axis=None), rtol=1e-10)
