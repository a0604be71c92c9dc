import numpy as np
import pytest

from surrogate_net import Network, load, simplify
from surrogate_net.simplifier.budget import Budget
from surrogate_net.simplifier.regression.fitter import Fitter
from surrogate_net.simplifier.regression.front import rounded
from surrogate_net.simplifier.regression.structure import structure_of
from surrogate_net.simplifier.regression.trees import alone, applied, as_expression, collected, measures, of_input
from surrogate_net.symbolic.formula import Formula

X = np.random.default_rng(0).uniform(0.5, 2, (600, 4))
A, B = of_input(0), of_input(1)
EVERYTHING = (
    (1.3, applied("group", ((2.0, ()), (0.7, A)), power=-1.2) + applied("exp", ((0.2, ()), (-0.4, A + B)))),
    (0.6, applied("tanh", alone(B, 0.8)) + applied("log", ((3.0, ()), (1.1, of_input(1, 0.3))), power=2)),
    (-0.9, applied("min", alone(A, 1.4), alone(B, 1.2)) + applied("max", ((1.0, A), (-1.1, B)), ())),
    (0.25, A),
    (0.5, A),
)


def values(terms):
    return Formula(4, (as_expression(terms),)).predict(X)[:, 0]


def fitter(y):
    return Fitter(X, y, np.full(len(y), 1 / (y.std() * len(y) ** 0.5)), Budget())


def test_collecting_keeps_the_values_and_drops_needless_numbers():
    assert (measures(EVERYTHING)[0], measures(collected(EVERYTHING))[0]) == (17, 13)
    np.testing.assert_allclose(values(collected(EVERYTHING)), values(EVERYTHING), atol=1e-13)


def test_the_kernels_give_the_values_and_slopes_of_the_expression():
    rows = fitter(exact := values(EVERYTHING))
    found = rows.slopes(program := rows.program(EVERYTHING))
    np.testing.assert_allclose(found.values[-1], exact, atol=1e-13)
    for n, column in zip(np.flatnonzero(program.free), found.jacobian, strict=True):
        moved = rows.program(EVERYTHING)
        moved.numbers[n] += 1e-7
        np.testing.assert_allclose(column / rows.weights, (values(moved.tree()) - exact) / 1e-7, atol=1e-5)


def test_a_pole_between_the_rows_is_refused():
    assert fitter(X[:, 0]).error(alone(applied("group", ((-1.234, ()), (1.0, A)), power=-2))) == np.inf


def test_numbers_are_refitted_and_keep_only_the_digits_that_matter():
    y = 2.5 * X[:, 0] ** 0.7 + 0.002 * np.random.default_rng(1).normal(size=len(X))
    assert rounded(alone(of_input(0, 0.3), 7.0), fitter(y)) == alone(of_input(0, 0.7), 2.5)


def test_the_oracle_shows_idle_inputs_separability_and_symmetry():
    found = structure_of(lambda x: np.sin(x[:, 0] * x[:, 2] ** 2) + x[:, 3], X)
    assert (found.idle, found.joined_by, found.groups) == ([1], "sum", [[0, 2], [3]])
    assert (found.combinations, found.exchangeable) == ([((0, 2), A + of_input(2, 2))], [])
    found = structure_of(lambda x: np.hypot(x[:, 0], x[:, 1]) ** 3 * np.cos(x[:, 2] - x[:, 3]), X)
    assert (found.joined_by, found.groups, found.exchangeable) == ("product", [[0, 1], [2, 3]], [(0, 1), (2, 3)])
    assert found.combinations == [((2, 3), applied("group", ((1, of_input(2)), (-1, of_input(3)))))]
    found = structure_of(lambda x: np.sin(x[:, 0] + x[:, 1] ** 3 + x[:, 0] * x[:, 1]), X)
    assert (found.joined_by, found.combinations, found.exchangeable) == ("", [], [])


@pytest.mark.slow
def test_a_formula_is_a_surrogate_like_any_other(tmp_path):
    network = Network.from_layers([([[0.5, -1]], [0.2], "tanh"), ([[2], [-1]], [1, 0], "identity")])
    x = np.random.default_rng(0).uniform(-1, 1, (4000, 2))
    simplify(network, x, method="formula", budget=6).save(tmp_path / "s.json")
    found = load(tmp_path / "s.json")
    assert (found.method, found.proven) == ("formula", True)
    assert np.all(np.std(found(x) - network(x), axis=0) < 0.01 * network(x).std(axis=0))
