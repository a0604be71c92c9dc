import numpy as np
import pytest

from surrogate_net import Network, load
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.steps import Dense
from surrogate_net.formats.folding import network_of_graph
from tests.random_graphs import random_graph

RNG = np.random.default_rng(0)


def dense(builder, tensor, size, activation="identity"):
    return builder.dense(tensor, RNG.normal(size=(size, len(tensor))), RNG.normal(size=size), activation)


def scaled(builder, tensor):
    return builder.elementwise("(x - a)/b", x=tensor, a=RNG.normal(size=len(tensor)), b=RNG.uniform(1, 2, len(tensor)))


def folded(graph):
    network, x = network_of_graph(graph), RNG.normal(size=(50, graph.inputs))
    np.testing.assert_allclose(network.predict(x), graph.predict(x), rtol=1e-9, atol=1e-9)
    return network


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_keeps_its_values_and_can_be_saved(seed, tmp_path):
    network = folded(random_graph(seed))
    network.save(tmp_path / "m.json")
    assert load(tmp_path / "m.json").hash == network.hash


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        (["softplus(x)", "tanh(y)", "x*y"], "mish"),
        (["abs(x)", "y + 1", "x/y"], "softsign"),
        (["30*x", "sin(y)"], "sin"),
        (["x/6 + 0.5", "min(max(y, 0), 1)", "x*y"], "formula"),
        (["select(x == 20.5, 0, tanh(x))"], "formula"),
    ],
)
def test_scalings_and_spelled_activations_leave_a_chain(lines, name):
    builder = GraphBuilder(3)
    x = y = scaled(builder, dense(builder, scaled(builder, builder.inputs), 7))
    for line in lines:
        y = builder.elementwise(line, x=x, y=y)
    network = folded(builder.graph(scaled(builder, dense(builder, scaled(builder, y), 2)), "abc", "de"))
    assert isinstance(network, Network)
    assert [layer.activation.name for layer in network.layers] == [name, "identity"]
    assert (network.input_names, network.output_names) == (tuple("abc"), tuple("de"))
    assert network.input_ranges is not None


def test_heads_become_one_layer():
    builder = GraphBuilder(3)
    hidden = dense(builder, builder.inputs, 9, "tanh")
    heads = np.concatenate([scaled(builder, dense(builder, hidden, size)) for size in (1, 2, 1)])
    assert repr(folded(builder.graph(heads[::-1]))) == "3-9-4 tanh/identity network"


def test_transforms_and_a_gate_are_one_step_each():
    builder = GraphBuilder(4)
    logs = scaled(builder, builder.elementwise("log(a)", a=builder.elementwise("1 + x*x", x=builder.inputs[:2])))
    features = np.concatenate([logs, scaled(builder, builder.inputs[2:]), builder.elementwise("c", c=[1.0, 2.0])])
    gate = builder.elementwise("sigmoid(a)", a=dense(builder, features, 5))
    product = builder.elementwise("a*b", a=gate, b=dense(builder, features, 5, "relu"))
    network = folded(builder.graph(scaled(builder, builder.elementwise("a + b", a=product, b=builder.inputs[0]))))
    assert [isinstance(step, Dense) for step in network.steps] == [False, True, True, False]
