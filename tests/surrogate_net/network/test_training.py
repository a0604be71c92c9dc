import numpy as np
import pytest

from surrogate_net import Network, train

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("hidden", ["sigmoid", "relu"])
def test_training_learns_a_function(hidden):
    x = RNG.uniform(-1, 1, (2000, 2))
    y = 0.5 + 0.3 * x[:, :1] * x[:, 1:]
    network = train(Network.random([2, 12, 1], hidden), x, y, steps=3000)
    assert np.std(network.predict(x) - y) < 0.1 * y.std()
