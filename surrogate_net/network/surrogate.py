"""The product of `simplify`: a guarded stand-in for one particular network."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, to_base64
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.codegen.module import BLOCK
from surrogate_net.codegen.schedule import UNROLLED_WEIGHTS
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.guard import Guard
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.table import Table
from surrogate_net.files import write_text
from surrogate_net.network.measure import Measure
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.records import model_record
from surrogate_net.symbolic.formula import Formula

SHAPING = ("ellipsoid", "shear", "cores")
FIGURES = ("method", "description", "tolerance", "error", "max_error", "fallback_fraction")
PROMISE = 10  # tolerances, which no trusted point's error may pass
_GATHER_COST = 600  # in multiply-adds: to find, gather and scatter one untrusted point
# Layer by layer, a multiply-add is measured to take this share of its time in a formula.
LAYER_PRICE = 0.55


def price(form: Formula | ChainOrGraph | Approximation) -> float:
    """The cost in a formula's multiply-adds, by which all forms can be compared."""
    body = form.body if isinstance(form, Approximation) else form
    is_layered = not isinstance(body, Formula) and (body.graph.size > UNROLLED_WEIGHTS or body.graph.has_integers)
    return form.cost * (LAYER_PRICE if is_layered else 1)


def fallback_cost(network: AnyNetwork, share: float) -> float:
    """The mean cost per point if `share` of them fall back. A block with any pays for a whole SIMD vector."""
    return share * (price(network) + _GATHER_COST) + (1 - (1 - share) ** BLOCK) * 12 * network.cost / BLOCK


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Call it like its network. Outside the trusted region it gives the network's own answer.

    `error`, `max_error` and `fallback_fraction` come from samples that neither fitting nor selection saw.
    If nothing met the tolerance, `approximation` is None, `method` is "exact" and `description` says why.

    `bound` is the largest error at any input. If `proven`, it is proved. If not, a search found no larger one.
    """

    network: AnyNetwork
    approximation: Approximation | None
    method: str
    description: str
    tolerance: float
    error: float = 0.0
    max_error: float = 0.0
    fallback_fraction: float = 0.0
    samples: Array | None = field(default=None, repr=False)  # a few, which `explain` uses
    pool: object = field(default=None, repr=False)  # the simplifier's record of all that it tried; not saved
    measure: Measure | None = None  # of the errors, if outputs are weighted or relative
    proved_bound: float | None = None
    units: Array | None = field(default=None, repr=False)  # the least difference in each output that is an error of 1

    @property
    def proven(self) -> bool:
        return self.approximation is None or self.proved_bound is not None

    @property
    def bound(self) -> float:
        return 0.0 if self.approximation is None else self.proved_bound or PROMISE * self.tolerance

    @property
    def promise(self) -> str:
        """The bound and its kind, as a clause."""
        if self.proven:
            return f"proved to err by at most {100 * self.bound:.3g}% at any input"
        return f"not proved, but a search found no error over {100 * self.bound:.3g}%"

    def __repr__(self) -> str:
        if self.approximation is None:
            return f"{self.network!r}, kept exact: {self.description}"
        return (
            f"Surrogate of a {self.network!r}: {self.description}; {self.measure or 'error'} {self.error:.2%} "
            f"(largest {self.max_error:.1%}), {self.fallback_fraction:.3%} of samples fall back; {self.promise}"
        )

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "pool": None}

    @property
    def cost(self) -> float:
        """The price of one evaluation in multiply-adds, with guard and fall-back."""
        if self.approximation is None:
            return price(self.network)
        return price(self.approximation) + fallback_cost(self.network, self.fallback_fraction)

    @property
    def formula(self) -> Formula:
        """What is computed inside the trusted region."""
        body = self.approximation.body if self.approximation else self.network
        return body if isinstance(body, Formula) else body.formula

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self.network, self.approximation)

    def compile(self) -> Compiled:
        return self._compiled

    def __call__(self, x: ArrayLike) -> Array:
        """(n, inputs) → (n, outputs), compiled, in the precision of `x`."""
        return self._compiled(x)

    def to_json(self, with_bound: bool = True) -> str:
        record = {"network_hash": self.network.hash} | {key: getattr(self, key) for key in FIGURES}
        if with_bound:
            record |= {"proven": self.proven, "bound": self.bound}
        if with_bound and self.units is not None:
            record["units"] = self.units.tolist()
        if self.measure:
            record["measure"] = {"weights": self.measure.weights.tolist(), "floors": self.measure.floors.tolist()}
        if self.samples is not None:
            record["samples"] = to_base64(self.samples.astype("<f4"))
        if self.approximation:
            record |= _body_record(self.approximation.body) | {"guard": _guard_record(self.approximation.guard)}
            if (limits := self.approximation.limits) is not None:
                record["limits"] = [pair if np.isfinite(pair[0]) else None for pair in limits.T.tolist()]
        return json.dumps(self.network.record() | {"surrogate": record}, indent=1) + "\n"

    def save(self, path: Path | str) -> None:
        write_text(Path(path), self.to_json())


def _body_record(body: Formula | ChainOrGraph) -> dict[str, Any]:
    if isinstance(body, Table):
        return {"table": body.record()}
    return {"formula": body.lines()} if isinstance(body, Formula) else model_record(body)


def _guard_record(guard: Guard) -> dict[str, Any]:
    box = {"low": guard.low.tolist(), "high": guard.high.tolist(), "cells": guard.cells}
    shaping = {key: rows.tolist() for key in SHAPING if (rows := getattr(guard, key)) is not None}
    return {**box, "trusted": to_base64(np.packbits(guard.trusted)), **shaping}
