"""The statements that a target language must supply for `routines`. Arrays are flat and count from 0."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import Column
from surrogate_net.symbolic.printing import Printer

Kind = Literal["real", "vector", "index", "int32"]
Lines = list[str]

LINE_BYTES = 64  # of the cache, and of the widest vector
_STACK_BYTES = 32_768
# The kind of each array that a routine may take, and whether the routine writes it. The one other argument is `n`.
ARRAYS: dict[str, tuple[Kind, bool]] = {
    "x": ("real", False),
    "y": ("real", True),
    "a": ("real", True),  # the slots
    "w": ("real", False),
    "words": ("int32", False),
    "marks": ("int32", True),  # not 0 at an untrusted point
    "places": ("index", True),  # numbers of rows
    "fallen": ("index", True),  # one count
}


class Interface(NamedTuple):
    """What the public functions need to know. `about` is plain ASCII, safe within any comment."""

    inputs: int
    outputs: int
    about: Lines


@dataclass
class Routine:
    """An argument such as `x2` is of the kind of `x`."""

    name: str
    arguments: Sequence[str]
    body: Lines = field(default_factory=list)
    scalars: dict[str, Kind] = field(default_factory=dict)
    arrays: dict[str, tuple[Kind, int | str]] = field(default_factory=dict)
    for_point: bool = False  # whether the call for one point may reach it


def indented(lines: Iterable[str]) -> Lines:
    return [f"    {line}" if line else line for line in lines]


class Language(Printer, ABC):
    """It prints statements on single numbers. `vectors` prints those on `step` numbers at once, where it can."""

    companions: ClassVar[tuple[str, ...]] = ()  # the endings of any other files, which follow the source's stem
    keeps_first_nan: ClassVar[bool] = True  # whether max_or_first(NaN, b) is NaN
    compiles_on_use: ClassVar[bool] = False  # if so, the call for rows does without the routines for one point
    reserved: ClassVar[frozenset[str]]
    # Before a very short loop, this keeps gcc from unrolling it first, and then failing to vectorise it.
    vectorise_first: ClassVar[tuple[str, ...]] = ()
    comments: ClassVar[str]  # a regular expression
    identifiers: ClassVar[str] = r"\b[a-z]\w*"  # another, for those with which the exported name could clash
    kind: ClassVar[Kind] = "real"

    def __init__(self, name: str, precision: str) -> None:
        super().__init__()
        self.name, self.precision, self.info = name, precision, np.finfo(precision)
        self.bias = self.info.maxexp - 1  # of the exponent
        self.infinity_bits = (2**self.info.nexp - 1) << self.info.nmant  # the bits of a NaN's magnitude are larger
        self.line = LINE_BYTES // self.info.dtype.itemsize
        self.most_lanes = 4 * self.line  # the points in a block, as `lanes` names it, are never more
        self.lanes: int | str = self.most_lanes
        self.step: int | str = 1
        self.vectors = self

    def with_lanes(self, lanes: int) -> Self:
        """The same language, for blocks of so many points."""
        other = copy(self)
        other.lanes = other.most_lanes = lanes
        other.vectors = other if self.vectors is self else self.vectors.with_lanes(lanes)
        return other

    def figures(self, values: Array) -> list[str]:
        """The shortest text that gives each number in the precision, with a point or an exponent."""
        if (largest := float(np.abs(values).max())) > float(self.info.max):
            raise InputError(f"the number {largest:g} does not fit in {self.precision}; export in float64")
        return list(map(str, np.where(np.abs(values) >= self.info.smallest_normal, values, 0).astype(self.precision)))

    def figure(self, value: float) -> str:
        return self.figures(np.array([value], float))[0]

    def on_heap(self, routine: Routine) -> dict[str, int]:
        """The sizes of the real arrays that a thread's stack may not hold."""
        sizes = {name: n for name, (kind, n) in routine.arrays.items() if kind == "real" and isinstance(n, int)}
        return {name: n for name, n in sizes.items() if n * self.info.dtype.itemsize > _STACK_BYTES}

    def column(self, column: Column) -> str:
        return f"{column.number}, {column.rows.shape[1]}, {len(column.rows)}"

    def function(self, name: str, args: Sequence[str]) -> str:
        if name != "lookup":
            return self.spell(name, args)
        number, width, rows = args[0].split(", ")
        return self.item(f"{self.name}_table", f"{number} + {width}*{self.held(args[1], int(rows) - 1)}")

    def item(self, array: str, index: str | int) -> str:
        return f"{array}[{index}]"

    def assign(self, target: str, value: str) -> str:
        return f"{target} = {value}"

    def load(self, array: str, index: str, count: str | None = None) -> str:
        """A vector, of which only `count` numbers are there, if that is given."""
        return self.item(array, index)

    def store(self, array: str, index: str, value: str, count: str | None = None) -> str:
        return self.assign(self.item(array, index), value)

    def splat(self, value: str) -> str:
        """A vector with this number in each lane."""
        return value

    def call(self, name: str, *arguments: str) -> str:
        return f"{name}({', '.join(arguments)})"

    def either(self, a: str, b: str) -> str:
        """The bits of either int32."""
        return f"{a} | {b}"

    def high_bits(self, number: str, low: int) -> str:
        """An int32 without its `low` lowest bits."""
        return f"({number} >> {low})"

    def bit(self, words: str, number: str) -> str:
        """0 or 1, from an array of 32 bits to a word."""
        return f"({self.item(words, f'{number} >> 5')} >> ({number} & 31) & 1)"

    def not_finite(self, value: str) -> str:
        """1 for a NaN or an infinity that the compiler's flags may let past a comparison, and 0 for a number."""
        return f"{self.name}_not_finite({value})"

    @abstractmethod
    def spell(self, name: str, args: Sequence[str]) -> str:
        """An operation, or "whole", which rounds a number that is not negative down to an int32, or "real"."""

    @abstractmethod
    def tail(self, array: str, index: str | int) -> str:
        """The array from `index` on, as an argument."""

    @abstractmethod
    def held(self, value: str, last: int) -> str:
        """A real number as an int32, which lies from 0 to `last` even if the number is NaN."""

    @abstractmethod
    def choose(self, condition: str, a: str, b: str) -> str:
        """One of two whole numbers."""

    @abstractmethod
    def least(self, a: str, b: str | int) -> str:
        """The smaller of two indices."""

    @abstractmethod
    def gap(self, array: str) -> str:
        """The number of items from the start of a real array to the start of a line of the cache."""

    @abstractmethod
    def loop(self, index: str, count: str | int, body: Lines, step: str | int = 1, first: str | int = 0) -> Lines: ...

    @abstractmethod
    def when(self, condition: str, body: Lines, otherwise: Sequence[str] = ()) -> Lines: ...

    @abstractmethod
    def files(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine]) -> list[str]:
        """The text of the source file, and of its companions. The last two routines do a point, and rows."""
