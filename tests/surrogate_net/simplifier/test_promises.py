"""The reported error and the guard's bound, over random networks and awkward clouds of samples."""

import numpy as np
import pytest

from surrogate_net import Network, load, simplify

pytestmark = pytest.mark.slow


def cloud(kind, inputs, seed):
    """A function that draws rows."""
    shape = np.random.default_rng(seed)
    centres, mixing = shape.normal(size=(4, inputs)), shape.normal(size=(2, inputs))

    def draw(rows, rng):
        noise = rng.normal(size=(rows, inputs))
        return {
            "box": rng.uniform(-1, 1, noise.shape),
            "normal": 0.5 * noise,
            "heavy tails": 0.2 * rng.standard_t(4, noise.shape),
            "clusters": centres[rng.integers(4, size=rows)] + 0.1 * noise,
            "thin plane": rng.uniform(-1, 1, (rows, 2)) @ mixing + 0.002 * noise,
            "thin curve": np.sin(rng.uniform(-2, 2, (rows, 1)) * mixing[0] + mixing[1]) + 0.01 * noise,
        }[kind]

    return draw


CASES = [
    ("box", [2, 12, 12, 1], "relu", "table", 0.01),
    ("thin curve", [3, 10, 10, 2], "tanh", "auto", 0.01),
    ("clusters", [3, 6, 3, 1], "sigmoid", "neuron", 0.01),
    ("thin plane", [4, 12, 12, 1], "gelu", "polynomial", 0.03),
    ("heavy tails", [4, 16, 1], "softplus", "rational", 0.02),
    ("clusters", [5, 16, 16, 1], "tanh", "auto", 0.02),
    ("thin curve", [6, 10, 1], "leaky_relu", "student", 0.05),
    ("normal", [8, 24, 24, 1], "silu", "pruned", 0.05),
    ("thin plane", [12, 16, 3], "elu", "student", 0.05),
    ("heavy tails", [9, 12, 1], "sigmoid", "polynomial", 0.03),
]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)), ids=[f"{c[0]}, {c[3]}" for c in CASES])
def test_the_error_holds_on_fresh_samples_and_the_bound_holds_anywhere(tmp_path, seed, case):
    kind, widths, activation, method, tolerance = case
    rng, draw = np.random.default_rng(100 + seed), cloud(kind, widths[0], seed)
    network = Network.random(widths, activation, "identity", seed)
    network = network.with_parameters(network.parameters + 0.1 * rng.normal(size=len(network.parameters)))
    samples, fresh = draw(20_000, rng), draw(100_000, rng)
    simplify(network, samples, tolerance, method, seed=seed).save(tmp_path / "s.json")
    surrogate = load(tmp_path / "s.json")
    assert surrogate.approximation is not None

    def errors(x):
        return np.abs(surrogate(x.astype(np.float32)) - network.predict(x)) / network.predict(samples).std(axis=0)

    error = np.sqrt(np.mean(errors(fresh) ** 2, axis=0)).max()
    assert error <= tolerance
    assert error == pytest.approx(surrogate.error, rel=0.15)
    fallen = surrogate.compile().run(fresh.astype(np.float32))[1] / len(fresh)
    scatter = np.sqrt((fallen + 2e-4) / 5000)  # over its test rows
    assert fallen == pytest.approx(surrogate.fallback_fraction, abs=4 * scatter)
    box = rng.uniform(samples.min(axis=0), samples.max(axis=0), fresh.shape)
    jittered = fresh + fresh.std(axis=0) * rng.normal(size=fresh.shape) * 10 ** rng.uniform(-2, 0, (len(fresh), 1))
    assert max(errors(x).max() for x in (box, jittered, fresh)) <= 10 * tolerance
