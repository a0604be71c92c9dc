"""Stand-ins for one neuron's activation over the range of its input s: the four published families.

Each is a polynomial in t, 1/t, √t or 1/√t, where t is s shifted, and perhaps reflected, so that the root
or pole at t = 0 lies outside the range.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from surrogate_net.arrays import Array
from surrogate_net.symbolic.evaluate import cost, evaluate
from surrogate_net.symbolic.expr import Expr, call, variable

# name: the variable of the polynomial, from t
FAMILIES: dict[str, Callable[[Expr], Expr]] = {
    "power": lambda t: t,
    "inverse": lambda t: 1 / t,
    "root": lambda t: call("sqrt", t),
    "inverse_root": lambda t: 1 / call("sqrt", t),
}
MAX_DEGREE = 9
_GAPS = (0.05, 0.3, 1.5)  # from the range to t = 0, in widths of the range
S = variable("s")


@dataclass(frozen=True, eq=False)
class Alternative:
    """The activation ≈ Σ coefficients[k] · base**k, where `base` is an expression of S."""

    family: str
    base: Expr
    coefficients: Array
    cost: float
    values: Array  # on the rows that it was fitted to


def _bases(family: str, low: float, high: float) -> Iterator[Expr]:
    """The family's variables, each mapped so that it runs over [−1, 1], where its powers round well."""
    width = max(high - low, 1e-6)
    if family == "power":
        yield (S - (low + high) / 2) * (2 / width)
        return
    for gap in _GAPS:
        ends = evaluate([FAMILIES[family](S)], lambda _, gap=gap: np.array([gap, 1 + gap]))[0]  # type: ignore[misc]
        for distance in (S - low, high - S):
            # The guard keeps t above the floor; the floor itself is what rules out NaN for any input at all.
            t = call("max", distance * (1 / width) + gap, gap / 2)
            yield (FAMILIES[family](t) - ends.mean()) * (2 / np.ptp(ends))


def alternatives(
    s: Array,
    target: Array,
    weights: Array,
    limits: tuple[float, float],
    families: Sequence[str],
    degrees: Sequence[int],
) -> list[Alternative]:
    """The best weighted least-squares fit to `target` for each family and degree."""
    best: dict[tuple[str, int], tuple[float, Alternative]] = {}
    for family in families:
        for base in _bases(family, *limits):
            terms = chebyshev.chebvander(evaluate([base], lambda _: s)[0], max(degrees)).T
            weighted = terms * weights
            normal, moments = weighted @ terms.T, weighted @ target
            normal += 1e-12 * normal[0, 0] * np.eye(len(normal))
            # A plain power's shift and scale fold into the neuron's weights, and so cost nothing.
            base_cost = 0 if family == "power" else cost([base]) - cost([(S - 2) * 2 + 2])
            for degree in (degree for degree in degrees if degree or family == "power"):
                series = np.linalg.solve(normal[: degree + 1, : degree + 1], moments[: degree + 1])
                values = series @ terms[: degree + 1]
                error = float(weights @ (values - target) ** 2)
                if (family, degree) not in best or error < best[family, degree][0]:
                    fit = Alternative(family, base, chebyshev.cheb2poly(series), base_cost + degree, values)
                    best[family, degree] = error, fit
    return [fit for _, fit in best.values()]
