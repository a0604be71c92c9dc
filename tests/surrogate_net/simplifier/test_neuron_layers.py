"""The per-neuron method on a network that is wide enough to stay in layers."""

import numpy as np
import pytest

from surrogate_net import Network, load, simplify
from surrogate_net.simplifier.methods.families import FAMILIES, alternatives
from surrogate_net.simplifier.methods.neuron import chain
from surrogate_net.simplifier.methods.neuron_layers import layered


def test_the_layers_compute_what_the_formula_in_sympy_does(samples):
    network, rng, chosen = Network.random([3, 9, 7, 2], "tanh"), np.random.default_rng(0), []
    for layer, cache in zip(network.layers, network.forward(samples[:500].T)[1], strict=True):
        for s in cache.z:
            fits = alternatives(s, layer.activation(s), np.ones(500), (s.min(), s.max()), list(FAMILIES), (0, 1, 3))
            chosen.append(fits[0] if len(chosen) == 2 else fits[rng.integers(1, len(fits))])
    graph = layered(network, chosen)
    assert len(graph.dense_layers[0].bias) == 8  # the constant neuron is gone
    np.testing.assert_allclose(
        graph.predict(samples[:500]), chain(network, chosen).formula().predict(samples[:500]), 1e-8
    )


@pytest.mark.slow
def test_a_wide_network_gets_a_proved_surrogate_of_half_its_cost(samples, tmp_path):
    network = Network.random([3, 32, 32, 1], "sigmoid")
    simplify(network, samples, method="neuron").save(tmp_path / "s.json")
    surrogate, exact = load(tmp_path / "s.json"), network.predict(samples)
    assert surrogate.proven
    assert surrogate.approximation.body.cost < network.cost / 2
    assert np.std(surrogate(samples.astype(np.float32)) - exact) < 0.01 * exact.std()
