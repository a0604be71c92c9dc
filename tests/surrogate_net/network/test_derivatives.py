import numpy as np
import pytest

from surrogate_net import GraphBuilder, InputError, Network, derivatives, load
from surrogate_net.formats.native import loads
from tests.random_graphs import random_graph

RNG = np.random.default_rng(0)


def differences(function, x, h=1e-6):
    """Shaped (rows, outputs, inputs)."""
    return np.stack([(function(x + step) - function(x - step)) / (2 * h) for step in h * np.eye(x.shape[1])], axis=2)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("inputs", "outputs"), [(2, 4), (5, 2)], ids=["forward", "reverse"])
def test_both_orders_equal_finite_differences(seed, inputs, outputs):
    network, x = random_graph(seed, inputs, outputs), np.random.default_rng(seed).normal(size=(20, inputs))
    values, first, second = np.hsplit(derivatives(network, 2).predict(x), [outputs, outputs * (inputs + 1)])
    np.testing.assert_allclose(values, network.predict(x), atol=1e-13)
    np.testing.assert_allclose(first.reshape(20, outputs, inputs), differences(network.predict, x), atol=1e-7)
    hessians = differences(derivatives(network).predict, x)[:, outputs:].reshape(20, outputs, inputs, inputs)
    np.testing.assert_allclose(second, hessians[..., *np.triu_indices(inputs)].reshape(20, -1), atol=1e-6)


@pytest.mark.parametrize(
    "activation", ["gelu", "mish", "elu(0.7)", "sin", "sigmoid", "clip(-1, 1)", "(1 + s*s)**0.3", "log(2 + cos(s))"]
)
def test_each_activation_has_its_derivatives(activation):
    network, x = Network.from_layers([([[1]], [0], activation)]), RNG.uniform(-2, 2, (50, 1))
    found = loads(derivatives(network, 2).to_json())
    np.testing.assert_allclose(found.predict(x)[:, 1:], differences(found.predict, x)[:, :2, 0], atol=1e-8)


def test_chosen_derivatives_are_named_and_compiled():
    network = Network.random([3, 12, 12, 2], "tanh", "identity").with_names(["rho", "e", "Y"], ["s", "mu"])
    chosen, x = derivatives(network, 2, outputs="s", inputs=["e", "rho"]), RNG.normal(size=(70, 3))
    assert chosen.output_names == ("s", "mu", "ds_de", "ds_drho", "d2s_de_de", "d2s_de_drho", "d2s_drho_drho")
    np.testing.assert_allclose(chosen(x)[:, 2:4], differences(network.predict, x)[:, 0, [1, 0]], atol=1e-8)
    np.testing.assert_allclose(chosen(x), chosen.predict(x), atol=1e-13)
    with pytest.raises(InputError, match="unknown input 'T'"):
        derivatives(network, inputs="T")


def test_an_infinite_slope_by_one_input_leaves_the_others_finite():
    builder = GraphBuilder(2)
    network = load(builder.graph(builder.dense(builder.elementwise("sqrt(x)", x=builder.inputs), [[1, 3], [2, 5]])))
    np.testing.assert_array_equal(derivatives(network).predict([[0, 4]])[0], [6, 10, np.inf, 0.75, np.inf, 1.25])


def test_a_gradient_costs_about_two_passes_however_many_the_inputs():
    network = Network.random([40, 100, 100, 1], "tanh", "identity")
    assert derivatives(network).cost < 2.2 * network.cost
