import numpy as np
import pytest

from surrogate_net import Network
from surrogate_net.simplifier.methods.rational_activations import with_rational_activations


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "silu", "gelu", "gelu_tanh"])
def test_a_rational_activation_is_cheaper_and_close_over_the_whole_line(activation):
    network = Network.from_layers([([[1]], [0], activation), ([[1]], [0], "identity")])
    cheaper, x = with_rational_activations(network.graph), np.append(np.linspace(-40, 40, 8001), [-1e3, 1e3])[:, None]
    assert cheaper.cost < 0.9 * network.cost
    np.testing.assert_allclose(cheaper.predict(x), network.predict(x), atol=5e-4)
