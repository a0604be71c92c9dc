"""Sparse polynomials of each length, alone or inside one function. They read well, and start the long searches."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.simplifier.regression.fitter import Fitter
from surrogate_net.simplifier.regression.trees import Product, Sum, alone, applied, scaled

_MOST_MONOMIALS, _HIGHEST_POWER = 130, 4


def _sigmoid(terms: Sum) -> Sum:
    return alone(applied("group", ((1.0, ()), (1.0, applied("exp", scaled(terms, -1)))), power=-1))


def _links(y: Array) -> Iterator[tuple[Array, Array, Callable[[Sum], Sum]]]:
    """For each function that can give y: its argument, its slope, and how to apply it."""
    yield y, np.ones(len(y)), lambda terms: terms
    if y.min() > 0 or y.max() < 0:
        yield np.log(np.abs(y)), y, lambda terms: alone(applied("exp", terms), math.copysign(1, y[0]))
        yield 1 / y, y * y, lambda terms: alone(applied("group", terms, power=-1))
    if y.min() > 0 and 0.5 < y.max() < 1:
        yield np.log(y / (1 - y)), y * (1 - y), _sigmoid


def sparse_polynomials(fitter: Fitter, columns: Sequence[int], most: int) -> Iterator[Sum]:
    """By backward elimination, from all the monomials of as high a degree as is quick."""
    degree = max(d for d in range(1, 6) if d == 1 or math.comb(len(columns) + d, d) <= _MOST_MONOMIALS)
    counts = (Counter(c) for d in range(degree + 1) for c in combinations_with_replacement(columns, d))
    monomials: list[Product] = [
        tuple((("input", column), float(power)) for column, power in count.items())
        for count in counts
        if max(count.values(), default=0) <= _HIGHEST_POWER
    ]
    values = np.array(
        [math.prod((fitter.x[:, n] ** p for (_, n), p in m), start=np.ones(len(fitter.x))) for m in monomials]
    )
    for argument, slope, link in _links(fitter.y):
        design = values * (slope * fitter.weights)
        norms = np.linalg.norm(design, axis=1) + 1e-300
        design /= norms[:, None]
        gram, target = design @ design.T + 1e-10 * np.eye(len(design)), design @ (argument * slope * fitter.weights)
        kept = list(range(len(design))) if np.isfinite(gram).all() else []
        while kept:
            inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
            fitter.budget.spend(3e-5 + 4e-10 * len(kept) ** 3)
            coefficients = inverse @ target[kept]
            if len(kept) <= most:
                yield link(tuple((float(c / norms[n]), monomials[n]) for c, n in zip(coefficients, kept, strict=True)))
            del kept[np.argmin(coefficients**2 / np.diag(inverse))]
