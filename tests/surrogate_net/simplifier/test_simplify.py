import numpy as np
import pytest

from surrogate_net import InputError, Network, simplify
from surrogate_net.simplifier.methods.families import FAMILIES

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(1)


def errors(surrogate, x, samples):
    network = surrogate.network
    return np.abs(surrogate(x) - network.predict(x.astype(float))) / network.predict(samples).std(axis=0)


def check_promises(surrogate, samples):
    """The tolerance on fresh samples, ten times it anywhere, and no NaN where the network has none."""
    low, high = samples.min(axis=0), samples.max(axis=0)
    fresh = RNG.uniform(low, high, (20_000, 3))
    wild = np.vstack([np.zeros(3), low, high, *(RNG.normal(size=(5000, 3)) * size for size in (1, 5, 1e3, 1e20))])
    for precision in (np.float64, np.float32):
        assert np.sqrt(np.mean(errors(surrogate, fresh.astype(precision), samples) ** 2)) <= surrogate.tolerance
        assert errors(surrogate, np.vstack([fresh, wild]).astype(precision), samples).max() <= 10 * surrogate.tolerance
    assert surrogate.compile().run(fresh)[1] < 0.05 * len(fresh)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_alone_keeps_the_promises(trained, samples, family):
    surrogate = simplify(trained, samples, method="neuron", families=[family])
    assert surrogate.description == f"neurons: 8 {family}"
    check_promises(surrogate, samples)
    # Even without its guard, the formula has no root or pole to fall into.
    assert np.isfinite(surrogate.formula.predict(3 * RNG.normal(size=(10_000, 3)))).all()


@pytest.mark.parametrize("method", ["polynomial", "student", "table", "auto"])
def test_whole_network_forms_keep_the_promises_and_cost_less(trained, samples, method):
    surrogate = simplify(trained, samples, method=method)
    assert surrogate.approximation.body.cost < trained.cost
    check_promises(surrogate, samples)


def test_outside_the_guard_the_answer_is_the_exact_one(trained, samples):
    surrogate = simplify(trained, samples, method="polynomial")
    x = samples[:1000].copy()
    x[::7, 1] += 10
    x[3, 0] = np.nan
    y, fallen = surrogate.compile().run(x)
    untrusted = ~surrogate.approximation.guard.trusts(x)
    assert fallen == untrusted.sum() >= 144
    np.testing.assert_array_equal(y[untrusted], trained(x)[untrusted])
    np.testing.assert_allclose(y[~untrusted], surrogate.formula.predict(x[~untrusted]), atol=1e-12)


def test_the_guard_turns_away_the_part_of_the_box_that_the_samples_leave_empty():
    network = Network.from_layers([([[12, -12], [1, 1]], [-14, 0], "sigmoid"), ([[1, 1]], [0], "identity")])
    diagonal = RNG.uniform(-1, 1, (4000, 1)) + 0.03 * RNG.normal(size=(4000, 2))
    surrogate = simplify(network, diagonal, method="polynomial")
    assert not surrogate.approximation.guard.trusts(np.array([[0.9, -0.9]]))[0]
    assert errors(surrogate, RNG.uniform(-1, 1, (100_000, 2)), diagonal).max() <= 0.1


def test_the_same_seed_gives_the_same_formula(trained, samples):
    first, second = (simplify(trained, samples, 0.03, "neuron", seed=3).formula.lines() for _ in range(2))
    assert first == second


def test_when_nothing_is_cheaper_the_network_is_kept(samples):
    network = Network.from_layers([([[1, 2, 3]], [0], "identity")])
    surrogate = simplify(network, samples)
    assert surrogate.method == "exact"
    assert "kept exact" in repr(surrogate)
    np.testing.assert_array_equal(surrogate(samples), network(samples))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tolerance": 5}, "between 0 and 1"),
        ({"method": "neurons"}, "Did you mean 'neuron'"),
        ({"families": ["cubic"]}, "unknown family"),
        ({"samples": np.zeros((5, 3))}, "at least 100"),
        ({"samples": np.full((200, 3), np.nan)}, "samples must be finite"),
    ],
)
def test_bad_arguments_are_named(trained, samples, change, cause):
    with pytest.raises(InputError, match=cause):
        simplify(trained, **{"samples": samples} | change)
