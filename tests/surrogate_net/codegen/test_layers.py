import numpy as np
import pytest

from surrogate_net import Network
from surrogate_net.codegen.schedule import schedule
from tests.random_graphs import guarded_by_numpy, integer_surrogate, random_graph

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("seed", "precision"), [(0, "float32"), (1, "float64"), (2, "float32"), (3, "float64")])
def test_a_compiled_graph_equals_the_numpy_pass(seed, precision):
    network = random_graph(seed)
    x = np.random.default_rng(seed).normal(size=(333, network.inputs))
    np.testing.assert_allclose(network(x.astype(precision)), network.predict(x), atol=200 * np.finfo(precision).eps)


@pytest.mark.parametrize(("inputs", "outputs"), [(13, 3), (18, 7), (27, 9), (5, 37)])
def test_rows_of_any_width_keep_their_columns(inputs, outputs):
    network = Network.random([inputs, outputs], output="identity")
    x = np.random.default_rng(0).normal(size=(130, inputs)).astype(np.float32)
    np.testing.assert_allclose(network(x), network.predict(x), atol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_integer_layers_equal_the_numpy_pass_and_fall_back_out_of_range(precision):
    surrogate = integer_surrogate(0)
    x = np.random.default_rng(0).normal(size=(2000, 11)).astype(precision)
    x[:5, 3] = np.nan, np.inf, -np.inf, 1e30, -1e9
    expected, fallen = guarded_by_numpy(surrogate, x)
    y, count = surrogate.compile().run(x)
    assert count == fallen > np.count_nonzero(~surrogate.approximation.guard.trusts(x)) > 5
    # A value half-way between two levels may be rounded either way.
    assert np.mean(np.abs(y - expected)[5:] > 1e-3) < 0.01
    np.testing.assert_allclose(y, expected, atol=0.05)


def test_a_deep_chain_uses_the_slots_of_two_layers():
    assert schedule(Network.random([10] * 30).graph).slots == 20
