import numpy as np
import pytest

from surrogate_net import Network, load, simplify
from surrogate_net.core.steps import IntegerDense
from surrogate_net.simplifier.methods.quantising import Quantiser

RNG = np.random.default_rng(0)


def errors(function, network, x):
    exact = network.predict(x)
    return np.abs(function(x) - exact) / exact.std(axis=0)


@pytest.mark.slow
def test_an_integer_surrogate_keeps_the_promise_for_inputs_far_from_zero_and_far_outside(tmp_path):
    network = Network.random([14, 40, 33, 9], "silu", "identity").with_input_scaling(50, -50 * 300)
    simplify(network, 300 + RNG.normal(size=(8000, 14)) / 50, 0.01, "integer").save(tmp_path / "fast.json")
    surrogate, x = load(tmp_path / "fast.json"), 300 + RNG.normal(size=(4000, 14)) / 50
    assert surrogate.cost < 0.8 * network.cost
    x = x.astype(np.float32).astype(float)
    assert 0 < np.sqrt(np.mean(errors(lambda x: surrogate(x.astype(np.float32)), network, x) ** 2, axis=0)).max() < 0.01
    wild = 300 + RNG.standard_cauchy(size=(20_000, 14)) / 100
    assert np.max(np.abs(surrogate(wild) - network.predict(wild)) / network.predict(x).std(axis=0)) < 0.1
    assert 0 < surrogate.compile().run(wild)[1] < len(wild)


@pytest.mark.parametrize(("tolerance", "bytes_used"), [(0.001, False), (0.1, True)])
def test_layers_are_in_8_bits_only_where_they_can_bear_it(tolerance, bytes_used):
    surrogate = simplify(
        Network.random([12, 48, 48, 10], "relu", "identity"), RNG.normal(size=(4000, 12)), tolerance, "integer"
    )
    layers = [step for step in surrogate.approximation.body.steps if isinstance(step, IntegerDense)]
    assert layers
    assert all(layer.cannot_overflow for layer in layers)
    assert any(layer.fits_bytes for layer in layers) == bytes_used


def test_fitting_again_wins_back_most_of_the_error_of_rounding():
    """Large weights that cancel on nearly equal inputs amplify rounding, unless they are fitted again."""
    x = RNG.normal(size=(3000, 3)) @ RNG.normal(size=(3, 40))
    network = Network.from_layers([(RNG.normal(size=(5, 40)), np.zeros(5), "identity")])
    body = Quantiser(network.graph, x, x, np.ones(len(x))).build({0: True})[0]
    (layer,) = body.steps
    inputs_rounded = network.predict((layer.levels(x.T).T - layer.zero) / layer.gain)
    assert errors(body.predict, network, x).mean() < 0.5 * errors(lambda _: inputs_rounded, network, x).mean()
