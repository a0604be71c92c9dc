"""C99, with a header that C++ can include."""

import math
import textwrap
from collections.abc import Sequence

from surrogate_net.arrays import Array
from surrogate_net.exporting.language import Interface, Language, Lines, Routine, indented

_KEYWORDS = """alignas alignof and asm auto bool break case catch char class compl concept const constexpr continue
    decltype default delete do double else enum explicit export extern false float for friend goto if inline int long
    main mutable namespace new noexcept not nullptr operator or private protected public register requires restrict
    return short signed sizeof static struct switch template this throw true try typedef typeid typename union
    unsigned using virtual void volatile while xor abs div exit free index j0 j1 jn nan read round select signal time
    write y0 y1 yn"""

_HELPERS = """\
EDDYFOLD_INLINE {real} {name}_max_or_first({real} a, {real} b) {{ return a < b ? b : a; }}
EDDYFOLD_INLINE {real} {name}_min_or_first({real} a, {real} b) {{ return b < a ? b : a; }}
EDDYFOLD_INLINE ptrdiff_t {name}_least(ptrdiff_t a, ptrdiff_t b) {{ return b < a ? b : a; }}
EDDYFOLD_INLINE int32_t {name}_row(uint32_t row, uint32_t rows) {{ return row < rows ? row : rows - 1; }}
EDDYFOLD_INLINE int32_t {name}_nearest({real} x) {{ return (int32_t)(x + {bias}.5{suffix}) - {bias}; }}

/* The rest work on the bits, so that no compiler flag can lose a NaN, and they take no branch. */
EDDYFOLD_INLINE uint{bits}_t {name}_bits({real} x) {{ uint{bits}_t n; memcpy(&n, &x, sizeof n); return n; }}
EDDYFOLD_INLINE {real} {name}_real(uint{bits}_t n) {{ {real} x; memcpy(&x, &n, sizeof x); return x; }}
EDDYFOLD_INLINE {real} {name}_two_to(int32_t n) {{ return {name}_real((uint{bits}_t)(n + {bias}) << {mantissa}); }}
EDDYFOLD_INLINE {real} {name}_nan_if(int is, {real} x) {{ return {name}_real({name}_bits(x) | -(uint{bits}_t)is); }}

/* a, but NaN if b is. */
EDDYFOLD_INLINE {real} {name}_or_nan({real} a, {real} b)
{{
    return {name}_nan_if((int{bits}_t)({name}_bits(b) & INT{bits}_MAX) > {infinity}, a);
}}

/* The root of a magnitude sets no errno, and so vectorises. */
EDDYFOLD_INLINE {real} {name}_sqrt({real} x) {{ return {name}_nan_if(x < 0, sqrt{suffix}(fabs{suffix}(x))); }}

/* a if x is zero, and otherwise b. */
EDDYFOLD_INLINE int32_t {name}_either({real} x, int32_t a, int32_t b)
{{
    return (-({name}_bits(x) == 0) & a) | (-({name}_bits(x) != 0) & b);
}}"""

_PRAGMA = """\
/* Without these, GCC turns limits into branches and checks each square root, and vectorises neither.
   The third keeps NaN under -ffast-math. */
#if defined(__GNUC__) && !defined(__clang__) && !defined(__NVCOMPILER) && !defined(__INTEL_COMPILER)
#pragma GCC optimize("no-trapping-math", "no-tree-pre", "no-finite-math-only")
#define EDDYFOLD_FINITE __attribute__((noinline, optimize("no-math-errno", "finite-math-only", "no-signed-zeros")))
#define EDDYFOLD_INLINE static inline __attribute__((always_inline))
#else
#define EDDYFOLD_FINITE
#define EDDYFOLD_INLINE static inline
#endif"""


class C(Language):
    header_suffixes = (".h",)
    reserved = frozenset([*_KEYWORDS.split(), *dir(math)])
    comments = r"(?s)/\*.*?\*/"

    def __init__(self, name: str, precision: str) -> None:
        super().__init__(name, precision)
        self._real, self._suffix = ("float", "f") if precision == "float32" else ("double", "")

    def number(self, value: float) -> str:
        return self.figures(value) + self._suffix

    def function(self, name: str, args: Sequence[str]) -> str:
        match name:
            case "or_nan" | "max_or_first" | "min_or_first" | "sqrt":
                return f"{self.name}_{name}({', '.join(args)})"
            case "select":
                return f"({args[0]} ? {args[1]} : {args[2]})"
            case "floor":
                return f"({self._real}){self.whole(args[0])}"
            case "nearest":
                return f"({self._real}){self.name}_nearest({args[0]})"
            case "two_to_nearest":
                return f"{self.name}_two_to({self.name}_nearest({args[0]}))"
            case "lookup":
                rows = f"sizeof {self.name}_table/sizeof({self._real})/{args[0].split()[-1]}"
                return f"{self.name}_table[{args[0]}*{self.name}_row({self.whole(args[1])}, {rows})]"
        spelled = {"abs": "fabs", "power": "pow"}.get(name, name) + self._suffix
        return f"{spelled}({', '.join(args)})"

    def assign(self, target: str, value: str) -> str:
        return f"{target} = {value};"

    def call(self, name: str, *arguments: str) -> str:
        return f"{super().call(name, *arguments)};"

    def tail(self, array: str, index: str) -> str:
        return f"{array} + {index}"

    def whole(self, value: str) -> str:
        return f"(int32_t)({value})"

    def cell_or(self, cell: str, outside: str, otherwise: int) -> str:
        return f"{self.name}_either({outside}, {self.whole(cell)}, {otherwise})"

    def least(self, a: str, b: str | int) -> str:
        return f"{self.name}_least({a}, {b})"

    def bit(self, words: str, number: str) -> str:
        return f"(int32_t)({words}[{number} >> 5] >> ({number} & 31) & 1)"

    def loop(self, index: str, count: str | int, body: Lines, step: int = 1) -> Lines:
        advance = f"{index}++" if step == 1 else f"{index} += {step}"
        return [f"for ({index} = 0; {index} < {count}; {advance}) {{", *indented(body), "}"]

    def when(self, condition: str, body: Lines) -> Lines:
        return [f"if ({condition}) {{", *indented(body), "}"]

    def routine(self, routine: Routine) -> Lines:
        types = {"real": self._real, "index": "ptrdiff_t", "int32": "int32_t"}
        given = {"n": "ptrdiff_t ", "x": f"const {self._real} *restrict ", "y": f"{self._real} *restrict "}
        given["cells"] = "int32_t *restrict "
        arguments = ", ".join(given.get(name, "ptrdiff_t *restrict ") + name for name in routine.arguments)
        declared = []
        for kind, spelled in types.items():
            names = [name for name, own in routine.scalars.items() if own == kind]
            names += [f"{name}[{size}]" for name, (own, size) in routine.arrays.items() if own == kind]
            if names:
                declared += textwrap.wrap(f"{spelled} {', '.join(names)};", 110, subsequent_indent="    ")
        opening = f"{'EDDYFOLD_FINITE ' if routine.is_finite else ''}static void {routine.name}({arguments})"
        return [opening, "{", *indented(declared + routine.body), "}"]

    def _constant(self, name: str, values: Array) -> Lines:
        real = values.dtype.kind == "f"
        items = [f"{'-' * (v < 0)}{self.number(abs(v))}" if real else f"{v % 2**32:#x}" for v in values.tolist()]
        rows = textwrap.wrap(", ".join(items), 110, break_on_hyphens=False)
        return [f"static const {self._real if real else 'uint32_t'} {name}[{len(items)}] = {{", *indented(rows), "};"]

    def files(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine]) -> list[str]:
        name, real, (point, rows) = self.name, self._real, routines[-2:]
        count, arrays = ", &fallen" if "fallen" in rows.arguments else "", f"const {real} *x, {real} *y"
        counted = "    ptrdiff_t fallen = 0;\n    {}x, y" + count + ");\n    return ({})fallen;"
        public = {
            f"int {name}_point({arrays})": counted.format(f"{point.name}(", "int"),
            f"size_t {name}_count(size_t n, {arrays})": counted.format(f"{rows.name}((ptrdiff_t)n, ", "size_t"),
            f"void {name}(size_t n, {arrays})": f"    (void){name}_count(n, x, y);",
        }
        about = "\n".join(["/*", *(f" * {line}".rstrip() for line in interface.about), " */"])
        notes = (
            "One row. Returns 1 if the exact network gave the answer in place of a surrogate.",
            "n rows, one after the other. Returns how many fell back to the exact network.",
            "The same, without the count. x and y must not overlap. All three are thread-safe.",
        )
        header = [
            about,
            f"#ifndef EDDYFOLD_{name}_H\n#define EDDYFOLD_{name}_H\n\n#include <stddef.h>",
            f"enum {{ {name}_inputs = {interface.inputs}, {name}_outputs = {interface.outputs} }};",
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *(f"/* {note} */\n{signature};" for note, signature in zip(notes, public, strict=True)),
            "#ifdef __cplusplus\n}\n#endif\n\n#endif",
        ]
        sizes = {"bits": self.info.bits, "mantissa": self.info.nmant, "bias": self.bias, "suffix": self._suffix}
        width = f"static const volatile int {name}_width = {interface.width}; /* so that rows vectorise */"
        source = [
            about,
            _PRAGMA,
            "#include <math.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <string.h>",
            '#ifdef __cplusplus\n#define restrict __restrict\nextern "C" {\n#endif',
            _HELPERS.format(name=name, real=real, infinity=hex(self.infinity_bits), **sizes),
            *([width] if any("width" in routine.scalars for routine in routines) else []),
            *("\n".join(self._constant(*item)) for item in data.items()),
            *("\n".join(self.routine(routine)) for routine in routines),
            *(f"{signature}\n{{\n{body}\n}}" for signature, body in public.items()),
            "#ifdef __cplusplus\n}\n#undef restrict\n#endif",
        ]
        return ["\n\n".join(parts) + "\n" for parts in (source, header)]
