import json

import numpy as np
import pytest

from surrogate_net import GraphBuilder, InputError, Network, load
from surrogate_net.core.activations import Activation
from surrogate_net.core.guard import Guard
from surrogate_net.formats.native import loads
from surrogate_net.symbolic.formula import Formula
from tests.random_graphs import guarded_by_numpy, integer_surrogate, random_graph

RNG = np.random.default_rng(0)


def test_a_gated_residual_block_is_what_numpy_gives():
    w1, w2, b, x = RNG.normal(size=(6, 3)), RNG.normal(size=(3, 3)), RNG.normal(size=6), RNG.normal(size=(9, 3))
    builder = GraphBuilder(3)
    hidden = builder.dense(builder.inputs, w1, b)
    gated = builder.elementwise("a*sigmoid(b)", a=hidden[:3], b=hidden[3:])
    result = builder.elementwise("c*x + y", c=[1.0, 2.0, 3.0], x=builder.inputs, y=builder.dense(gated, w2))
    z = x @ w1.T + b
    expected = [1, 2, 3] * x + z[:, :3] / (1 + np.exp(-z[:, 3:])) @ w2.T
    np.testing.assert_allclose(builder.graph(result[::-1]).predict(x), expected[:, ::-1], atol=1e-13)


@pytest.mark.parametrize("seed", range(8))
def test_a_graph_scales_unrolls_and_comes_back_from_its_file(seed):
    network = random_graph(seed)
    x, (scale, offset) = RNG.normal(size=(50, network.inputs)), RNG.normal(size=(2, network.inputs))
    expected = network.predict(x)
    scaled = network.with_input_scaling(scale, offset).with_output_scaling(2, 3)
    np.testing.assert_allclose(scaled.predict((x - offset) / scale), 2 * expected + 3, atol=1e-10)
    np.testing.assert_allclose(network.formula.predict(x), expected, atol=1e-12)
    read = loads(network.to_json())
    assert read.hash == network.hash != scaled.hash
    np.testing.assert_array_equal(read.predict(x), expected)


def test_formulas_of_one_shape_share_a_step():
    formula = Formula.from_lines(["y0 = log(x1 + 2)", "y1 = x0", "y2 = log(x0 + 3)", "y3 = 7", "y4 = x0*x1"], 2, 5)
    builder, x = GraphBuilder(2), RNG.uniform(size=(9, 2))
    graph = builder.graph(builder.formulas(builder.inputs, formula.expressions))
    np.testing.assert_allclose(graph.predict(x), formula.predict(x))
    assert [step.width for step in graph.steps] == [2, 1, 1]


def test_any_formula_is_an_activation():
    activation = Activation.parse("t = exp(s); select(s >= 1, t*t, s**1.5)")
    s = np.array([0.5, 1.0, 2.0])
    np.testing.assert_allclose(activation(s), [0.5**1.5, np.e**2, np.e**4])
    np.testing.assert_allclose(activation.slope(s), [1.5 * 0.5**0.5, 2 * np.e**2, 2 * np.e**4])
    assert Activation.parse(str(activation)) == activation
    assert Activation.parse("s/(1 + abs(s))").name == "softsign"


@pytest.mark.parametrize("matrix", [None, np.eye(70) / 12, np.tril(np.ones((70, 70))) / 70])
def test_a_guard_of_many_inputs_is_the_same_as_a_graph_and_as_a_formula(matrix):
    ellipsoid = None if matrix is None else np.column_stack([matrix, np.full(70, 0.08)])
    guard, x = Guard(np.full(70, -3.0), np.full(70, 3.0), np.ones(1, bool), ellipsoid), RNG.normal(size=(500, 70))
    x[0, 69] = np.nan
    np.testing.assert_array_equal(guard.graph.predict(x), guard.index.predict(x))
    assert 0.05 < guard.trusts(x).mean() < 0.95


def test_integer_layers_are_saved_and_are_the_same_in_floating_point():
    surrogate, x = integer_surrogate(1), RNG.normal(size=(500, 11))
    np.testing.assert_array_equal(guarded_by_numpy(loads(surrogate.to_json()), x)[0], guarded_by_numpy(surrogate, x)[0])
    trusted, floats = surrogate.approximation.trusts(x), surrogate.approximation.graph(integers=False).predict(x)
    np.testing.assert_array_equal(floats[:, -1] == 0, trusted)
    np.testing.assert_allclose(floats[trusted, :-1], surrogate.approximation.body.predict(x[trusted]), atol=1e-9)


def test_a_file_whose_steps_read_later_values_or_overflow_is_refused():
    record = json.loads(load(Network.random([2, 3, 1]).graph).to_json())
    record["graph"]["steps"][1]["sources"][0] = 5
    with pytest.raises(InputError, match="step 2: a step may read only the 5 values"):
        loads(json.dumps(record))
    record = json.loads(integer_surrogate(0, outputs=30).to_json())
    record["surrogate"]["graph"]["steps"][2]["bits"] = 15
    record["surrogate"]["graph"]["steps"][2]["integers"] = "/3//f/9/" * 70
    with pytest.raises(InputError, match="overflow"):
        loads(json.dumps(record))
