"""Which entries of a model's input tensors make one point, and the network for that point.

A model does not say so. The smallest point for which no operator mixes rows is taken.
"""

import itertools
import keyword
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_WEIGHTS
from surrogate_net.errors import InputError
from surrogate_net.formats.checking import check_import
from surrogate_net.formats.folding import network_of_graph
from surrogate_net.formats.tracing import MixesRows, Trace, numbers_of, rows_of, traced
from surrogate_net.network.network import AnyNetwork, Network

Shape = Sequence[int | None]  # with None for a size that the model leaves open
Forward = Callable[[Trace, list[Array]], Mapping[str, Array]]  # from traced inputs to traced outputs, by name
_OPEN_SIZE = 3  # stands for an open size
_MOST_LAYOUTS = 16


def sizes(shape: Shape) -> list[int]:
    found = [size or _OPEN_SIZE for size in shape]
    if math.prod(found) > 10 * MAX_WEIGHTS:
        raise InputError(f"an input is shaped {found}; export the model with a shape such as [1, inputs]")
    return found


class Reading(NamedTuple):
    network: AnyNetwork
    inputs: list[Array]  # traced
    places: Array  # of each row's outputs, in the output tensors flattened and joined

    def checked(self, run: Callable[[list[Array]], Sequence[Any]], source: str, rounding: float = 0.0) -> AnyNetwork:
        """The network, once it agrees with `run`, which takes the input tensors and gives the output tensors."""

        def batch(x: Array) -> Array:
            filled = np.resize(x, (len(self.places), x.shape[1]))
            outputs = run([np.asarray(filled[rows_of(tensor), numbers_of(tensor)]) for tensor in self.inputs])
            return np.concatenate([np.ravel(values) for values in outputs]).astype(np.float64)[self.places[: len(x)]]

        def reference(x: Array) -> Array:
            return np.vstack(
                [batch(x[start : start + len(self.places)]) for start in range(0, len(x), len(self.places))]
            )

        return check_import(self.network, reference, source, rounding)


def read_points(shapes: Mapping[str, Shape], forward: Forward, width: int | None) -> Reading:
    """`width` is that of the model's first layer, if it has one. A chain of layers has that many inputs."""
    layouts, only = list(itertools.islice(_layouts(list(shapes.values())), _MOST_LAYOUTS)), next(iter(shapes.values()))
    if len(shapes) == 1 and width and math.prod(sizes(only)) % width == 0:
        flat = np.arange(math.prod(sizes(only))).reshape(sizes(only))
        with suppress(MixesRows):
            reading = _read(list(shapes), [traced(flat // width, flat % width)], forward)
            if isinstance(reading.network, Network) or width >= _count(numbers_of(layouts[0][0])):
                return reading
    error = InputError(f"its inputs do not have the same number of rows: they are shaped {dict(shapes)}")
    for layout in layouts:
        try:
            return _read(list(shapes), layout, forward)
        except MixesRows as found:
            error = found
    raise InputError(f"{error}, and eddyfold evaluates one point at a time") from None


def _layouts(shapes: list[Shape]) -> Iterator[tuple[Array, ...]]:
    """Each way to give every entry of the inputs a row and a place in it, with the most rows first."""
    choices = [[(_laid_out(sizes(shape), axes)) for axes in _point_axes(shape)] for shape in shapes]
    for rows in sorted({_count(rows_of(tensor)) for tensor in choices[0]}, reverse=True):
        yield from itertools.product(*([t for t in tensors if _count(rows_of(t)) == rows] for tensors in choices))


def _count(numbers: Array) -> int:
    return int(numbers.max()) + 1


def _point_axes(shape: Shape) -> list[tuple[int, ...]]:
    """The axes that may lie within a point: the last, the channels, or all but the batch's."""
    if len(shape) < 2:
        return [(), (0,)] if shape and shape[0] else [()]
    fixed = [axis for axis, size in enumerate(shape) if size and (axis or None in shape)] or [len(shape) - 1]
    return list(dict.fromkeys(map(tuple, (fixed[-1:], fixed[:1], fixed[-2:], fixed))))


def _laid_out(shape: list[int], axes: tuple[int, ...]) -> Array:
    def counting(within: bool) -> Array:
        lengths = [size if (axis in axes) == within else 1 for axis, size in enumerate(shape)]
        return np.arange(math.prod(lengths)).reshape(lengths)

    return traced(counting(False), counting(True))


def _read(names: list[str], layout: Sequence[Array], forward: Forward) -> Reading:
    widths = [_count(numbers_of(tensor)) for tensor in layout]
    inputs = [np.asarray(tensor + first) for tensor, first in zip(layout, np.cumsum([0, *widths]), strict=False)]
    trace = Trace(sum(widths), _count(rows_of(layout[0])))
    outputs, places, start = forward(trace, inputs), [], 0
    for name, tensor in outputs.items():
        try:
            places.append(start + _output_places(trace, tensor))
        except MixesRows as error:
            raise MixesRows(f"the output {name!r} {error}") from None
        start += tensor.size
    results = numbers_of(np.concatenate([tensor.ravel() for tensor in outputs.values()])[np.hstack(places)[0]])
    input_names, output_names = _names(names, widths), _names(list(outputs), [part.shape[1] for part in places])
    return Reading(network_of_graph(trace.builder.graph(results, input_names, output_names)), inputs, np.hstack(places))


def _output_places(trace: Trace, tensor: Array) -> Array:
    """Shaped (rows, values). A constant among the values goes with the row that its position suggests."""
    flat = tensor.ravel()
    rows = rows_of(flat)
    if np.all(rows < 0):
        raise InputError("an output of the model does not depend on its input")
    if np.any(rows < 0):
        if len(rows) % trace.rows:
            raise MixesRows("does not have the same number of values in each row")
        rows = np.where(rows < 0, np.arange(len(rows)) * trace.rows // len(rows), rows)
    places = trace.by_row(rows, numbers_of(flat))
    are_interleaved = np.any(np.diff(rows.reshape(tensor.shape or 1)) < 0)  # as after flattening channels first
    if are_interleaved or np.any(np.diff(places[:, 0]) < 0):
        raise MixesRows("changes the order of the rows of a batch")
    return places


def _names(tensors: list[str], widths: list[int]) -> list[str]:
    """A name for each column, if there are several tensors and a formula can use their names."""
    names = [
        f"{name}_{n}" if width > 1 else name for name, width in zip(tensors, widths, strict=True) for n in range(width)
    ]
    are_plain = all(name.isidentifier() and not keyword.iskeyword(name) for name in names)
    return names if len(tensors) > 1 and are_plain and len(set(names)) == len(names) else []
