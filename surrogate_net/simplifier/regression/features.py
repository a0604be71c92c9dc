"""The library of features: small products that a move may add to a formula, or multiply a part of it by."""

import random
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.simplifier.regression.fitter import Fitter
from surrogate_net.simplifier.regression.trees import (
    Product,
    Sum,
    alone,
    applied,
    measures,
    of_input,
    raised,
    vectorises,
)

_POWERS = (1.0, -1.0, 2.0, 0.5, -0.5, -2.0, 3.0)
_MONOMIALS, _CURVES = 100, 260
_ONE: Sum = ((1.0, ()),)


class Vocabulary(NamedTuple):
    """What formulas are made from."""

    columns: Sequence[int]
    combinations: Sequence[Product]  # functions of the inputs that the network is known to depend on
    fast: bool  # whether they must vectorise

    def allows(self, terms: Sum) -> bool:
        return not self.fast or vectorises(terms)


def curve_of(product: Product, values: Array, rng: random.Random) -> Product:
    """A random nonlinear function of the product, which bends somewhere among these values of it."""
    knee = float(values[rng.randrange(len(values))]) or 1.0
    if values.min() >= 0 or values.max() <= 0:
        inner, kind = alone(product, rng.lognormvariate(0, 0.5) / knee), rng.randrange(13)
    else:
        inner, kind = alone(product, rng.gauss(0, 1.2) / float(values.std())), rng.choice((0, 1, 2, 3, 4, 4, 5, 5, 6))
    shifted = ((-knee * inner[0][0], ()), *inner)
    negated = alone(product, -inner[0][0])
    match kind:
        case 0:
            return applied("exp", negated)
        case 1:
            return applied("tanh", inner)
        case 2:
            return applied(rng.choice(("min", "max")), alone(product), alone((), knee))
        case 3:
            return applied(
                "group", _ONE + alone(raised(product, 2), inner[0][0] ** 2), power=rng.choice((-1, -0.5, 0.5))
            )
        case 4:
            steepness = rng.lognormvariate(0, 0.6) / (float(values.std()) or 1.0)
            return applied("tanh", ((-knee * steepness, ()), (steepness, product)))
        case 5:
            return applied("exp", alone(applied("group", shifted, power=2), -rng.lognormvariate(0, 1)))
        case 6:
            return applied("group", shifted, power=2)
        case 7:
            return applied("group", _ONE + alone(applied("exp", negated), -1))
        case 8:
            return applied("log", _ONE + inner)
        case 9:
            return applied("group", alone(product, 1 if knee > 0 else -1), power=rng.gauss(0.3, 0.8))
        case 10:
            return applied(rng.choice(("min", "max")), _ONE, inner)
    return applied("group", _ONE + inner, power=rng.choice((-1, -1, -1, -0.5, 0.5, -2, 1)))


class Library:
    """Powers and products of the inputs, random curves of those, and any further `parts`."""

    def __init__(self, fitter: Fitter, vocabulary: Vocabulary, parts: Iterable[Product], rng: random.Random) -> None:
        self._fitter, self._vocabulary = fitter, vocabulary
        columns, combinations, _ = vocabulary
        self._found: dict[Product, Array] = {(): np.ones(len(fitter.x))}
        self.positive = [("input", column) for column in columns if fitter.x[:, column].min() > 0]
        atoms = [*map(of_input, columns), *combinations]
        for atom in atoms:
            self._add(applied("log", alone(atom)))
            for power in _POWERS[: 7 if len(atoms) < 8 else 3]:
                self._add(raised(atom, power))
        self.simplest = len(self._found)
        for a, b in permutations(combinations[:4], 2):
            self._add(a + raised(b, -1))
        for _ in range(_MONOMIALS if len(atoms) > 1 else 0):
            chosen = rng.sample(atoms, min(rng.choice((2, 2, 2, 3, 3, 4)), len(atoms)))
            self._add(sum((raised(atom, rng.choice((1, 1, 1, 1, -1, -1, 2, 0.5, -2))) for atom in chosen), ()))
        inner = [product for product in self._found if product]
        for _ in range(_CURVES):
            product = rng.choice(atoms + list(combinations) if rng.random() < 0.4 else inner)
            if product in self._found and np.ptp(self._found[product]) > 1e-100:
                self._add(curve_of(product, self._found[product], rng))
        for product in parts:
            self._add(product)
        self.products, self.values = list(self._found), np.array(list(self._found.values()))
        self.measures = np.array([measures(alone(product)) for product in self.products])

    def _add(self, product: Product) -> None:
        if product not in self._found and self._vocabulary.allows(alone(product)):
            values = self._fitter.values(alone(product))
            if values is not None and np.ptp(values):
                self._found[product] = values
