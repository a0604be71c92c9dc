"""`closure.update = "step"`: the network is evaluated once a step, and the other formulas at each stage."""

import ast

import numpy as np
import pytest

import solver
from solver.physics.momentum import RK3_STAGES
from solver.runs.audit import audit
from solver.runs.stepping import StepControl
from surrogate_net import Network

TEXT = """
    outputs = ["a", "b"]
    viscosity = "0.1 * delta**2 * strain * a"
    stress = { gg = "0.1 * b" }
    inputs = { first = "tanh(dudy)", second = "tanh(w)" }
"""
NETWORK = Network.random([2, 5, 2], seed=2).with_output_scaling([1, 1], [1, 0])
STIRRED = {"initial__noise": 1, "closure__mode": "exact", "closure__update": "step"}


def at_cells(simulation, expressions):
    return np.reshape(simulation.stencils.evaluate(expressions, simulation.state), (len(expressions), -1)).T


def outputs_now(simulation):
    outputs = NETWORK.predict(at_cells(simulation, simulation.closure.expressions.inputs))
    outputs = outputs.reshape(*simulation.grid.cells, 2)
    for axis in range(3 if simulation.closure.closure.formulas.smoothing else 0):
        outputs = (np.roll(outputs, -1, axis) + 2 * outputs + np.roll(outputs, 1, axis)) / 4
    return outputs.reshape(-1, 2)


@pytest.mark.parametrize(
    ("device", "mode", "more"),
    [
        ("numpy", "exact", ""),
        ("cpu", "libm", ""),
        ("cpu", "exact", 'smoothing = true\n    gradient = "central"'),
    ],
)
def test_each_stage_has_its_own_strain_and_the_outputs_of_the_step_s_start(case, closure_file, device, mode, more):
    keys = STIRRED | {"closure__name": closure_file(TEXT + f"    {more}", NETWORK), "closure__mode": mode}
    simulation = solver.Simulation(case(**keys), threads=2, device=device)
    function, outputs = simulation.closure.expressions, outputs_now(simulation)
    for stage in 2 * RK3_STAGES:
        simulation.take_stage(stage, 0.02)
        assert np.abs(outputs_now(simulation) - outputs).max() > 1e-4
        if stage.is_last:
            outputs = outputs_now(simulation)
        expected = function.ending.predict(np.hstack([at_cells(simulation, function.parts), outputs]))
        found = [simulation.grid.view(simulation.state[name]).ravel() for name in function.results]
        np.testing.assert_allclose(found, expected.T, atol=1e-13)
    assert simulation.closure.totals == [2 * simulation.grid.count, 0]
    assert audit(simulation) < 1e-12


def test_the_difference_from_each_stage_falls_with_the_step(case, closure_file):
    def gap(steps):
        keys = STIRRED | {"closure__name": closure_file(TEXT, NETWORK), "time": {"dt": 0.08 / steps, "steps": steps}}
        held, fresh = (solver.run(case(**keys | {"closure__update": update})) for update in ("step", "stage"))
        return solver.diff(held, fresh).fields["u"]

    assert gap(4) / gap(8) == pytest.approx(2, rel=0.15)


def test_a_step_that_is_taken_again_starts_from_the_same_outputs(case, closure_file):
    retaken, direct = (solver.Simulation(case(closure__name=closure_file(TEXT, NETWORK), **STIRRED)) for _ in range(2))
    measures = retaken.measure()
    assert StepControl(retaken).advance(2 * measures.stable_step, measures) is None
    assert retaken.advance(0.01) == direct.advance(0.01)


def test_a_closure_without_a_network_is_unchanged(case):
    keys = STIRRED | {"closure__name": "smagorinsky"}
    held, fresh = (solver.run(case(**keys | {"closure__update": update})) for update in ("step", "stage"))
    assert solver.diff(held, fresh, 0).passed


def test_the_loop_within_a_step_has_neither_the_network_nor_its_inputs(case, closure_file):
    source = solver.kernel(case(**STIRRED), closure=closure_file(TEXT, NETWORK))
    *_, first, within = (node for node in ast.parse(source).body if getattr(node, "name", "") == "run")
    for text in ("evaluate(", "second ="):
        assert text in ast.unparse(first)
        assert text not in ast.unparse(within)


@pytest.mark.slow
def test_comparing_disturbs_no_run(case, strain_closure):
    held = case(**STIRRED | {"closure__name": str(strain_closure()), "closure__mode": "surrogate", "time__steps": 6})
    comparison = solver.compare(held)
    for mode in ("exact", "surrogate"):
        energy = solver.run(held, mode).series["kinetic_energy"]
        np.testing.assert_array_equal(comparison.series[mode]["kinetic_energy"], energy)
