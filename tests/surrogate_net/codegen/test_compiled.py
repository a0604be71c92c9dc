from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from surrogate_net import InputError, Network

RNG = np.random.default_rng(0)
NETWORKS = {
    "unrolled": Network.random([3, 5, 2, 1]),
    "layered": Network.random([5, 17, 9, 3], "tanh", "identity"),
    "many inputs": Network.random([14, 3, 2], "relu"),
}


@pytest.mark.parametrize("mode", ["exact", "libm"])
@pytest.mark.parametrize("precision", [np.float64, np.float32])
@pytest.mark.parametrize("name", NETWORKS)
def test_compiled_code_equals_the_numpy_pass_to_rounding(name, precision, mode):
    network = NETWORKS[name]
    for rows in (0, 1, 63, 512, 1301):
        x = (2 * RNG.normal(size=(rows, network.inputs))).astype(precision)
        y = network(x, mode)
        assert (y.dtype, y.shape) == (precision, (rows, network.outputs))
        np.testing.assert_allclose(y, network.predict(x.astype(float)), rtol=0, atol=30 * np.finfo(precision).eps)


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_the_vector_sigmoid_holds_over_the_whole_line(precision):
    network, eps = Network.from_layers([([[1]], [0], "sigmoid")]), np.finfo(precision).eps
    x = np.linspace(-30, 30, 20_001, dtype=precision)[:, None]
    assert np.all(np.abs(network(x) / network.predict(x.astype(float)) - 1) < eps * (4 + np.abs(x)))
    ends = network(np.array([[-np.inf], [-1e30], [1e30], [np.inf], [np.nan]], precision))[:, 0]
    np.testing.assert_allclose(ends, [0, 0, 1, 1, np.nan], atol=1e-30)


def test_any_array_layout_and_several_threads_give_the_same():
    network, x = NETWORKS["layered"], RNG.integers(-3, 3, (20_000, 5))
    expected = network(x.astype(float))
    forms = [x, np.asfortranarray(x), x.tolist(), np.repeat(x, 2, axis=1)[:, ::2]] * 3
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(network, forms):
            np.testing.assert_array_equal(y, expected)


def test_a_wrong_shape_is_refused():
    with pytest.raises(InputError, match=r"\(n, 3\), not \(3, 4\)"):
        NETWORKS["unrolled"](np.zeros((3, 4)))


@pytest.mark.parametrize("mode", ["exact", "libm"])
@pytest.mark.parametrize("precision", [np.float64, np.float32])
@pytest.mark.parametrize("activation", ["leaky_relu(1.5)", "elu(0.7)", "softplus", "silu", "gelu", "gelu_tanh"])
def test_each_activation_is_right_to_rounding_over_the_whole_line(activation, precision, mode):
    network, eps = Network.from_layers([([[1]], [0], activation)]), np.finfo(precision).eps
    x = np.concatenate([np.linspace(-12, 12, 20_001), [-1e9, -800, -90, 90, 800, 1e9]]).astype(precision)[:, None]
    assert np.all(np.abs(network(x, mode) - network.predict(x.astype(float))) <= 8 * eps * (1 + np.abs(x)))


@pytest.mark.parametrize("inputs", [1, 2, 3, 4, 5, 6, 7, 9, 12])
def test_rows_of_any_width_are_sorted_into_columns(inputs):
    network = Network.from_layers([([2.0 ** np.arange(inputs)], [0], "identity")])
    x = RNG.integers(2, size=(4300, inputs))
    for precision in (np.float32, np.float64):
        np.testing.assert_array_equal(network(x.astype(precision)), network.predict(x))
