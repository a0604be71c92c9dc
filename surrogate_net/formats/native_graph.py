"""The layers or the graph in one of the project's own files."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from surrogate_net.arrays import Array, from_base64
from surrogate_net.core.activations import Activation
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.model import MAX_WEIGHTS, frozen
from surrogate_net.core.steps import MAX_BITS, Elementwise, IntegerDense
from surrogate_net.errors import InputError
from surrogate_net.network.network import AnyNetwork, GraphNetwork, Network
from surrogate_net.schema import Schema
from surrogate_net.symbolic.formula import Formula

_Numbers = list[Annotated[int, Field(ge=0, lt=2**31)]]


class StoredLayer(Schema):
    weights: list[list[float]]
    bias: list[float]
    activation: str


class _Dense(StoredLayer):
    kind: Literal["dense"]
    sources: _Numbers

    def add_to(self, builder: GraphBuilder) -> Array:
        return builder.dense(np.array(self.sources, np.intp), self.weights, self.bias, self.activation)


class _Elementwise(Schema):
    kind: Literal["elementwise"]
    sources: list[_Numbers]
    constants: list[list[float]]
    width: int = Field(ge=1, le=MAX_WEIGHTS)
    formula: list[str]

    def add_to(self, builder: GraphBuilder) -> Array:
        if {*map(len, self.sources), *map(len, self.constants)} - {self.width}:
            raise InputError(f"each row of its sources and constants must have {self.width} numbers")
        (expression,) = Formula.from_lines(self.formula, len(self.sources) + len(self.constants), 1).expressions
        sources, constants = frozen(self.sources, np.intp), frozen(self.constants)
        return builder.add(Elementwise(sources.reshape(-1, self.width), expression, constants.reshape(-1, self.width)))


class _Integer(Schema):
    kind: Literal["integer"]
    sources: _Numbers
    activation: str
    bits: int = Field(ge=1, le=MAX_BITS)
    integers: str
    gain: list[float] = Field(min_length=1)
    zero: list[float]
    scale: list[float] = Field(min_length=1)
    bias: list[float]

    def add_to(self, builder: GraphBuilder) -> Array:
        integers, shape = from_base64(self.integers, "the integers", "<i2"), (len(self.scale), len(self.gain))
        if {(len(self.bias), len(self.zero)), (shape[0], len(self.sources))} != {shape} or len(integers) != np.prod(
            shape
        ):
            raise InputError("its arrays do not match each other")
        gain, zero, scale, bias = map(frozen, (self.gain, self.zero, self.scale, self.bias))
        weights, activation = frozen(integers.reshape(shape), np.int32), Activation.parse(self.activation)
        step = IntegerDense(np.array(self.sources), self.bits, gain, zero, weights, scale, bias, activation)
        if not gain.all():
            raise InputError("a gain is zero")
        if not step.cannot_overflow:
            raise InputError("its sums could overflow 32 bits")
        return builder.add(step)


class StoredGraph(Schema):
    steps: list[Annotated[_Dense | _Elementwise | _Integer, Field(discriminator="kind")]]
    results: _Numbers


def stored_network(layers: list[StoredLayer] | None, graph: StoredGraph | None, inputs: int) -> AnyNetwork:
    if layers is not None and graph is None:
        return Network.from_layers((layer.weights, layer.bias, layer.activation) for layer in layers)
    if layers is not None or graph is None:
        raise InputError("a model must have either `layers` or a `graph`")
    builder = GraphBuilder(inputs)
    for number, step in enumerate(graph.steps, 1):
        try:
            step.add_to(builder)
        except ValueError as error:
            raise InputError(f"step {number}: {error}") from None
    return GraphNetwork.of(builder.graph(np.array(graph.results, np.intp)))
