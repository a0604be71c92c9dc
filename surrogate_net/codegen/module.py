"""A network's generated module while it is written: its functions, its weights, and the layout of its points."""

import zlib
from collections.abc import Sequence

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.python import NumbaPrinter, block, define
from surrogate_net.codegen.runtime import register_lanes

BLOCK = 512  # small enough for a block's buffers to stay in the first cache
MAX_LANES = 64
STRIDE = BLOCK + MAX_LANES  # between the columns of a block; the margin lets a writer overshoot
ROW_BLOCK = 4096  # rows need no buffers, and a longer block gathers more fall-backs into one vector
# A vector is several registers wide, so that long chains of arithmetic overlap.
REGISTERS = 4 if register_lanes("float32") == 16 else 2
_SHUFFLED_COLUMNS = 12  # wider tables are transposed in a loop


class NetworkModule:
    """With `columns`, input c of point i is x[c * STRIDE + i]; without, points are rows of a table.

    `weights` and `words` hold constants, real and int32. `scratch` and `marks` are for work: `marks` starts with
    two stretches of `room` numbers, the first for each point's cell.
    """

    def __init__(self, offsets: Sequence[float], outputs: int, precision: str, *, libm: bool, columns: bool) -> None:
        self.inputs, self.outputs, self._offsets = len(offsets), outputs, offsets
        self.precision, self.columns = precision, columns
        self.printer = NumbaPrinter(precision, libm)
        self.functions: dict[str, str] = {}
        self.room = STRIDE if columns else ROW_BLOCK
        self.constants: dict[str, list[Array]] = {"weights": [np.zeros(0)], "words": [np.zeros(0, np.int32)]}
        self.sizes = {"scratch": 0, "marks": 2 * self.room}
        self._starts: dict[tuple[str, bytes], int] = {}
        self._piece = 16 // np.dtype(precision).itemsize  # the values in 128 bits

    def lanes(self, registers: int = REGISTERS) -> int:
        """A library call spills every register, so a wider vector would only slow it."""
        return register_lanes(self.precision) * (1 if self.printer.libm else registers)

    def keep(self, values: Array, array: str = "weights") -> int:
        """Where these constants start. Equal ones are kept once, as the layers of a derivative are."""
        if (key := (array, values.tobytes())) not in self._starts:
            self._starts[key] = sum(map(len, self.constants[array]))
            self.constants[array].append(values.ravel())
        return self._starts[key]

    def reserve(self, name: str, size: int, array: str = "scratch") -> str:
        """The line that names a new stretch of a work array."""
        start = self.sizes[array]
        self.sizes[array] += size + -size % 16
        return f"{name} = {array}[{start}:]"

    def function(self, decorator: str, stem: str, arguments: Sequence[str], body: list[str]) -> str:
        """Define a function, unless an equal one is there, and return its name."""
        name = f"{stem}_{zlib.crc32(str((decorator, arguments, body)).encode()):08x}"
        self.functions[name] = define(decorator, name, arguments, body)
        return name

    def entry(self, array: str, point: str, column: str, width: int) -> str:
        index = f"{STRIDE} * {column} + {point}" if self.columns else f"{width} * {point} + {column}"
        return f"{array}[at({index})]"

    def read(self, lanes: int) -> tuple[list[str], list[str]]:
        """Lines that prepare the inputs of the vector at point i, and the text of each input less its offset."""
        columns = range(self.inputs)
        if self.columns:
            loads = [f"load(x, {STRIDE * c} + i, {lanes})" for c in columns]
        elif self.inputs <= _SHUFFLED_COLUMNS:
            loads = [f"load_column(x, i, {lanes}, {c}, {self.inputs})" for c in columns]
        else:
            lines = [self.reserve("transposed", lanes * self.inputs), *self.read_into("transposed", lanes)]
            return lines, [f"load(transposed, {lanes * c}, {lanes})" for c in columns]
        return [], [f"{load} - {offset}" if offset else load for load, offset in zip(loads, self._offsets, strict=True)]

    def read_into(self, slots: str, lanes: int) -> list[str]:
        """Lines that put those inputs in consecutive vectors of an array."""
        inputs, piece = self.inputs, self._piece
        if inputs <= _SHUFFLED_COLUMNS:
            return [f"store({slots}, {lanes * c}, {value})" for c, value in enumerate(self.read(lanes)[1])]
        each = f"for c in range({inputs})"
        if self.columns:
            lines = block(each, [f"store({slots}, {lanes} * c, load(x, {STRIDE} * c + i, {lanes}))"])
        else:  # the last piece of each row overlaps the one before
            rows = register_lanes(self.precision)
            tile = f"transpose(x, {inputs} * (i + m) + c, {inputs}, {rows}, {slots}, {lanes} * c + m, {lanes})"
            pieces = block(f"for left in range(0, {inputs}, {piece})", [f"c = min(left, {inputs - piece})", tile])
            lines = block(f"for m in range(0, {lanes}, {rows})", pieces)
        if any(self._offsets):
            offset = f"weights[at({self.keep(np.array(self._offsets))} + c)]"
            lines += block(each, [f"store({slots}, {lanes} * c, load({slots}, {lanes} * c, {lanes}) - {offset})"])
        return lines

    def write(self, values: Sequence[str], lanes: int) -> list[str]:
        """Lines that store these vectors as the outputs from point i on."""
        if self.columns or self.outputs == 1:
            return [f"store(y, {STRIDE * c} + i, {value})" for c, value in enumerate(values)]
        if self.outputs < 8:
            return [f"store_rows(y, i, ({', '.join(values)}))"]
        stores = [f"store(results, {lanes * c}, {value})" for c, value in enumerate(values)]
        return [self.reserve("results", lanes * self.outputs), *stores, *self.write_from("results", 0, lanes)]

    def write_from(self, slots: str, first: int, lanes: int) -> list[str]:
        """The same, for consecutive vectors of an array."""
        outputs, start = self.outputs, lanes * first
        if outputs < 8:
            return self.write([f"load({slots}, {start + lanes * c}, {lanes})" for c in range(outputs)], lanes)
        if self.columns:
            copy = f"store(y, {STRIDE} * c + i, load({slots}, {start} + {lanes} * c, {lanes}))"
            return block(f"for c in range({outputs})", [copy])
        rows = min(register_lanes(self.precision), 1 << outputs.bit_length() - 1)
        tile = f"transpose({slots}, {start} + {lanes} * c + m, {lanes}, {rows}, y, {outputs} * (i + m) + c, {outputs})"
        # Each cache line of the slots is used whole before the next is read.
        line = min(lanes, 4 * self._piece)
        pieces = [
            f"c = min(left, {outputs - rows})",
            *block(f"for m in range(top, top + {line}, {self._piece})", [tile]),
        ]
        return block(f"for top in range(0, {lanes}, {line})", block(f"for left in range(0, {outputs}, {rows})", pieces))
