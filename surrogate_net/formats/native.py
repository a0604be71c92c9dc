"""Reading the project's own JSON files of networks and surrogates. docs/files.md describes the format."""

import base64
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from surrogate_net.arrays import from_base64
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.graph import Graph
from surrogate_net.core.guard import Guard
from surrogate_net.core.model import MAX_BYTES
from surrogate_net.errors import InputError
from surrogate_net.files import read_text
from surrogate_net.formats.native_graph import StoredGraph, StoredLayer, stored_network
from surrogate_net.formats.native_table import StoredTable
from surrogate_net.network.measure import Measure
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import FIGURES, SHAPING, Surrogate
from surrogate_net.schema import Schema
from surrogate_net.symbolic.formula import Formula

_MAX_CELLS = 2**24  # float32 counts exactly up to here


class _Guard(Schema):
    low: list[float]
    high: list[float]
    cells: list[Annotated[int, Field(ge=1, le=1024)]]
    trusted: str
    ellipsoid: list[list[float]] | None = None
    shear: list[list[float]] | None = None
    cores: list[list[float]] | None = None


class _Measure(Schema):
    weights: list[Annotated[float, Field(gt=0)]]
    floors: list[Annotated[float, Field(ge=0)]]


class _Surrogate(Schema):
    network_hash: str
    method: str
    description: str
    tolerance: float = Field(gt=0)
    error: float
    max_error: float
    fallback_fraction: float
    proven: bool = False
    bound: float | None = Field(None, ge=0)
    units: list[Annotated[float, Field(gt=0)]] | None = None
    formula: list[str] | None = None
    layers: list[StoredLayer] | None = None
    graph: StoredGraph | None = None
    table: StoredTable | None = None
    guard: _Guard | None = None
    samples: str | None = None
    measure: _Measure | None = None
    limits: list[tuple[float, float] | None] | None = None


class _File(Schema):
    format: Literal["eddyfold model"]
    version: Literal[1, 2]
    inputs: list[str] = []
    outputs: list[str] = []
    input_ranges: list[tuple[float, float]] | None = None
    layers: list[StoredLayer] | None = None
    graph: StoredGraph | None = None
    surrogate: _Surrogate | None = None


def load(path: Path) -> AnyNetwork | Surrogate:
    return loads(read_text(path, MAX_BYTES))


def loads(text: str) -> AnyNetwork | Surrogate:
    try:
        data = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"not a whole JSON file ({error})") from None
    if not isinstance(data, dict) or data.get("format") != "eddyfold model":
        raise InputError('not an eddyfold model: it lacks "format": "eddyfold model"')
    file = _File.parse(data)
    network = stored_network(file.layers, file.graph, len(file.inputs)).with_names(file.inputs, file.outputs)
    if network.graph.has_integers:
        raise InputError("only a surrogate may have integer layers")
    if file.input_ranges is not None:
        if len(file.input_ranges) != network.inputs or any(low > high for low, high in file.input_ranges):
            raise InputError("`input_ranges` must have [low, high] for each input")
        network = replace(network, input_ranges=np.array(file.input_ranges))
    if (stored := file.surrogate) is None:
        return network
    if stored.network_hash != network.hash:
        raise InputError("the surrogate was fitted to another network than the one in this file; simplify again")
    guard = _guard(stored.guard, network.inputs) if stored.guard else None
    approximation = Approximation(_body(stored, network, guard), guard) if guard else None
    if stored.limits and any(stored.limits):
        has_integers = approximation and isinstance(approximation.body, Graph) and approximation.body.has_integers
        if not approximation or not has_integers or len(stored.limits) != network.outputs:
            raise InputError("`limits` needs a surrogate with integer layers, and [low, high] or null for each output")
        limits = np.array([pair or (-np.inf, np.inf) for pair in stored.limits]).T
        approximation = replace(approximation, limits=limits)
    samples = from_base64(stored.samples, "the samples").reshape(-1, network.inputs) if stored.samples else None
    measure = Measure(np.array(stored.measure.weights), np.array(stored.measure.floors)) if stored.measure else None
    if measure and not len(measure.weights) == len(measure.floors) == network.outputs:
        raise InputError("the surrogate's measure must have a weight and a floor for each output")
    figures = {key: getattr(stored, key) for key in FIGURES}
    units = None if stored.units is None else np.array(stored.units)
    if units is not None and len(units) != network.outputs:
        raise InputError("the surrogate's `units` must have a number for each output")
    if stored.proven and approximation and (not stored.bound or units is None):
        raise InputError("a surrogate that is `proven` needs its `bound` and its `units`")
    proved = stored.bound if stored.proven and approximation else None
    return Surrogate(
        network, approximation, samples=samples, measure=measure, proved_bound=proved, units=units, **figures
    )


def _body(stored: _Surrogate, network: AnyNetwork, guard: Guard) -> Formula | AnyNetwork:
    if stored.table:
        return stored.table.table(guard, network.outputs)
    if stored.layers is None and stored.graph is None:
        return Formula.from_lines(stored.formula or (), network.inputs, network.outputs)
    body = stored_network(stored.layers, stored.graph, network.inputs)
    if (body.inputs, body.outputs) != (network.inputs, network.outputs):
        raise InputError("the surrogate's layers do not have the network's inputs and outputs")
    return body


def _guard(stored: _Guard, inputs: int) -> Guard:
    """Checked closely, since compiled code reads the table at whatever index these numbers give."""
    low, high, size = np.array(stored.low), np.array(stored.high), math.prod(stored.cells)
    bits = np.frombuffer(base64.b64decode(stored.trusted), np.uint8)
    if not len(low) == len(high) == len(stored.cells) == inputs or len(bits) != -(-size // 8) or size >= _MAX_CELLS:
        raise InputError("the guard's limits, cells and flags do not match each other or the inputs")
    limits = np.array([low, high])
    narrowest = np.where(np.array(stored.cells) > 1, 1e-31, 0)
    if np.abs(limits).max() > 1e31 or np.any(limits != limits.astype(np.float32)) or np.any(high - low <= narrowest):
        raise InputError("the guard's limits must be float32 numbers, with low below high")
    shaping = {key: np.array(rows) for key in SHAPING if (rows := getattr(stored, key)) is not None}
    for key, width in zip(SHAPING, (inputs + 1, inputs, 3), strict=True):
        if key in shaping and shaping[key].shape != (inputs, width):
            raise InputError(f"the guard's {key} must have {inputs} rows of {width} numbers")
    shape = stored.cells if size > 1 or inputs <= 32 else [1]  # NumPy limits the number of axes
    return Guard(low, high, np.unpackbits(bits)[:size].astype(bool).reshape(shape), **shaping)
