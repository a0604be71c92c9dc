import numpy as np
import pytest

from surrogate_net import InputError, Network
from surrogate_net.network.training import loss_and_gradient

RNG = np.random.default_rng(0)


def test_the_forward_pass_and_its_caches_follow_the_definition():
    w1, b1, w2, b2 = (RNG.normal(size=shape) for shape in [(4, 3), 4, (2, 4), 2])
    network, a = Network.from_layers([(w1, b1, "relu"), (w2, b2, "sigmoid")]), RNG.normal(size=(3, 7))
    z1 = w1 @ a + b1[:, None]
    z2 = w2 @ np.maximum(z1, 0) + b2[:, None]
    output, caches = network.forward(a)
    np.testing.assert_allclose(output, 1 / (1 + np.exp(-z2)))
    for cache, expected in zip(caches, [(a, w1, b1, z1), (np.maximum(z1, 0), w2, b2, z2)], strict=True):
        for found, value in zip(cache, expected, strict=True):
            np.testing.assert_allclose(found, value)


@pytest.mark.parametrize("hidden", ["sigmoid", "relu", "tanh", "smooth_clip"])
def test_backpropagation_equals_finite_differences(hidden):
    network = Network.random([3, 5, 4, 2], hidden)
    network = network.with_parameters(network.parameters + 0.1 * RNG.normal(size=len(network.parameters)))
    data = RNG.normal(size=(30, 3)), RNG.uniform(size=(30, 2)), RNG.uniform(size=30)

    def loss(change):
        return loss_and_gradient(network.with_parameters(network.parameters + change), *data)[0]

    expected = [(loss(step) - loss(-step)) / 2e-6 for step in 1e-6 * np.eye(len(network.parameters))]
    np.testing.assert_allclose(loss_and_gradient(network, *data)[1], expected, atol=1e-8)


def test_scaling_folds_into_the_weights():
    network, x = Network.random([3, 4, 2]), RNG.normal(size=(9, 3))
    scaled = network.with_input_scaling([1, 2, 3], [4, 5, 6]).with_output_scaling([7, 8], [9, 10])
    np.testing.assert_allclose(scaled.predict(x), network.predict(x * [1, 2, 3] + [4, 5, 6]) * [7, 8] + [9, 10])


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([(np.ones((2, 3)), np.ones(2), "sigmod")], "Did you mean 'sigmoid'.*Known: .*relu"),
        ([(np.ones((2, 3)), np.ones(3), "relu")], "need 2 biases"),
        ([(np.ones((2, 3)), np.ones(2), "relu"), (np.ones((1, 3)), [0], "relu")], "layer 2.*do not fit"),
        ([([[np.nan]], [0], "relu")], "weights must be finite"),
        ([], "at least one layer"),
    ],
)
def test_bad_layers_are_named(layers, cause):
    with pytest.raises(InputError, match=cause):
        Network.from_layers(layers)
