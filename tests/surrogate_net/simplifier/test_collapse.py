import numpy as np
import sympy

from surrogate_net.simplifier.methods.collapse import Chain, collapse


def test_algebra_lowers_the_cost_and_keeps_the_values():
    x, y = inputs = sympy.symbols("x y")
    definitions, output = [], 0
    for n in range(1, 7):  # six cubics of two inputs are one cubic
        u, a = sympy.Dummy(), sympy.Dummy()
        definitions += [(u, 0.3 * n * x - y / (n + 0.5) + 0.1), (a, ((u + 0.7) * u + 1.5) * u)]
        output += a / (n + 0.25)
    chain = Chain(list(inputs), definitions, [output])
    formula, costs = collapse(chain)
    points = np.random.default_rng(0).normal(size=(50, 2))
    np.testing.assert_allclose(formula.predict(points), chain.formula().predict(points))
    assert costs["expand"] == formula.cost == 9 < costs["substitute"]
