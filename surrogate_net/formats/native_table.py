"""A surrogate's table in one of the project's own files."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from surrogate_net.arrays import from_base64
from surrogate_net.core.guard import Guard
from surrogate_net.core.table import MAX_CELLS, MAX_INPUTS, Table
from surrogate_net.errors import InputError
from surrogate_net.schema import Schema


class StoredTable(Schema):
    cells: list[Annotated[int, Field(ge=1, le=MAX_CELLS)]]
    nodes: str

    def table(self, guard: Guard, outputs: int) -> Table:
        cells, nodes = self.cells, from_base64(self.nodes, "the table's nodes")
        shape = (*(n + 1 for n in cells), outputs)
        if (
            len(cells) != len(guard.low)
            or len(cells) > MAX_INPUTS
            or math.prod(cells) > MAX_CELLS
            or len(nodes) != math.prod(shape)
        ):
            raise InputError("the table's cells and nodes do not match each other or the network")
        return Table.of(guard.low, guard.high, nodes.reshape(shape).astype(np.float64))
