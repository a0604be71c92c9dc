"""SU2's .mlp text files, as its library MLPCpp reads them."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from surrogate_net.arrays import Array, require_finite
from surrogate_net.core.model import MAX_BYTES, require_few_weights
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import read_text
from surrogate_net.network.network import Network

_ACTIVATIONS = {"none": "identity", "linear": "identity", "swish": "silu", "exponential": "exp"}
_ACTIVATIONS |= {name: name for name in ("relu", "elu", "gelu", "selu", "sigmoid", "tanh")}
_SCALERS = ("minmax", "standard", "robust")
_SECTIONS = ["number of layers", "neurons per layer", "activation function", "weights per layer", "biases per layer"]
_SECTIONS += [
    f"{side} {what}" for side in ("input", "output") for what in ("names", "regularization method", "normalization")
]
_Line = tuple[int, str]  # with its number


class _Sections(dict[str, list[_Line]]):
    """The lines under each [heading], without empty ones and tags such as <layer>."""

    def __init__(self, text: str) -> None:
        lines: list[_Line] = []
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if heading := re.fullmatch(r"\[(.*)\]", line.lower()):
                if heading[1] not in _SECTIONS:
                    raise unknown(f"section in line {number},", heading[1], _SECTIONS)
                if heading[1] in self:
                    raise InputError(f"line {number}: {line} is given twice")
                lines = self[heading[1]] = []
            elif line and not re.fullmatch(r"</?(header|layer)>", line.lower()):
                lines.append((number, line))

    def lines(self, heading: str, count: int) -> list[_Line]:
        if heading not in self:
            raise InputError(f"not a whole .mlp file: it lacks [{heading}]")
        if len(self[heading]) != count:
            raise InputError(f"[{heading}] should have {count} line(s), and has {len(self[heading])}")
        return self[heading]

    def texts(self, heading: str, count: int) -> list[str]:
        return [text for _, text in self.lines(heading, count)]

    def counts(self, heading: str, count: int) -> list[int]:
        for number, text in self.lines(heading, count):
            if not text.isdecimal() or not int(text):
                raise InputError(f"line {number}: {text[:40]!r} is not a whole number above 0")
        return list(map(int, self.texts(heading, count)))


def _numbers(line: _Line, count: int) -> Array:
    try:
        values = np.array(line[1].split(), float)
        require_finite(values, "numbers")
    except ValueError as error:
        raise InputError(f"line {line[0]}: {error}") from None
    if len(values) != count:
        raise InputError(f"line {line[0]} should have {count} number(s), and has {len(values)}")
    return values


def _scaling(sections: _Sections, side: str, count: int) -> tuple[Array, Array, bool]:
    """The offsets and scales, and whether they are minima and ranges."""
    method, table = f"{side} regularization method", f"{side} normalization"
    kind = sections.texts(method, 1)[0].lower() if method in sections else "minmax"
    if kind not in _SCALERS:
        raise unknown(method, kind, _SCALERS)
    if not sections.get(table):
        return np.zeros(count), np.ones(count), False
    first, second = np.array([_numbers(line, 2) for line in sections.lines(table, count)]).T
    scale = second - first if kind == "minmax" else second
    if np.any(scale < 0) or (side == "input" and not scale.all()):
        raise InputError(f"line {sections[table][scale.argmin()][0]}: this {kind} scaling has a range of {scale.min()}")
    return first, scale, kind == "minmax"


def load(path: Path) -> Network:
    """The inputs count as a layer, whose activation and line of biases mean nothing."""
    sections = _Sections(read_text(path, MAX_BYTES))
    (depth,) = sections.counts("number of layers", 1)
    widths = sections.counts("neurons per layer", depth)
    require_few_weights(sum(a * b for a, b in pairwise(widths)))
    rows, layers = iter(sections.lines("weights per layer", sum(widths[:-1]))), []
    names, biases = sections.texts("activation function", depth), sections.lines("biases per layer", depth)
    for (before, width), name, bias in zip(pairwise(widths), names[1:], biases[1:], strict=True):
        if name.lower() not in _ACTIVATIONS:
            raise unknown("activation", name, _ACTIVATIONS)
        weights = np.array([_numbers(next(rows), width) for _ in range(before)])
        layers.append((weights.T, _numbers(bias, width), _ACTIVATIONS[name.lower()]))
    inputs, outputs = sections.texts("input names", widths[0]), sections.texts("output names", widths[-1])
    low, span, is_range = _scaling(sections, "input", widths[0])
    offset, scale, _ = _scaling(sections, "output", widths[-1])
    network = Network.from_layers(layers, inputs, outputs).with_input_scaling(1 / span, -low / span)
    network = network.with_output_scaling(scale, offset)
    return replace(network, input_ranges=np.column_stack([low, low + span])) if is_range else network
