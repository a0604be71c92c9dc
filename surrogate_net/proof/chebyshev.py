"""The basis of a Taylor model's polynomial: products of Chebyshev polynomials, none of which exceeds 1 in size."""

from functools import cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import kernel

_MOST_FOR_CUBICS = 6  # variables


class Products(NamedTuple):
    """Term `left` times term `right` has `weight` of term `target`, or of the constant if that is −1."""

    left: Array
    right: Array
    target: Array
    weight: Array


def order(variables: int) -> int:
    return 3 if variables <= _MOST_FOR_CUBICS else 2


@cache
def degrees(variables: int) -> Array:
    """Of each term in each variable. The terms rise in total degree from 1, and start with the variables themselves."""
    terms = (
        np.bincount(factors, minlength=variables)
        for degree in range(1, order(variables) + 1)
        for factors in combinations_with_replacement(range(variables), degree)
    )
    return np.array(list(terms) or np.zeros((0, 0)), int)


@cache
def terms_up_to(variables: int, degree: int = 3) -> int:
    return int(np.count_nonzero(degrees(variables).sum(axis=1) <= degree))


@cache
def products(variables: int, *pairs: tuple[int, int]) -> Products:
    """Those of the terms with these pairs of total degrees, by 2 Tₘ Tₙ = Tₘ₊ₙ + Tₘ₋ₙ."""
    terms = degrees(variables).tolist()
    numbers, rows = {tuple(term): number for number, term in enumerate(terms)}, []
    for (left, a), (right, b) in product(enumerate(terms), repeat=2):
        if (sum(a), sum(b)) in pairs and sum(a) + sum(b) <= order(variables):
            parts = list(product(*({m + n, abs(m - n)} for m, n in zip(a, b, strict=True))))
            rows += [(left, right, numbers.get(part, -1), 1 / len(parts)) for part in parts]
    *indices, weights = np.array(rows, float).reshape(-1, 4).T.copy()
    left_terms, right_terms, targets = (each.astype(np.int64) for each in indices)
    return Products(left_terms, right_terms, targets, weights)


def add_product(a: Array, b: Array, table: Products, centre: Array, terms: Array) -> None:
    """All of shape [value, term, box], but for `centre`, which has no terms."""
    _add_product(np.ascontiguousarray(a), np.ascontiguousarray(b), *table, centre, terms)


@kernel
def _add_product(
    a: Array, b: Array, left: Array, right: Array, target: Array, weight: Array, centre: Array, terms: Array
) -> None:
    for value in range(len(terms)):
        for row in range(len(weight)):
            x, y, factor = a[value, left[row]], b[value, right[row]], weight[row]
            total = centre[value] if target[row] < 0 else terms[value, target[row]]
            for box in range(len(total)):
                total[box] += factor * x[box] * y[box]
