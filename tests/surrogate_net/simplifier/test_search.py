"""The budget, interrupts, and the measures of error."""

import numpy as np
import pytest

from surrogate_net import InputError, Network, load, simplify
from surrogate_net.simplifier import search

X = np.random.default_rng(0).uniform(-1, 1, (4000, 1))
SQUARES = Network.from_layers([([[1], [0.1]], [0, 1], "s*s + 0.02")]).with_names(["x"], ["flux", "heat"])


def test_an_interrupt_gives_the_best_so_far(monkeypatch):
    def interrupted(pool):
        search.polynomial.propose(pool)
        raise KeyboardInterrupt

    whole = simplify(SQUARES, X, method="polynomial")
    monkeypatch.setitem(search.METHODS, "polynomial", interrupted)
    assert simplify(SQUARES, X, method="polynomial").formula.lines() == whole.formula.lines()
    with pytest.raises(KeyboardInterrupt):
        simplify(SQUARES, X, method="polynomial", interactive=False)


def test_an_interrupted_proof_leaves_a_surrogate_that_says_it_is_not_proved(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("surrogate_net.simplifier.pool.proof_of", interrupted)
    surrogate = simplify(SQUARES, X, method="polynomial")
    assert surrogate.approximation is not None
    assert not surrogate.proven


def test_a_spent_budget_ends_the_search():
    assert not simplify(SQUARES, X, method="polynomial", budget=1e-6).pool.candidates
    with pytest.raises(InputError, match="positive number of seconds"):
        simplify(SQUARES, X, budget=0)


def test_weights_and_relative_errors_hold_each_output_to_its_own_measure(tmp_path):
    def errors(surrogate):
        assert surrogate.fallback_fraction == 0
        difference = surrogate.formula.predict(X) - exact
        return np.sqrt(np.mean((difference / exact) ** 2, axis=0)), difference.std(axis=0) / exact.std(axis=0)

    exact = SQUARES.predict(X)
    simplify(SQUARES, X, method="table", relative={"flux": 1e-6}).save(tmp_path / "fast.json")
    relative, plain = load(tmp_path / "fast.json"), simplify(SQUARES, X, method="table")
    assert errors(relative)[0][0] < 0.01 < errors(plain)[0][0]
    np.testing.assert_array_equal(relative.measure.floors, [1e-6, 0])
    assert errors(simplify(SQUARES, X, method="table", weights={"flux": 10}))[1][0] < 0.001 < errors(plain)[1][0]
    with pytest.raises(InputError, match="Did you mean 'flux'"):
        simplify(SQUARES, X, weights={"flu": 2})
