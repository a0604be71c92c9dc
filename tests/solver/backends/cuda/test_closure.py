"""Each form of network and surrogate within the closure's kernel, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest

import solver
from solver.physics.closures.definition import load_closure
from solver.physics.closures.model import FREE_NETWORK
from solver.runs.audit import random_nodes, sample
from surrogate_net import Network
from surrogate_net.codegen import cuda
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.guard import Guard
from surrogate_net.core.table import Table
from surrogate_net.network.surrogate import Surrogate
from surrogate_net.symbolic.formula import Formula
from tests.random_graphs import guarded_by_numpy, integer_surrogate, random_graph
from tests.random_pieces import random_pieces

TEXT = """
    outputs = ["a", "b"]
    viscosity = "delta**2 * strain * (a + 2 * b)"
    inputs = { first = "tanh(dudy)", second = "tanh(w)" }
"""
RNG, LOW, HIGH = np.random.default_rng(0), np.array([-0.75, -0.5]), np.array([0.875, 0.75])
LAYERS = [(17, 2, "tanh"), (3, 17, "softplus"), (2, 3, "sigmoid")]
NETWORK = Network.from_layers((RNG.normal(size=shape), RNG.normal(size=shape[0]), kind) for *shape, kind in LAYERS)
BODIES = {
    "table": Table.of(LOW, HIGH, RNG.uniform(size=(4, 3, 2))),
    "pieces": random_pieces((3, 2), 1, (0, 4), 1, 2).table(),
    "formula": Formula.from_lines(["y0 = 1 + x0 * x1**2", "y1 = sqrt(2 + x1) / (3 - max(x0, 0))"], 2, 2),
    "student": Network.random([2, 16, 2], "relu"),
}


@pytest.fixture
def simulation(gpu, case):
    return solver.Simulation(case(grid__cells=[4, 3, 5], initial__noise=1, closure__name="smagorinsky"), device=gpu)


def assert_gives(simulation, closure, mode, outputs, tolerance=1e-12):
    simulation.use_closure(closure, mode)
    simulation.closure.update()
    seen = sample(simulation, nodes := random_nodes(simulation, simulation.grid.count, 0))
    found = simulation.grid.view(simulation.eddy_viscosity)[nodes]
    np.testing.assert_allclose(found, seen.results(outputs(seen.inputs))[0], rtol=tolerance)
    return seen.inputs


def test_each_form_of_surrogate_falls_back_where_its_guard_says(simulation, closure_file):
    closure, guard = load_closure(closure_file(TEXT, NETWORK)), Guard(LOW, HIGH, np.arange(6).reshape(3, 2) != 2)
    for name, body in BODIES.items():
        trusts = Approximation(body, guard).trusts

        def guarded(x, body=body, trusts=trusts):
            return np.where(trusts(x)[:, None], body.predict(x), NETWORK.predict(x))

        surrogate = Surrogate(closure.network, Approximation(body, guard), name, name, 0.01)
        inputs = assert_gives(simulation, replace(closure, surrogate=surrogate), "surrogate", guarded)
        assert 0.1 < simulation.closure.fallback_fraction == np.mean(~trusts(inputs)) < 0.9


@pytest.mark.slow
def test_the_exact_network_in_constant_memory_and_beyond_it(simulation, closure_file, monkeypatch):
    closure = load_closure(closure_file(TEXT, NETWORK))
    assert_gives(simulation, closure, "exact", NETWORK.predict)
    assert_gives(simulation, closure, "libm", NETWORK.predict)
    assert_gives(simulation, closure, FREE_NETWORK, np.zeros_like)
    monkeypatch.setattr(cuda, "_CONSTANT_BYTES", 0)
    simulation.case = simulation.case.with_settings({"closure.precision": "float32"})
    assert_gives(simulation, closure, "exact", NETWORK.predict, 1e-5)
    assert simulation.closure.fallback_fraction == 0


def test_a_graph_and_integer_layers(simulation, closure_file):
    graph, surrogate = random_graph(1, 2, 2), integer_surrogate(0, 2, 2)
    text = TEXT.replace("tanh(dudy)", "dudy").replace("(a + 2 * b)", "sqrt(a**2 + 2 * b**2)").replace("tanh(w)", "3*w")
    assert_gives(simulation, load_closure(closure_file(text, graph)), "exact", graph.predict)
    closure = load_closure(closure_file(text, surrogate))
    inputs = assert_gives(simulation, closure, "surrogate", lambda x: guarded_by_numpy(surrogate, x)[0], 1e-11)
    assert 0.1 < simulation.closure.fallback_fraction == guarded_by_numpy(surrogate, inputs)[1] / len(inputs) < 0.9


def test_offsets_are_subtracted_before_the_products(simulation, closure_file):
    network = NETWORK.with_input_scaling([1024, 1], [-300 * 1024, 0])
    closure = load_closure(closure_file(TEXT.replace("tanh(dudy)", "300 + x / 384"), network))
    simulation.case = simulation.case.with_settings({"closure.precision": "float32"})
    assert_gives(simulation, closure, "exact", network.predict, 1e-5)


def test_smoothed_outputs_give_a_stress(simulation, closure_file):
    text = TEXT + "    smoothing = true\n    stress = { gg = 'a' }\n"
    simulation.use_closure(load_closure(closure_file(text, Network.random([2, 3, 2]))), "exact")
    simulation.closure.update()
    expressions, grid, state = simulation.closure.expressions, simulation.grid, simulation.state
    inputs = np.reshape(simulation.stencils.evaluate(expressions.inputs, state), (2, -1)).T
    outputs = simulation.closure.closure.network.predict(inputs).T.reshape(2, *grid.cells)
    for axis in (1, 2, 3):
        outputs = (np.roll(outputs, -1, axis) + 2 * outputs + np.roll(outputs, 1, axis)) / 4
    columns = np.reshape([*simulation.stencils.evaluate(expressions.parts, state), *outputs], (-1, grid.count))
    found = [grid.view(state[name]).ravel() for name in expressions.results]
    np.testing.assert_allclose(found, expressions.ending.predict(columns.T).T, atol=1e-13)
