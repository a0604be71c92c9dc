"""A Fortran 2008 module of pure procedures. The point procedure is marked for OpenACC."""

from collections.abc import Iterator, Sequence

from surrogate_net.arrays import Array
from surrogate_net.exporting.language import Interface, Language, Lines, Routine, indented

_WIDTH = 120  # the standard allows 132 characters, and 255 lines to a statement
_PER_STATEMENT = 400

_PUBLIC = """\
! One row. fell_back says whether the exact network gave the answer in place of a surrogate.
pure subroutine {name}_point(x, y, fell_back)
    !$acc routine seq
    real(wp), intent(in) :: x({inputs})
    real(wp), intent(out) :: y({outputs})
    logical, intent(out), optional :: fell_back
    integer(int64) :: fallen(0:0)
    fallen = 0
    call {point}(x, y{count})
    if (present(fell_back)) fell_back = fallen(0) > 0
end subroutine

! n rows, each a column of x and of y. fallbacks counts those that fell back to the exact network.
pure subroutine {name}(n, x, y, fallbacks)
    integer, intent(in) :: n
    real(wp), intent(in) :: x({inputs}, n)
    real(wp), intent(out) :: y({outputs}, n)
    integer, intent(out), optional :: fallbacks
    integer(int64) :: fallen(0:0)
    fallen = 0
    call {rows}(int(n, int64), x, y{count})
    if (present(fallbacks)) fallbacks = int(fallen(0))
end subroutine"""

_OR_NAN = """
! a, but NaN if b is, which min and max leave to the compiler. Working on the bits takes no branch.
pure function {name}_or_nan(a, b) result(y)
    !$acc routine seq
    real(wp), value :: a, b
    real(wp) :: y
    integer({whole}), parameter :: zero = 0, infinity = {infinity}_{whole}
    y = transfer(ior(transfer(a, zero), merge(not(zero), zero, transfer(abs(b), zero) > infinity)), y)
end function"""


def _continued(line: str) -> Iterator[str]:
    """A break may fall anywhere, if the next line starts with an ampersand. It falls at a space where it can."""
    margin = " " * (len(line) - len(line.lstrip()) + 4)
    while len(line) > _WIDTH and not line.lstrip().startswith("!"):
        end = max(line.rfind(" ", _WIDTH // 2, _WIDTH), 0) or _WIDTH
        yield line[:end] + "&"
        line = f"{margin}&{line[end:]}"
    yield line


class Fortran(Language):
    reserved = frozenset(["exp", "log", "sin", "cos", "tanh", "sqrt", "abs", "sum", "size", "min", "max"])
    keeps_first_nan = False
    comments = r"!.*"

    def number(self, value: float) -> str:
        return f"{self.figures(value)}_wp"

    def function(self, name: str, args: Sequence[str]) -> str:
        biased = f"int({args[0]} + {self.number(self.bias + 0.5)})"
        match name:
            case "or_nan":
                name = f"{self.name}_{name}"
            case "max_or_first" | "min_or_first":  # NaN is dealt with by other tests
                name = name.removesuffix("_or_first")
            case "select":
                return f"merge({args[1]}, {args[2]}, {args[0]})"
            case "floor":
                return f"real(int({args[0]}), wp)"
            case "nearest":
                return f"real({biased} - {self.bias}, wp)"
            case "two_to_nearest":
                return f"transfer(shiftl(int({biased}, int{self.info.bits}), {self.info.nmant}), 1.0_wp)"
            case "lookup":  # max and min may pass NaN on, so the row is held within the table as an integer
                rows = f"size({self.name}_table)/{args[0].split()[-1]}"
                return f"{self.name}_table({args[0]}*min(max(int({args[1]}), 0), {rows} - 1))"
            case "power":
                return f"(({args[0]})**({args[1]}))"
        return f"{name}({', '.join(args)})"

    def item(self, array: str, index: str | int) -> str:
        return f"{array}({index})"

    def call(self, name: str, *arguments: str) -> str:
        return f"call {super().call(name, *arguments)}"

    def tail(self, array: str, index: str) -> str:
        return self.item(array, index)

    def whole(self, value: str) -> str:
        return f"int({value})"

    def cell_or(self, cell: str, outside: str, otherwise: int) -> str:
        return f"min(max(int({cell}), merge(0, {otherwise}, {outside} == 0)), {otherwise})"

    def least(self, a: str, b: str | int) -> str:
        return f"min({a}, {b}{'_int64' * isinstance(b, int)})"

    def bit(self, words: str, number: str) -> str:
        return f"iand(shiftr({words}(shiftr({number}, 5)), iand({number}, 31)), 1)"

    def loop(self, index: str, count: str | int, body: Lines, step: int = 1) -> Lines:
        last = count - 1 if isinstance(count, int) else f"{count} - 1"
        return [f"do {index} = 0, {last}{f', {step}' * (step > 1)}", *indented(body), "end do"]

    def when(self, condition: str, body: Lines) -> Lines:
        return [f"if ({condition}) then", *indented(body), "end if"]

    def routine(self, routine: Routine) -> Lines:
        given = {
            "n": "integer(int64), intent(in) :: n",
            "x": "real(wp), intent(in) :: x(0:*)",
            "y": "real(wp), intent(inout) :: y(0:*)",
            "cells": "integer(int32), intent(inout) :: cells(0:*)",
            "fallen": "integer(int64), intent(inout) :: fallen(0:0)",
        }
        declared = ([] if "n" in routine.arguments else ["!$acc routine seq"]) + [given[a] for a in routine.arguments]
        for kind, spelled in {"real": "real(wp)", "index": "integer(int64)", "int32": "integer(int32)"}.items():
            names = [name for name, own in routine.scalars.items() if own == kind]
            names += [f"{name}(0:{size - 1})" for name, (own, size) in routine.arrays.items() if own == kind]
            batches = range(0, len(names), _PER_STATEMENT)
            declared += [f"{spelled} :: {', '.join(names[n : n + _PER_STATEMENT])}" for n in batches]
        # Without "recursive", a compiler may share large local arrays between threads.
        opening = f"pure recursive subroutine {routine.name}({', '.join(routine.arguments)})"
        return [opening, *indented(declared + routine.body), "end subroutine"]

    def _constant(self, name: str, values: Array) -> Lines:
        """DATA statements, since an array constructor is limited in length."""
        if values.dtype.kind == "f":
            kind, items = "real(wp)", [f"{'-' * (v < 0)}{self.number(abs(v))}" for v in values.tolist()]
        else:  # −2³¹ cannot be written as a number
            kind, items = "integer(int32)", [str(word) if word > -(2**31) else "top_bit" for word in values.tolist()]
        lines = [f"{kind} :: {name}(0:{len(items) - 1})", f"!$acc declare copyin({name})"]
        for first in range(0, len(items), _PER_STATEMENT):
            part = items[first : first + _PER_STATEMENT]
            lines.append(f"data {name}({first}:{first + len(part) - 1}) / {', '.join(part)} /")
        return lines

    def files(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine]) -> list[str]:
        name, (point, rows) = self.name, routines[-2:]
        count = ", fallen" if "fallen" in rows.arguments else ""
        public = _PUBLIC.format(name=name, point=point.name, rows=rows.name, count=count, **interface._asdict())
        width = f"integer, public, protected :: {name}_width = {interface.width} ! so that rows vectorise"
        head = [
            f"use, intrinsic :: iso_fortran_env, only: int32, int64, wp => real{self.info.bits}",
            "implicit none",
            "private",
            f"public :: {name}, {name}_point",
            *([width] if count else []),
            *(["integer(int32), parameter :: top_bit = ibset(0_int32, 31)"] if f"{name}_untrusted" in data else []),
            *(line for item in data.items() for line in ["", *self._constant(*item)]),
        ]
        body = [*public.splitlines(), *(line for routine in routines for line in ["", *self.routine(routine)])]
        if any(f"{name}_or_nan(" in line for line in body):  # compilers warn of an unused function
            body += _OR_NAN.format(name=name, whole=f"int{self.info.bits}", infinity=self.infinity_bits).splitlines()
        lines = [f"! {line}".rstrip() for line in interface.about]
        lines += [f"module {name}_module", *indented(head), "", "contains", "", *indented(body), "end module"]
        return ["".join(f"{part}\n" for line in lines for part in _continued(line))]
