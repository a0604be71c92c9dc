"""Taylor models: enclosures of a function's values over a box, with rounding included.

Over a box with coordinates u from −1 to 1, a value is centre + Σ terms[t] · φₜ ± remainder. The φ are first the
polynomials of `chebyshev`, and then the noise symbols: unknown numbers that several values share, so that the
remainders of one layer can cancel in the next. No φ is larger than 1 in size.

Arrays have an axis for the values first, and one for the boxes last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import kernel
from surrogate_net.proof.chebyshev import add_product, order, products, terms_up_to

# The relative error that is allowed for each operation. EXACT covers this module's own sums in float64.
EXACT, SINGLE = 2.0**-40, 2.0**-23
_SMALLEST, _LARGEST = 1e-34, 1e37  # between which float32 neither flushes a result to zero nor overflows
_WORTH_A_SYMBOL = 1e-3  # of the widest range in a layer


@dataclass(frozen=True, eq=False)
class TaylorModel:
    """With no `variables` it is an interval. Where nothing is known of a value, its `radius` is infinite or NaN."""

    centre: Array
    terms: Array
    remainder: Array
    variables: int
    rounding: float = EXACT

    @classmethod
    def affine(cls, centre: Array, slopes: Array) -> TaylorModel:
        """centre + slopes · u."""
        values, variables, boxes = slopes.shape
        terms = np.zeros((values, terms_up_to(variables), boxes))
        terms[:, :variables] = slopes
        return cls(np.ascontiguousarray(centre), terms, np.zeros(centre.shape), variables)

    def constant(self, centre: Array | float, remainder: Array | float = 0.0) -> TaylorModel:
        """A number or an interval, shaped like this model."""
        zeros = np.zeros_like(self.centre)
        terms = np.zeros((len(zeros), terms_up_to(self.variables), zeros.shape[1]))
        return self._with(zeros + centre, terms, zeros + remainder)

    def _with(self, centre: Array, terms: Array, remainder: Array) -> TaylorModel:
        return TaylorModel(centre, terms, remainder, self.variables, self.rounding)

    @property
    def slopes(self) -> Array:
        return self.terms[:, : self.variables]

    def _sizes(self, first: int, end: int) -> Array:
        sums = np.zeros(self.centre.shape)
        _add_sizes(np.ascontiguousarray(self.terms), first, end, sums)
        return sums

    @cached_property
    def _linear_radius(self) -> Array:
        return self._sizes(0, self.variables)

    @cached_property
    def _quadratic_radius(self) -> Array:
        return self._sizes(self.variables, terms_up_to(self.variables, 2))

    @cached_property
    def radius(self) -> Array:
        """The furthest that the value lies from `centre`."""
        others = self._sizes(terms_up_to(self.variables, 2), self.terms.shape[1])
        return self._linear_radius + self._quadratic_radius + others + self.remainder

    @cached_property
    def magnitude(self) -> Array:
        return np.abs(self.centre) + self.radius

    def _known(self, radius: Array) -> TaylorModel:
        """Spare the sum over all terms, where a bound on it is at hand."""
        vars(self)["radius"] = radius
        return self

    def widened(self, more: Array | float) -> TaylorModel:
        return self._with(self.centre, self.terms, self.remainder + more)._known(self.radius + more)

    def rounding_error(self, magnitude: Array) -> Array:
        """That of one operation with a result of this size."""
        if self.rounding == EXACT:
            return EXACT * magnitude
        return np.where(magnitude < _LARGEST, self.rounding * magnitude + _SMALLEST, np.inf)

    def __getitem__(self, values: Array | slice) -> TaylorModel:
        return self._with(self.centre[values], self.terms[values], self.remainder[values])

    def _padded(self, count: int) -> Array:
        missing = count - self.terms.shape[1]
        return np.pad(self.terms, [(0, 0), (0, missing), (0, 0)]) if missing else self.terms

    @staticmethod
    def stacked(models: Sequence[TaylorModel]) -> TaylorModel:
        count = max(model.terms.shape[1] for model in models)
        parts = zip(*((model.centre, model._padded(count), model.remainder) for model in models), strict=True)
        return models[0] if len(models) == 1 else models[0]._with(*map(np.concatenate, parts))

    def where(self, chosen: Array, other: TaylorModel) -> TaylorModel:
        """This model where `chosen`, and the other elsewhere."""
        count = max(self.terms.shape[1], other.terms.shape[1])
        terms = np.where(chosen[:, None], self._padded(count), other._padded(count))
        return self._with(
            np.where(chosen, self.centre, other.centre), terms, np.where(chosen, self.remainder, other.remainder)
        )

    def without_symbols(self) -> TaylorModel:
        count = terms_up_to(self.variables)
        remainder = self.remainder + self._sizes(count, self.terms.shape[1])
        return replace(self, terms=self.terms[:, :count], remainder=remainder, rounding=EXACT)

    def scaled(self, factor: Array | float, offset: Array | float = 0.0) -> TaylorModel:
        """factor · self + offset, where both numbers are rounded too."""
        size = np.abs(factor)
        error = self.rounding_error(2 * size * self.magnitude + np.abs(offset))
        terms = self.terms * (factor[:, None] if isinstance(factor, np.ndarray) else factor)
        model = self._with(factor * self.centre + offset, terms, size * self.remainder + error)
        return model._known(size * self.radius + error)

    def __neg__(self) -> TaylorModel:
        return self._with(-self.centre, -self.terms, self.remainder)._known(self.radius)

    def __add__(self, other: TaylorModel) -> TaylorModel:
        count = max(self.terms.shape[1], other.terms.shape[1])
        remainder = self.remainder + other.remainder + self.rounding_error(self.magnitude + other.magnitude)
        return self._with(self.centre + other.centre, self._padded(count) + other._padded(count), remainder)

    def __sub__(self, other: TaylorModel) -> TaylorModel:
        return self + -other

    def __mul__(self, other: TaylorModel) -> TaylorModel:
        count = max(self.terms.shape[1], other.terms.shape[1])
        terms = self._padded(count) * other.centre[:, None] + other._padded(count) * self.centre[:, None]
        centre = self.centre * other.centre
        add_product(self.terms, other.terms, products(self.variables, (1, 1), (1, 2), (2, 1)), centre, terms)
        remainder = np.abs(self.centre) * other.remainder + np.abs(other.centre) * self.remainder
        remainder += self.radius * other.radius - self._linear_radius * other._linear_radius
        if order(self.variables) > 2:
            remainder -= self._linear_radius * other._quadratic_radius + self._quadratic_radius * other._linear_radius
        return self._with(centre, terms, remainder + self.rounding_error(self.magnitude * other.magnitude))

    def composed(self, outer: TaylorModel) -> TaylorModel:
        """f(self), given f as a + b t + c (2t² − 1) + d (4t³ − 3t), where t runs from −1 to 1 over this model's range.

        With L and Q the linear and quadratic parts of t, the result keeps L² + 2LQ of t², and L³ of t³. Where the rest
        of either is too large for that to help, its whole term joins the remainder.
        """
        count, is_cubic, (b, c, d) = self.variables, order(self.variables) > 2, outer.terms.swapaxes(0, 1)
        inverse = np.where(self.radius > 1e-150, 1 / self.radius, 0)
        linear, quadratic = self._linear_radius * inverse, self._quadratic_radius * inverse * is_cubic
        lowest, highest = -2 * linear * (1 - linear - quadratic), 1 - linear * (linear + 2 * quadratic)
        square_rest, cube_rest = highest - lowest, 4 - 4 * linear * linear * linear * is_cubic
        remainder = outer.remainder + np.abs(c) * np.minimum(square_rest, 1) + np.abs(d) * np.minimum(cube_rest, 1)
        c, d = c * (square_rest < 1), d * (cube_rest < 1)
        slope = b - 3 * d
        remainder += np.abs(slope) * np.where(inverse > 0, self.remainder * inverse, 1) + 16 * EXACT * outer.magnitude

        t = self.terms[:, : (end := terms_up_to(count, 2))] * inverse[:, None]
        mean_square, square = np.zeros(c.shape), np.zeros(t.shape)
        add_product(t, t, products(count, (1, 1)), mean_square, square)
        centre = outer.centre + c * (2 * mean_square + lowest + highest - 1)
        terms = self.terms * (slope * inverse)[:, None]
        terms[:, count:end] += (2 * c)[:, None] * square[:, count:]
        if is_cubic:
            terms[:, :count] += (4 * d * mean_square)[:, None] * t[:, :count]
            square *= (4 * d)[:, None]
            square[:, count:] += (4 * c)[:, None] * t[:, count:]
            add_product(t, square, products(count, (1, 2)), centre, terms)
        return self._with(centre, terms, remainder)

    def range_model(self) -> TaylorModel:
        """A model in one variable, which runs over this model's range."""
        model = TaylorModel.affine(self.centre, self.radius[:, None])
        return replace(model, rounding=self.rounding)._known(self.radius)

    def dense(self, weights: Array, bias: Array, first_symbol: int) -> TaylorModel:
        """weights · self + bias, summed in any order. Large remainders become symbols, from term `first_symbol` on."""
        (inputs, known, boxes), sizes = self.terms.shape, np.abs(weights)
        reach, radius = sizes.max(axis=0)[:, None], self.radius
        effects = reach * self.remainder
        count = int((effects > _WORTH_A_SYMBOL * (reach * radius).max(axis=0)).sum(axis=0).max())
        count = 0 if not self.variables else inputs if count > 0.6 * inputs else count
        terms = np.empty((len(weights), first_symbol + count, boxes))
        np.matmul(weights, self.terms.reshape(inputs, -1), out=terms.reshape(len(weights), -1)[:, : known * boxes])
        terms[:, known:first_symbol] = 0
        left = self.remainder.copy()
        if count == inputs:
            np.multiply(weights[:, :, None], left, out=terms[:, first_symbol:])
            left[:] = 0
        elif count:
            largest = np.argpartition(effects, -count, axis=0)[-count:]
            np.multiply(weights[:, largest], np.take_along_axis(left, largest, 0), out=terms[:, first_symbol:])
            np.put_along_axis(left, largest, 0, 0)
        error = (inputs / 2 + 2) * self.rounding_error(sizes @ self.magnitude + np.abs(bias)[:, None])
        return self._with(weights @ self.centre + bias[:, None], terms, sizes @ left + error)


@kernel
def _add_sizes(terms: Array, first: int, end: int, sums: Array) -> None:
    for value in range(len(terms)):
        for term in range(first, end):
            row, total = terms[value, term], sums[value]
            for box in range(len(row)):
                total[box] += abs(row[box])
