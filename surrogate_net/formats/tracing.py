"""A framework's operators on a batch of points, recorded as the graph for one point.

A traced tensor is an array of integers, with the framework's own shape. Each holds the row of the batch that it belongs
to and the number of its value in the graph. NumPy therefore slices, joins and transposes it, and an operator that
mixes rows or treats them differently shows as such. An array of floats is a constant.
"""

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.model import Layer
from surrogate_net.core.steps import Dense
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import Expr, call, substitute, variable
from surrogate_net.symbolic.parse import parse_lines

_SHIFT = 32
_ANY_ROW = -1  # of a value that does not depend on the inputs
_TERMS = 8  # that one element-wise step of a reduction takes
_LARGEST = float(np.finfo(np.float32).max)


class MixesRows(InputError):
    """The model is no function of one row, at least with the rows that were tried."""


def traced(rows: ArrayLike, numbers: ArrayLike) -> Array:
    return np.asarray(np.asarray(rows, np.int64) << _SHIFT | np.asarray(numbers))


def rows_of(tensor: Array) -> Array:
    return tensor >> _SHIFT


def numbers_of(tensor: Array) -> Array:
    return (tensor & (2**_SHIFT - 1)).astype(np.intp)


def is_traced(operand: Array) -> bool:
    return operand.dtype.kind == "i"


class Trace:
    def __init__(self, inputs: int, rows: int) -> None:
        self.builder, self.rows = GraphBuilder(inputs), rows

    def by_row(self, rows: Array, *alike: Array) -> Array:
        """The places of each row's entries, shaped (rows, entries). Each of `alike` must be the same in every row."""
        counts = np.bincount(rows[rows != _ANY_ROW], minlength=self.rows)
        if np.any(counts != counts[0]):
            raise MixesRows("treats the rows of a batch differently")
        places = np.argsort(rows, kind="stable")[len(rows) - counts.sum() :].reshape(self.rows, counts[0])
        if any(np.any(values[places[1:]] != values[places[0]]) for values in alike):
            raise MixesRows("treats the rows of a batch differently")
        return places

    def _distinct(self, vectors: Array, *tags: Array) -> tuple[Array, Array, Array]:
        """Which vectors to compute; and for every vector, its row and the place of its equal among those."""
        rows, numbers = rows_of(vectors).max(axis=1), numbers_of(vectors)
        if np.any((rows_of(vectors) != rows[:, None]) & (rows_of(vectors) != _ANY_ROW)):
            raise MixesRows("mixes the rows of a batch")
        places, equal = self.by_row(rows, numbers, *tags), np.zeros(len(rows), np.intp)
        equal[places], free = np.arange(places.shape[1]), np.flatnonzero(rows == _ANY_ROW)
        keys = np.column_stack([values[free] for values in (numbers, *tags)])
        _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        equal[free] = places.shape[1] + inverse.ravel()
        return np.append(places[0], free[first]), rows, equal

    def tensor(self, operand: Array) -> Array:
        """A constant as values of the graph, so that it can be joined to others. A traced tensor stays as it is."""
        if is_traced(operand) or not operand.size:
            return operand.astype(np.int64, copy=False)
        values, inverse = np.unique(operand, return_inverse=True)
        return traced(_ANY_ROW, self.builder.apply(variable(0), [], [values])[inverse].reshape(operand.shape))

    @cached_property
    def zero(self) -> Array:
        return self.tensor(np.zeros(()))

    def apply(self, expression: Expr, *operands: Array) -> Array:
        """An element-wise expression, whose variable n is operand n. The operands are broadcast together."""
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        if not math.prod(shape):
            return np.zeros(shape, np.int64)
        order = sorted(range(len(operands)), key=lambda n: not is_traced(operands[n]))
        flat = [np.broadcast_to(operands[n], shape).ravel() for n in order]
        tensors = [values for values in flat if is_traced(values)]
        # A limit or a mask may be infinite, and a graph's constants may not.
        constants = [np.nan_to_num(values, True, np.nan, _LARGEST, -_LARGEST) for values in flat[len(tensors) :]]
        if any(np.isnan(values).any() for values in constants):
            raise InputError("has a constant that is NaN")
        picked, rows, equal = self._distinct(np.column_stack(tensors), *constants)
        (expression,) = substitute([expression], {variable(n): variable(place) for place, n in enumerate(order)})
        results = self.builder.apply(
            expression, [numbers_of(t[picked]) for t in tensors], [c[picked] for c in constants]
        )
        return traced(rows, results[equal]).reshape(shape)

    def formula(self, text: str, **operands: Array | float) -> Array:
        """The same, from a formula in the operands' names. Python's numbers are constants."""
        arrays = [np.asarray(x, None if isinstance(x, np.ndarray | np.generic) else float) for x in operands.values()]
        if not any(map(is_traced, arrays)):
            arrays[0] = self.tensor(arrays[0])
        return self.apply(parse_lines(text.split(";"), {name: variable(n) for n, name in enumerate(operands)}), *arrays)

    def activate(self, tensor: Array, activation: str | Activation) -> Array:
        return self.apply(Activation.parse(activation).formula(variable(0)), tensor)

    def scale(self, tensor: Array, factor: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> Array:
        return self.formula("a*x + b", x=tensor, a=np.asarray(factor, float), b=np.asarray(offset, float))

    def standardise(self, tensor: Array, mean: ArrayLike, deviation: ArrayLike) -> Array:
        if not np.all(deviation):
            raise InputError("divides by zero")
        return self.scale(self.scale(tensor, 1.0, -np.asarray(mean, float)), 1 / np.asarray(deviation, float))

    def divide(self, a: Array, b: Array) -> Array:
        if not is_traced(b):
            return self.standardise(a, 0.0, b)
        if is_traced(a) and b.size < a.size:  # one division serves many values
            return self.formula("a*b", a=a, b=self.formula("1/b", b=b))
        return self.formula("a/b", a=a, b=b)

    def power(self, base: Array, exponent: Array) -> Array:
        """With a step for each of a few constant exponents, since many of them need no logarithm."""
        if is_traced(exponent) or len(distinct := np.unique(exponent)) > _TERMS:
            return self.formula("a**b", a=base, b=exponent)
        base, exponent = np.broadcast_arrays(base, exponent)
        results = np.zeros(base.shape, np.int64)
        for value in distinct:
            results[exponent == value] = self.formula("a**b", a=base[exponent == value], b=float(value))
        return results

    def dense(
        self,
        tensor: Array,
        matrices: Array,
        bias: ArrayLike = 0.0,
        which: ArrayLike = 0,
        activation: str | Activation = "identity",
    ) -> Array:
        """Each vector along the last axis times matrices[which], plus the bias. A matrix is shaped (in, out)."""
        shape = (*tensor.shape[:-1], matrices.shape[-1])
        if tensor.shape[-1] != matrices.shape[1]:
            raise InputError(f"has weights shaped {matrices.shape[1:]}, which do not fit {tensor.shape[-1]} values")
        vectors, chosen = tensor.reshape(-1, tensor.shape[-1]), np.broadcast_to(which, shape[:-1]).ravel()
        biases = np.broadcast_to(np.asarray(bias, float), shape).reshape(-1, shape[-1])
        picked, rows, equal = self._distinct(vectors, chosen, biases)
        results = []
        for n in picked:
            # The weights keep their order in memory, which decides the rounding in folding, and so a network's hash.
            weights = matrices[chosen[n]].T
            layer = Layer.checked(weights, biases[n], activation, None)._replace(weights=weights)
            results.append(self.builder.add(Dense(numbers_of(vectors[n]), layer)))
        return traced(rows[:, None], np.array(results)[equal]).reshape(shape)

    def convolve(self, tensor: Array, axis: int, kernel: Array, bias: ArrayLike = 0.0) -> Array:
        """A 1×1 convolution, with the channels on this axis. The kernel is shaped (inputs of one group, outputs)."""
        x = np.moveaxis(tensor, axis, -1)
        groups = x.shape[-1] // len(kernel)
        matrices = kernel.reshape(len(kernel), groups, -1).swapaxes(0, 1)
        biases = np.broadcast_to(bias, kernel.shape[1]).reshape(groups, -1)
        y = self.dense(x.reshape(*x.shape[:-1], groups, len(kernel)), matrices, biases, range(groups))
        return np.moveaxis(y.reshape(*x.shape[:-1], -1), -1, axis)

    def matmul(self, a: Array, b: Array) -> Array:
        """As NumPy's. Either operand may be constant."""
        if b.ndim == 1:
            return self.matmul(a, b[:, None])[..., 0]
        if a.ndim == 1:
            return self.matmul(a[None], b)[..., 0, :]
        if not is_traced(a):
            return self.matmul(b.swapaxes(-1, -2), a.swapaxes(-1, -2)).swapaxes(-1, -2)
        if is_traced(b):
            return self.reduce("add", self.formula("a*b", a=a[..., None], b=b[..., None, :, :]), [-2])[..., 0, :]
        stacked = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        which = np.arange(math.prod(b.shape[:-2])).reshape(*b.shape[:-2], 1)
        matrices = b[None] if b.ndim == 2 else b.reshape(-1, *b.shape[-2:])
        return self.dense(np.broadcast_to(a, (*stacked, *a.shape[-2:])), matrices, which=which)

    def reduce(self, operation: str, tensor: Array, axes: Sequence[int]) -> Array:
        """`operation` is "add", "multiply", "max" or "min". The axes stay, with a length of 1."""
        axes = [axis % tensor.ndim for axis in axes]
        shape = [1 if axis in axes else size for axis, size in enumerate(tensor.shape)]
        terms = np.moveaxis(tensor, axes, range(-len(axes), 0)).reshape(math.prod(shape), -1)
        if operation == "add" and (len(terms) <= self.rows or terms.shape[1] > 2 * _TERMS):
            return self.dense(terms, np.ones((1, terms.shape[1], 1))).reshape(shape)
        while (size := terms.shape[1]) > 1:
            count = min(size, _TERMS)
            expression = reduce(lambda a, b: call(operation, a, b), map(variable, range(count)))
            parts = np.split(terms[:, : size - size % count], count, axis=1)
            terms = np.hstack([self.apply(expression, *parts), terms[:, size - size % count :]])
        return terms.reshape(shape)

    def mean(self, tensor: Array, axes: Sequence[int]) -> Array:
        sums = self.reduce("add", tensor, axes)
        return self.scale(sums, sums.size / tensor.size)

    def normalise(self, tensor: Array, axes: Sequence[int], epsilon: float, centre: bool = True) -> Array:
        """To a mean square of 1 over the axes, as in layer normalisation."""
        x = self.formula("x - mean", x=tensor, mean=self.mean(tensor, axes)) if centre else tensor
        variance = self.mean(self.formula("x*x", x=x), axes)
        return self.divide(x, self.formula("sqrt(variance + epsilon)", variance=variance, epsilon=epsilon))

    def log_sum_exp(self, tensor: Array, axes: Sequence[int]) -> Array:
        top = self.reduce("max", tensor, axes)
        sums = self.reduce("add", self.formula("exp(x - top)", x=tensor, top=top), axes)
        return self.formula("top + log(sums)", top=top, sums=sums)

    def softmax(self, tensor: Array, axes: Sequence[int], log: bool = False) -> Array:
        shifted = self.formula("x - top", x=tensor, top=self.reduce("max", tensor, axes))
        powers = self.formula("exp(x)", x=shifted)
        sums = self.reduce("add", powers, axes)
        return self.formula("x - y", x=shifted, y=self.formula("log(x)", x=sums)) if log else self.divide(powers, sums)

    def einsum(self, equation: str, *operands: Array) -> Array:
        """As NumPy's, from left to right."""
        given, arrow, wanted = equation.replace(" ", "").partition("->")
        spread = max(operand.ndim - len(part) + 3 for part, operand in zip(given.split(","), operands, strict=True))
        dots = "".join(map(str, range(spread if "..." in given else 0)))
        parts = [
            part.replace("...", dots[len(dots) - (operand.ndim - len(part) + 3) :])
            for part, operand in zip(given.split(","), operands, strict=True)
        ]
        once = "".join(sorted(label for label in given if label.isalpha() and given.count(label) == 1))
        wanted = wanted.replace("...", dots) if arrow else dots + once
        labels = list(dict.fromkeys(wanted + "".join(parts)))

        def aligned(part: str, operand: Array) -> Array:
            """With an axis for every label, and the diagonal where one is repeated."""
            places = [labels.index(label) for label in part]
            moved = np.einsum(operand, places, sorted(set(places)))
            return np.expand_dims(moved, tuple(n for n in range(len(labels)) if n not in places))

        result, *others = map(aligned, parts, operands, strict=False)
        for number, other in enumerate(others, 2):
            summed = [n for n, label in enumerate(labels) if label not in wanted + "".join(parts[number:])]
            result = self._contract(result, other, summed)
        return self.reduce("add", result, range(len(wanted), len(labels))).reshape(result.shape[: len(wanted)])

    def _contract(self, a: Array, b: Array, summed: list[int]) -> Array:
        """The product of two tensors of one rank, summed over these axes, which stay."""
        if not is_traced(a):
            a, b = b, a
        if not is_traced(a):
            return (a * b).sum(axis=tuple(summed), keepdims=True)
        if is_traced(b) or not summed:
            return self.reduce("add", self.formula("a*b", a=a, b=b), summed)
        shape = np.broadcast_shapes(a.shape, b.shape)
        new = [n for n in range(a.ndim) if n not in summed and a.shape[n] < b.shape[n]]
        order = [*(kept := [n for n in range(a.ndim) if n not in summed + new]), *summed, *new]
        a, b = (np.broadcast_to(x, [shape[n] if n in summed else x.shape[n] for n in range(x.ndim)]) for x in (a, b))
        terms = math.prod(shape[n] for n in summed)
        vectors = a.transpose(order).reshape(*(a.shape[n] for n in kept), 1, terms)
        product = self.matmul(vectors, b.transpose(order).reshape(*(b.shape[n] for n in kept), terms, -1))
        return product.reshape([1 if n in summed else shape[n] for n in order]).transpose(np.argsort(order))
