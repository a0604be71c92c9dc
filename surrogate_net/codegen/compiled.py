"""A network or surrogate as a function of NumPy tables, compiled for each precision on first use."""

import threading
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, as_rows
from surrogate_net.codegen.blocks import Program
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.perceptron import ChainOrGraph


class Compiled:
    def __init__(
        self, network: ChainOrGraph, approximation: Approximation | None = None, *, libm: bool = False
    ) -> None:
        self.network, self.approximation, self._libm = network, approximation, libm
        self._ready: dict[tuple[Any, int], tuple[Any, tuple[Array, ...]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_ready": {}}

    def program(self, precision: str = "float64", columns: bool = False) -> Program:
        return Program(self.network, self.approximation, precision, libm=self._libm, columns=columns)

    def run(self, x: ArrayLike) -> tuple[Array, int]:
        """The outputs, and the number of rows that fell back to the exact network."""
        rows = as_rows(x, self.network.inputs)
        key = (rows.dtype, threading.get_ident())  # threads must not share scratch space
        if key not in self._ready:
            program = self.program(rows.dtype.name)
            self._ready[key] = program.load().evaluate_rows, program.workspace()
        kernel, workspace = self._ready[key]
        y = np.empty((len(rows), self.network.outputs), rows.dtype)
        return y, kernel(rows.ravel(), y.ravel(), len(rows), *workspace)

    def __call__(self, x: ArrayLike) -> Array:
        return self.run(x)[0]
