"""A surrogate's table in one of the project's own files. Compiled code reads wherever these numbers lead."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from surrogate_net.arrays import from_base64
from surrogate_net.core import pieces
from surrogate_net.core.guard import Guard
from surrogate_net.core.table import MAX_CELLS, MAX_INPUTS, Table
from surrogate_net.errors import InputError
from surrogate_net.schema import Schema

_Limits = list[Annotated[float, Field(ge=-1e31, le=1e31)]]
_Monomial = tuple[Annotated[int, Field(ge=0, le=pieces.MAX_POWER)], ...]


class _StoredPieces(Schema):
    low: _Limits
    high: _Limits
    splits: Annotated[list[str], Field(max_length=pieces.MAX_LEVELS)]
    slabs: str
    normals: str
    terms: list[_Monomial]
    coefficients: str

    def table(self, cells: list[int], outputs: int) -> Table:
        inputs, low, high = len(cells), np.array(self.low), np.array(self.high)
        if not len(low) == len(high) == inputs <= pieces.MAX_INPUTS or np.any(low > high):
            raise InputError(f"the pieces need a low and a high limit for each of at most {pieces.MAX_INPUTS} inputs")
        terms, width = self.terms, len(self.terms) * outputs
        if set(map(len, terms)) != {inputs} or len(set(terms)) < len(terms) or any(terms[0]):
            raise InputError("the pieces' terms must be different monomials of the inputs, with the constant first")

        def rows(text: str, key: str, kind: str, count: int, columns: int) -> np.ndarray:
            values = from_base64(text, f"the pieces' {key}", kind)
            if len(values) != count * columns:
                raise InputError(f"the pieces' {key} do not match their cells, each other or the network")
            return values.reshape(count, columns).astype(np.int64 if kind == "u1" else np.float64)

        splits, blocks = [], [math.prod(cells)]
        for text in self.splits:
            splits.append(level := rows(text, "splits", "u1", blocks[-1], inputs))
            blocks.append(sum(level.prod(axis=1).tolist()))
            if sum(blocks) > pieces.MAX_BLOCKS or np.any(level.any(axis=1) != level.all(axis=1)):
                raise InputError(
                    f"the splits must give at most {pieces.MAX_BLOCKS:,} blocks, with 0 for all inputs or none"
                )
        slabs = rows(self.slabs, "slabs", "u1", blocks[-1], 1)[:, 0]
        if width > pieces.MAX_TERMS or not 0 < slabs.sum() * pieces.padded(width) <= pieces.MAX_NUMBERS:
            raise InputError(
                f"the slabs must have from 1 to {pieces.MAX_TERMS} coefficients each, and {pieces.MAX_NUMBERS:,} in all"
            )
        normals = rows(self.normals, "normals", "<f4", len(slabs), inputs)
        coefficients = rows(self.coefficients, "coefficients", "<f4", slabs.sum(), width).reshape(
            -1, len(terms), outputs
        )
        return pieces.Pieces(low, high, tuple(cells), splits, slabs, normals, terms, coefficients).table()


class StoredTable(Schema):
    cells: list[Annotated[int, Field(ge=1, le=MAX_CELLS)]]
    nodes: str | None = None
    pieces: _StoredPieces | None = None

    def table(self, guard: Guard, outputs: int) -> Table:
        if (self.nodes is None) == (self.pieces is None):
            raise InputError("a table has either `nodes` or `pieces`")
        cells, nodes = self.cells, from_base64(self.nodes or "", "the table's nodes")
        shape = (*(n + 1 for n in cells), outputs)
        has_nodes = len(cells) <= MAX_INPUTS and len(nodes) == math.prod(shape)
        if len(cells) != len(guard.low) or math.prod(cells) > MAX_CELLS or not (self.pieces or has_nodes):
            raise InputError("the table's cells and nodes do not match each other or the network")
        if self.pieces:
            return self.pieces.table(cells, outputs)
        return Table.of(guard.low, guard.high, nodes.reshape(shape).astype(np.float64))
