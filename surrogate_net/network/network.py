"""The network that users hold."""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from surrogate_net.arrays import Array
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.core.perceptron import Perceptron
from surrogate_net.errors import InputError
from surrogate_net.files import write_text


class Network(Perceptron):
    """An immutable network. Build one with `from_layers`, `random` or `surrogate_net.load`."""

    @cached_property
    def _compiled(self) -> dict[str, Compiled]:
        return {mode: Compiled(self, libm=mode == "libm") for mode in ("exact", "libm")}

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
        names = {"inputs": self.input_names, "outputs": self.output_names}
        ranges = {} if self.input_ranges is None else {"input_ranges": self.input_ranges.tolist()}
        return {"format": "eddyfold model", "version": 1, **names, "layers": layer_records(self), **ranges}

    def to_json(self) -> str:
        return json.dumps(self.record(), indent=1) + "\n"

    def save(self, path: Path | str) -> None:
        write_text(Path(path), self.to_json())


def layer_records(network: Perceptron) -> list[dict[str, Any]]:
    return [{"activation": str(f), "weights": w.tolist(), "bias": b.tolist()} for w, b, f in network.layers]
