"""Closures whose network is a graph, or whose surrogate has integer layers."""

import pickle

import numpy as np
import pytest

import solver
import surrogate_net
from solver.physics.closures.definition import load_closure
from solver.runs.audit import audit, random_nodes, sample
from surrogate_net.core.builder import GraphBuilder
from tests.random_graphs import guarded_by_numpy, integer_surrogate, random_graph

TEXT = """
    outputs = ["a", "b", "c"]
    viscosity = "0.01 * delta**2 * strain * (1 + tanh(0.01 * a + 0.02 * b - 0.03 * c))"
    inputs = { first = "0.5 * dudy", second = "w", third = "sxx", fourth = "tanh(ww)" }
"""


def assert_gives(simulation, outputs, rounded=0):
    """A share of the cells may be `rounded` to the next level of an integer layer."""
    seen = sample(simulation, nodes := random_nodes(simulation, simulation.grid.count, 0))
    found = simulation.grid.view(simulation.eddy_viscosity)[nodes]
    errors = np.abs(found / seen.results(outputs(seen.inputs))[0] - 1)
    assert np.quantile(errors, 1 - rounded) < 1e-11
    assert errors.max() < 1e-3
    return seen.inputs


@pytest.mark.parametrize(("device", "mode"), [("numpy", "exact"), ("cpu", "exact"), ("cpu", "libm")])
def test_a_graph_runs_in_the_closure_s_loop(case, closure_file, device, mode):
    file = closure_file(TEXT, graph := random_graph(1, 4, 3))
    simulation = solver.Simulation(case(initial__noise=1, closure__name=file, closure__mode=mode), device=device)
    simulation.advance(0.01)
    assert_gives(simulation, graph.predict)
    assert audit(simulation) < 1e-12


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_integer_layers_fall_back_outside_their_range(case, closure_file, device):
    file = closure_file(TEXT, surrogate := integer_surrogate(0, 4, 3))
    simulation = solver.Simulation(case(initial__noise=1, closure__name=file), device=device)
    simulation.closure.update()
    inputs = assert_gives(simulation, lambda x: guarded_by_numpy(surrogate, x)[0], rounded=0.005)
    assert 0.1 < simulation.closure.fallback_fraction == guarded_by_numpy(surrogate, inputs)[1] / len(inputs) < 0.9
    seen = sample(simulation, random_nodes(simulation, simulation.grid.count, 0))
    found, exact = (
        seen.results(y) for y in (guarded_by_numpy(surrogate, inputs)[0], surrogate.network.predict(inputs))
    )
    assert 0 < audit(simulation) == pytest.approx(seen.error(found, exact), rel=1e-3)


@pytest.mark.slow
def test_a_run_fits_a_surrogate_to_a_graph(case, closure_file):
    builder, rng = GraphBuilder(2), np.random.default_rng(0)
    value, gate = (builder.dense(builder.inputs, rng.normal(size=(40, 2)), rng.normal(size=40), "tanh") for _ in "ab")
    gated = builder.dense(builder.elementwise("a * sigmoid(b)", a=value, b=gate), rng.uniform(0, 0.05, (1, 40)), [1])
    text = """
        outputs = ["c"]
        viscosity = "0.02 * c * delta**2 * strain"
        inputs = { first = "tanh(dudy)", second = "tanh(w)" }
    """
    file = closure_file(text, surrogate_net.load(builder.graph(gated)))
    stirred = case(initial__noise=1, time__dt=0.02, closure__name=file)
    fast, exact = solver.run(stirred), solver.run(stirred, "exact")
    assert 1e-8 < fast.summary["audit_error"] < 0.01
    assert fast.summary["exact_from_step"] is None
    assert solver.diff(fast, exact, 0.1).passed


def test_both_go_to_another_process(closure_file):
    for model in (random_graph(1, 4, 3), integer_surrogate(0, 4, 3)):
        copy = pickle.loads(pickle.dumps(load_closure(closure_file(TEXT, model))))
        assert (copy.surrogate or copy.network).to_json() == model.to_json()


def test_a_run_with_integer_layers_resumes_to_the_same_bits(case, closure_file, tmp_path):
    keys = {"initial__noise": 1, "closure__tolerance": 100, "closure__update": "step", "output__report": False}
    keys["closure__name"] = closure_file(TEXT, integer_surrogate(0, 4, 3))
    for steps in (2, 4):
        parts = solver.run(case(**keys, time__steps=steps), out=tmp_path / "run", resume=True)
    assert solver.diff(parts, solver.run(case(**keys, time__steps=4)), 0).passed
    assert parts.summary["exact_from_step"] is None
