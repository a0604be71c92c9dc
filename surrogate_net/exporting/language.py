"""The statements that a target language must supply for `routines`. Arrays are flat and count from 0."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import Column
from surrogate_net.symbolic.printing import Printer

Kind = Literal["real", "index", "int32"]
Lines = list[str]


class Interface(NamedTuple):
    """What the public functions need to know. `about` is plain ASCII, safe within any comment."""

    inputs: int
    outputs: int
    about: Lines
    width: int  # the number of inputs of the network within


@dataclass
class Routine:
    """It takes (n, x, y, cells, fallen), or those that `arguments` lists. `fallen` is an array of one count."""

    name: str
    arguments: Sequence[str]
    body: Lines = field(default_factory=list)
    scalars: dict[str, Kind] = field(default_factory=dict)
    arrays: dict[str, tuple[Kind, int]] = field(default_factory=dict)
    is_finite: bool = False  # the compiler may assume that it meets no NaN or infinity, since only bits are tested


def indented(lines: Iterable[str]) -> Lines:
    return [f"    {line}" if line else line for line in lines]


class Language(Printer, ABC):
    header_suffixes: ClassVar[tuple[str, ...]] = ()
    keeps_first_nan: ClassVar[bool] = True  # whether max_or_first(NaN, b) is NaN, outside routines that are finite
    reserved: ClassVar[frozenset[str]]
    comments: ClassVar[str]  # a regular expression

    def __init__(self, name: str, precision: str) -> None:
        super().__init__()
        self.name, self.precision, self.info = name, precision, np.finfo(precision)
        self.bias = self.info.maxexp - 1  # of the exponent
        self.infinity_bits = (2**self.info.nexp - 1) << self.info.nmant  # the bits of a NaN's magnitude are larger

    def figures(self, value: float) -> str:
        """The shortest text that gives this number in the precision, with a point or an exponent."""
        if abs(value) > float(self.info.max):
            raise InputError(f"the number {value:g} does not fit in {self.precision}; export in float64")
        return str(self.info.dtype.type(value if abs(value) >= self.info.smallest_normal else 0))

    def column(self, column: Column) -> str:
        return f"{column.number} + {column.rows.shape[1]}"

    def item(self, array: str, index: str | int) -> str:
        return f"{array}[{index}]"

    def assign(self, target: str, value: str) -> str:
        return f"{target} = {value}"

    def call(self, name: str, *arguments: str) -> str:
        return f"{name}({', '.join(arguments)})"

    @abstractmethod
    def tail(self, array: str, index: str) -> str:
        """The array from `index` on, as an argument."""

    @abstractmethod
    def whole(self, value: str) -> str:
        """A real number that is not negative, rounded down to an int32."""

    @abstractmethod
    def cell_or(self, cell: str, outside: str, otherwise: int) -> str:
        """The real number `cell` as an int32 if `outside` is 0, or else `otherwise`, which is larger."""

    @abstractmethod
    def least(self, a: str, b: str | int) -> str:
        """The smaller of two indices."""

    @abstractmethod
    def bit(self, words: str, number: str) -> str:
        """0 or 1, from an array of 32 bits to a word."""

    @abstractmethod
    def loop(self, index: str, count: str | int, body: Lines, step: int = 1) -> Lines: ...

    @abstractmethod
    def when(self, condition: str, body: Lines) -> Lines: ...

    @abstractmethod
    def routine(self, routine: Routine) -> Lines: ...

    @abstractmethod
    def files(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine]) -> list[str]:
        """The text of the source file, and of any header. The last two routines do a point, and rows.

        It defines NAME_width, and hides its value from the compiler: GCC vectorises a loop over
        rows of unknown width, and refuses most known widths.
        """
