"""A Fortran 2008 module of pure procedures. The point procedure is marked for OpenACC."""

from collections.abc import Iterator, Sequence

from surrogate_net.arrays import Array
from surrogate_net.exporting.language import (
    ARRAYS,
    LINE_BYTES,
    Interface,
    Language,
    Lines,
    Routine,
    indented,
)

_WIDTH = 120  # the standard allows 132 characters, and 255 lines to a statement
_PER_STATEMENT = 400
_DIRECTIVE = "    !$acc routine seq\n"

_LANES = """\
! The points in a block, which fill two vector registers.
integer(int64), parameter :: {name}_lanes = merge({wide}, {narrow}, index(compiler_options(), "-mavx512f") > 0)"""

_PUBLIC = """\
! One row. fell_back says whether the exact network gave the answer in place of a surrogate.
pure subroutine {name}_point(x, y, fell_back)
{directive}    real(wp), intent(in) :: x({inputs})
    real(wp), intent(out) :: y({outputs})
    logical, intent(out), optional :: fell_back
    integer(int64) :: fallen(0:0)
    fallen = 0
    call {point}(x, y, fallen)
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
    call {rows}(int(n, int64), x, y, fallen)
    if (present(fallbacks)) fallbacks = int(fallen(0))
end subroutine"""

# They work on the bits, so that no compiler flag can lose a NaN, and they take no branch.
_HELPERS = {
    "or_nan": """
! a, but NaN if b is, which min and max leave to the compiler.
pure function {name}_or_nan(a, b) result(y)
    !$acc routine seq
    real(wp), value :: a, b
    real(wp) :: y
    y = transfer(ior(transfer(a, 0_wi), merge(-1_wi, 0_wi, transfer(abs(b), 0_wi) > {infinity}_wi)), y)
end function""",
    "select": """
! merge(a, b, test), which a compiler cannot turn into a branch.
pure function {name}_select(test, a, b) result(y)
    !$acc routine seq
    logical, value :: test
    real(wp), value :: a, b
    real(wp) :: y
    y = transfer(merge_bits(transfer(a, 0_wi), transfer(b, 0_wi), -merge(1_wi, 0_wi, test)), y)
end function""",
    "not_finite": """
pure function {name}_not_finite(a) result(y)
    !$acc routine seq
    real(wp), value :: a
    integer(int32) :: y
    y = merge(1, 0, iand(transfer(a, 0_wi), {infinity}_wi) == {infinity}_wi)
end function""",
}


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
    vectorise_first = ("!GCC$ unroll 3",)
    comments = r"!.*"

    def __init__(self, name: str, precision: str) -> None:
        super().__init__(name, precision)
        self.lanes = f"{name}_lanes"

    def number(self, value: float) -> str:
        return f"{self.figure(value)}_wp"

    def spell(self, name: str, args: Sequence[str]) -> str:
        biased = f"int({args[0]} + {self.number(self.bias + 0.5)})"
        match name:
            case "or_nan" | "select":
                name = f"{self.name}_{name}"
            case "max_or_first" | "min_or_first":  # NaN is dealt with by other tests
                name = name.removesuffix("_or_first")
            case "whole":
                name = "int"
            case "real":
                return f"real({args[0]}, wp)"
            case "floor":
                return f"real(int({args[0]}), wp)"
            case "nearest":
                return f"real({biased} - {self.bias}, wp)"
            case "two_to_nearest":
                return f"transfer(shiftl(int({biased}, wi), {self.info.nmant}), 1.0_wp)"
            case "power":
                return f"(({args[0]})**({args[1]}))"
        return f"{name}({', '.join(args)})"

    def item(self, array: str, index: str | int) -> str:
        return f"{array}({index})"

    def call(self, name: str, *arguments: str) -> str:
        return f"call {super().call(name, *arguments)}"

    def tail(self, array: str, index: str | int) -> str:
        return self.item(array, index)

    def either(self, a: str, b: str) -> str:
        return f"ior({a}, {b})"

    def high_bits(self, number: str, low: int) -> str:
        return f"shiftr({number}, {low})"

    def bit(self, words: str, number: str) -> str:
        return f"iand(shiftr({words}(shiftr({number}, 5)), iand({number}, 31)), 1)"

    def held(self, value: str, last: int) -> str:
        return f"min(max(int({value}), 0), {last})"

    def choose(self, condition: str, a: str, b: str) -> str:
        return f"merge({a}, {b}, {condition})"

    def least(self, a: str, b: str | int) -> str:
        return f"min({a}, {b}{'_int64' * isinstance(b, int)})"

    def gap(self, array: str) -> str:
        return f"modulo(-int(transfer(c_loc({array}), 0_c_intptr_t), int64), {LINE_BYTES}_int64)/{self.info.bits // 8}"

    def loop(self, index: str, count: str | int, body: Lines, step: str | int = 1, first: str | int = 0) -> Lines:
        last = count - 1 if isinstance(count, int) else f"{count} - 1"
        directive = self.vectorise_first if count == f"{self.name}_lanes" else ()
        return [*directive, f"do {index} = {first}, {last}{f', {step}' * (step != 1)}", *indented(body), "end do"]

    def when(self, condition: str, body: Lines, otherwise: Sequence[str] = ()) -> Lines:
        others = ["else", *indented(otherwise)] if otherwise else []
        return [f"if ({condition}) then", *indented(body), *others, "end if"]

    def _routine(self, routine: Routine) -> Lines:
        types = {"real": "real(wp)", "index": "integer(int64)", "int32": "integer(int32)"}

        def argument(name: str) -> str:
            if name == "n":
                return "integer(int64), intent(in) :: n"
            kind, is_written = ARRAYS[name.rstrip("0123456789")]
            return f"{types[kind]}, intent({'inout' if is_written else 'in'}) :: {name}(0:*)"

        declared = [*(["!$acc routine seq"] if routine.for_point else []), *map(argument, routine.arguments)]
        heap = self.on_heap(routine)
        for kind, spelled in types.items():
            names = [name for name, own in routine.scalars.items() if own == kind]
            names += [
                f"{name}(:)" if name in heap else f"{name}(0:{size} - 1)"
                for name, (own, size) in routine.arrays.items()
                if own == kind
            ]
            batches = range(0, len(names), _PER_STATEMENT)
            declared += [f"{spelled} :: {', '.join(names[n : n + _PER_STATEMENT])}" for n in batches]
        declared += ["target :: room"] if "room" in routine.arrays else []  # so that `gap` may take its address
        declared += [f"allocatable :: {name}" for name in heap]
        declared += [f"allocate({name}(0:{size - 1}))" for name, size in heap.items()]
        # Without "recursive", a compiler may share large local arrays between threads.
        opening = f"pure recursive subroutine {routine.name}({', '.join(routine.arguments)})"
        return [opening, *indented(declared + routine.body), "end subroutine"]

    def _constant(self, name: str, values: Array) -> Lines:
        """DATA statements, since an array constructor is limited in length."""
        if values.dtype.kind == "f":
            kind, items = "real(wp)", [f"{text}_wp" for text in self.figures(values)]
        else:  # −2³¹ cannot be written as a number
            kind, items = "integer(int32)", [str(word) if word > -(2**31) else "top_bit" for word in values.tolist()]
        lines = [f"{kind} :: {name}(0:{len(items) - 1})", f"!$acc declare copyin({name})"]
        for first in range(0, len(items), _PER_STATEMENT):
            part = items[first : first + _PER_STATEMENT]
            lines.append(f"data {name}({first}:{first + len(part) - 1}) / {', '.join(part)} /")
        return lines

    def module(self, interface: Interface, head: Lines, callees: Sequence[str], body: Lines, directive: str) -> str:
        """The public procedures call the two `callees`. `directive` is a line for that of one point."""
        name, (point, rows) = self.name, callees
        public = _PUBLIC.format(name=name, point=point, rows=rows, directive=directive, **interface._asdict())
        head = [
            "use, intrinsic :: iso_c_binding, only: c_intptr_t, c_loc",
            f"use, intrinsic :: iso_fortran_env, only: compiler_options, int32, int64, wp => real{self.info.bits}",
            "implicit none",
            "private",
            f"public :: {name}, {name}_point",
            *head,
        ]
        lines = [f"! {line}".rstrip() for line in interface.about]
        lines += [f"module {name}_module", *indented(head), "", "contains", ""]
        lines += [*indented(public.splitlines() + body), "end module"]
        return "".join(f"{part}\n" for line in lines for part in _continued(line))

    def files(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine]) -> list[str]:
        body = [line for routine in routines for line in ["", *self._routine(routine)]]
        code = "".join(body)
        for stem, text in _HELPERS.items():
            if f"{self.name}_{stem}(" in code:  # compilers warn of an unused function
                body += text.format(name=self.name, infinity=self.infinity_bits).splitlines()
        head = [line for item in data.items() for line in ["", *self._constant(*item)]]
        head[:0] = _LANES.format(name=self.name, wide=2 * self.line, narrow=self.line).splitlines()
        if any(values.dtype.kind != "f" and values.min() == -(2**31) for values in data.values()):
            head.insert(0, "integer(int32), parameter :: top_bit = ibset(0_int32, 31)")
        if "wi)" in "".join(body):
            head.insert(0, f"integer, parameter :: wi = int{self.info.bits} ! as wide as wp")
        return [self.module(interface, head, [routine.name for routine in routines[-2:]], body, _DIRECTIVE)]
