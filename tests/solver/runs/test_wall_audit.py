"""A wall law with a network: run exact and as its surrogate, audited, resumed and exported."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import xarray

import solver
import surrogate_net
from solver import InputError, RunError
from solver.physics.wall_law import speed_in_wall_units

pytestmark = pytest.mark.slow

LAW = """
    outputs = ["share"]
    friction_velocity = "speed / max(40 * share, 1)"
    inputs = { decades = "log(speed * height / nu + 1) / log(10) - 3.5" }
    ranges = { decades = [-1.2, 1.2] }
"""
FLOW = {"grid.cells": [12, 17, 11], "precision": "float64", "closure.name": "vreman", "closure.audit_every": 4}
FLOW |= {"time.steps": 10, "output.report": False, "statistics.start": 0, "statistics.every": 2}


@pytest.fixture(scope="module")
def network():
    y_plus = np.geomspace(20, 2000, 2000)[:, None]
    u_plus = speed_in_wall_units(y_plus)
    start = surrogate_net.Network.random([1, 12, 12, 1])
    return surrogate_net.train(start, np.log10(y_plus * u_plus) - 3.5, u_plus / 40, steps=2000)


@pytest.fixture
def law(closure_file, network):
    return closure_file(LAW, network)


def run(law, settings=(), **keys):
    return solver.run("immersed_channel", settings=FLOW | {"closure.wall_law": law} | dict(settings), **keys)


def test_a_network_that_learnt_the_law_gives_its_drag_in_every_mode_and_on_numpy(law):
    plain, fast, exact = run(None), run(law), run(law, mode="exact")
    for result in (fast, exact):
        np.testing.assert_allclose(result.series["drag_coefficient"], plain.series["drag_coefficient"], rtol=0.02)
    assert 0 < fast.summary["wall_law"]["audit_error"] < 0.01
    assert exact.summary["wall_law"]["audit_error"] is None
    assert "wall_law" not in plain.summary
    assert solver.diff(fast, run(law, device="numpy"), 1e-9).passed
    assert not solver.diff(fast, exact, 1e-9).passed


def test_a_run_resumes_to_the_same_bits_whether_or_not_its_audit_fails(command, law, tmp_path):
    options = [f"--set={key}={json.dumps(value)}" for key, value in FLOW.items()] + [
        "--method=polynomial",
        "--measure=0",
    ]
    status, printed = command("simplify", law, "--case", "immersed_channel", *options, "-o", "fast.json")
    assert status == 0, printed
    (named := tmp_path / "named.toml").write_text('surrogate = "fast.json"\n' + Path(law).read_text())
    for tolerance, exact_from_step in ((0.01, None), (1e-9, 0)):
        whole, _, parts = (
            run(
                str(named), {"time.steps": steps, "closure.tolerance": tolerance}, out=f"{name}{tolerance}", resume=True
            )
            for name, steps in (("whole", 10), ("parts", 5), ("parts", 10))
        )
        assert parts.summary["wall_law"] == whole.summary["wall_law"]
        assert whole.summary["wall_law"]["exact_from_step"] == exact_from_step
        xarray.testing.assert_equal(parts.fields, whole.fields)
    with pytest.raises(RunError, match="wall law's surrogate"):
        run(str(named), {"closure.tolerance": 1e-9, "closure.on_audit_failure": "fail"})
    named.write_text(named.read_text().replace("share, 1)", "share, 2)"))
    with pytest.raises(InputError, match="has changed since the run"):
        run(str(named), {"time.steps": 12}, out="parts0.01", resume=True)


def test_inputs_far_from_the_training_range_stop_the_run(law):
    with pytest.raises(RunError, match=r"wall's elements give .* 'decades'"):
        run(law, {"fluid.viscosity": 1e-12}, mode="exact")


@pytest.mark.parametrize("name", ["equilibrium", "network"])
def test_an_exported_law_gives_the_solvers_friction_velocity(command, law, tmp_path, name):
    name = law if name == "network" else name
    assert command("export", name, "--to", "python", "--name", "u_tau", "--exact", "-o", "law.py")[0] == 0
    model = solver.Simulation(solver.load_case("immersed_channel", FLOW | {"closure.wall_law": name})).walls.law
    columns = ["speed", "height", "nu", "roughness"][: 4 if name == "equilibrium" else 3]
    rows = model.evaluate([model.stress_function.names[key] for key in columns], slice(model.count))
    found = runpy.run_path(str(tmp_path / "law.py"))["u_tau"](rows)
    np.testing.assert_allclose(np.ravel(found), model.friction_velocities, rtol=1e-9)
    assert "only a subgrid closure" in command("export", name, "--to", "openfoam", "--name", "a", "-o", "foam")[1]
