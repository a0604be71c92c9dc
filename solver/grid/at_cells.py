"""Expressions at a few fixed cells of a block, which are evaluated again and again."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from solver.grid.fields import Field
from solver.grid.stencil import Along, Argument, Cell, Setting, Stencils
from surrogate_net.arrays import Array
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, variables


class AtCells:
    """`cells` holds their x, y and z indices, which broadcast together. No other rank takes part."""

    def __init__(self, s: Stencils, roots: Sequence[Expr], fields: Mapping[str, Field], cells: Sequence[Array]) -> None:
        keys, self._roots, self._reads = variables(roots), roots, []
        self._fixed: dict[Any, Any] = {key: s.fixed_value(key) for key in keys if isinstance(key, Setting)}
        self._fixed |= {key: s.fixed_value(key)[cells[key.axis]] for key in keys if isinstance(key, Along)}
        for name in sorted({key.field for key in keys if isinstance(key, Cell)}):
            own = [key for key in keys if isinstance(key, Cell) and key.field == name]
            steps = np.array([key.offset for key in own]) @ s.grid.strides
            self._reads.append((fields[name], own, np.add.outer(steps, s.grid.indices(cells))))

    def __call__(self, **numbers: float) -> list[Array]:
        """In float64. A value that is the same at all the cells may come as one number."""
        known = self._fixed | {Argument(name): value for name, value in numbers.items()}
        for field, keys, indices in self._reads:
            known |= zip(keys, field[indices].astype(np.float64), strict=True)
        with np.errstate(all="ignore"):
            return evaluate(self._roots, known.__getitem__)
