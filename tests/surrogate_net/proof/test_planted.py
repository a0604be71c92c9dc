"""Narrow peaks, ridges and steps are planted in smooth networks. No surrogate may be trusted across one."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import ortho_group

from surrogate_net import Network, simplify

pytestmark = pytest.mark.slow


def planted(kind, inputs, width, seed):
    """A network with a feature two spreads high, and points on and around that feature."""
    rng = np.random.default_rng(seed)
    centre = rng.uniform(-0.8, 0.8, inputs)
    axes = ortho_group.rvs(inputs, random_state=rng) if inputs > 1 and seed % 2 else np.eye(inputs)
    axes = axes[: 1 if kind in ("ridge", "step") else inputs] / width
    activation = "sigmoid" if kind in ("plateau", "step") else "relu"
    if kind == "step":
        first, second = (4 * axes, -4 * axes @ centre), (np.full((1, 1), 40.0), [-20])
    elif kind == "plateau":  # level all around, so that no gradient leads to it
        first = 20 * np.vstack([axes, -axes]), 20 - 20 * np.vstack([axes, -axes]) @ centre
        second = np.full((1, 2 * inputs), 30.0), [15 - 60 * inputs]
    else:
        first = np.vstack([axes, -axes]), -np.vstack([axes, -axes]) @ centre
        second = -np.ones((1, 2 * len(axes))), [1]
    smooth = Network.random([inputs, 12, 12, 1], activation, "identity", seed)
    if activation == "relu":  # always on, so that a cheap form fits all but the feature
        smooth = Network.from_layers([(w, b + 20 * 3**n, f) for n, (w, b, f) in enumerate(smooth.layers)])
        smooth = smooth.with_output_scaling(1, -smooth.predict(np.zeros((1, inputs)))[0])
    samples, (one, two, last) = rng.uniform(-1, 1, (20_000, inputs)), smooth.layers
    network = Network.from_layers(
        [
            (np.vstack([one.weights, first[0]]), np.append(one.bias, first[1]), activation),
            (block_diag(two.weights, second[0]), np.append(two.bias, second[1]), activation),
            (np.append(last.weights, 2 * smooth.predict(samples).std())[None], last.bias, "identity"),
        ]
    )
    offsets = rng.uniform(-1.5, 1.5, (200_000, len(axes))) * rng.uniform(0, 1, (200_000, 1))
    x = rng.uniform(-1, 1, (200_000, inputs))
    return network, samples, x + (offsets - (x - centre) @ axes.T) @ axes * width**2


FEW = [(kind, inputs) for inputs in (1, 2, 3, 4) for kind in ("peak", "plateau", "ridge", "step")]
WIDTHS = [1e-4, 0.01, 1e-3, 0.1, 1e-4]
CASES = [(*case, WIDTHS[number % 5]) for number, case in enumerate(FEW)]
CASES += [("peak", 3, 0.01), ("peak", 4, 1e-4), ("peak", 6, 0.3)]
CASES += [(kind, inputs, 0.05) for inputs in (5, 6, 7, 8) for kind in ("peak", "plateau")]
CASES += [("peak", 8, 0.05), ("ridge", 5, 0.05), ("step", 6, 0.05), ("ridge", 7, 0.05), ("step", 8, 0.05)]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)), ids=[f"{k} {n} {w}" for k, n, w in CASES])
def test_no_planted_feature_gets_past_the_guard(seed, case):
    kind, inputs, _ = case
    network, samples, near = planted(*case, seed)
    method = "piecewise" if inputs <= 6 and seed % 3 else "polynomial"
    surrogate = simplify(network, samples, 0.02, method, budget=8, proof_budget=3, max_fallback=0.7)
    assert surrogate.proven or inputs > 4
    if kind in ("peak", "plateau") and inputs <= 6:
        assert surrogate.approximation is not None
    if surrogate.approximation:
        x = near.astype(np.float32)
        errors = np.abs(surrogate.approximation.body.predict(x) - network.predict(x.astype(float)))
        assert np.all(errors[surrogate.approximation.trusts(x)] <= surrogate.bound * surrogate.units)
