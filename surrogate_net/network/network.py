"""The networks that users hold."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from numpy.typing import ArrayLike

from surrogate_net.arrays import Array
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.core.graph import Graph
from surrogate_net.core.perceptron import ChainOrGraph, Perceptron
from surrogate_net.errors import InputError
from surrogate_net.files import write_text
from surrogate_net.network.records import model_record


class _Runnable:
    """What both kinds of network add to their NumPy pass."""

    @cached_property
    def _compiled(self) -> dict[str, Compiled]:
        return {mode: Compiled(cast(ChainOrGraph, self), libm=mode == "libm") for mode in ("exact", "libm")}

    def compile(self, mode: str = "exact") -> Compiled:
        """The compiled network: "exact" with an exp that vectorises, or "libm" with the library's."""
        if mode not in self._compiled:
            raise InputError(f"a network runs in mode 'exact' or 'libm', not {mode!r}")
        return self._compiled[mode]

    def __call__(self, x: ArrayLike, mode: str = "exact") -> Array:
        """The compiled forward pass over rows: (n, inputs) → (n, outputs), in the precision of `x`."""
        return self.compile(mode)(x)

    def record(self) -> dict[str, Any]:
        """The contents of its file, which `formats.native` reads and docs/files.md describes."""
        model = cast(ChainOrGraph, self)
        names = {"inputs": model.input_names, "outputs": model.output_names}
        ranges = {} if model.input_ranges is None else {"input_ranges": model.input_ranges.tolist()}
        return {"format": "eddyfold model", "version": 2, **names, **model_record(model), **ranges}

    def to_json(self) -> str:
        return json.dumps(self.record(), indent=1) + "\n"

    def save(self, path: Path | str) -> None:
        write_text(Path(path), self.to_json())


class Network(_Runnable, Perceptron):
    """An immutable chain of dense layers. Build one with `from_layers`, `random` or `surrogate_net.load`."""


class GraphNetwork(_Runnable, Graph):
    """An immutable network that is no chain. It comes from `surrogate_net.load`, which also takes a built graph."""


AnyNetwork = Network | GraphNetwork


def chain_of(network: AnyNetwork, purpose: str) -> Network:
    if not isinstance(network, Network):
        raise InputError(f"{purpose} needs a chain of dense layers, and this is a {network!r}")
    return network
