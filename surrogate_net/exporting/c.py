"""C99, with a header that C++ can include. Its kernels, in `templates`, use vector extensions where there are any."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import ClassVar

import jinja2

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

_KEYWORDS = """alignas alignof and asm auto bool break case catch char class compl concept const constexpr continue
    decltype default delete do double else enum explicit export extern false float for friend goto if inline int long
    main mutable namespace new noexcept not nullptr operator or private protected public register requires restrict
    return short signed sizeof static struct switch template this throw true try typedef typeid typename union
    unsigned using virtual void volatile while xor abs div exit free index j0 j1 jn nan read round select signal time
    write y0 y1 yn atof atoi atol calloc getenv labs qsort rand random realloc srand system"""

_OWN = ("max_or_first", "min_or_first", "select", "floor", "nearest", "two_to_nearest", "or_nan", "sqrt")
_LIBRARY = {"log": "a", "log1p": "a", "sin": "a", "cos": "a", "power": "ab"}  # with the names of their arguments


class C(Language):
    companions: ClassVar[tuple[str, ...]] = (".h",)
    reserved = frozenset([*_KEYWORDS.split(), *dir(math)])
    vectorise_first = ("EDDYFOLD_SHORT_LOOP",)
    comments = r"(?s)/\*.*?\*/"
    identifiers = r"\b[a-z]\w*(?=\()|\b[a-z]\w*_t\b|\b(?:x|y|n|fallen)\b"

    def __init__(self, name: str, precision: str) -> None:
        super().__init__(name, precision)
        self.real, self._suffix = ("float", "f") if precision == "float32" else ("double", "")
        self.lanes = f"{name}_LANES"
        if self.kind == "real":
            self.vectors = _Vectors(name, precision)

    def number(self, value: float) -> str:
        return self.figure(value) + self._suffix

    def _library_name(self, name: str) -> str:
        return {"abs": "fabs", "power": "pow"}.get(name, name) + self._suffix

    def spell(self, name: str, args: Sequence[str]) -> str:
        casts = {"whole": "(int32_t)", "real": f"({self.real})"}
        spelled = f"{self.name}_{name}" if name in _OWN else casts.get(name) or self._library_name(name)
        return f"{spelled}({', '.join(args)})"

    def assign(self, target: str, value: str) -> str:
        return f"{target} = {value};"

    def call(self, name: str, *arguments: str) -> str:
        return f"{super().call(name, *arguments)};"

    def tail(self, array: str, index: str | int) -> str:
        return f"{array} + {index}" if index else array

    def held(self, value: str, last: int) -> str:
        return f"{self.name}_held((uint32_t)(int32_t)({value}), {last})"

    def choose(self, condition: str, a: str, b: str) -> str:
        return f"({condition} ? {a} : {b})"

    def least(self, a: str, b: str | int) -> str:
        return f"{self.name}_least({a}, {b})"

    def gap(self, array: str) -> str:
        return f"(ptrdiff_t)((0 - (uintptr_t){array}) % {LINE_BYTES}/sizeof *{array})"

    def loop(self, index: str, count: str | int, body: Lines, step: str | int = 1, first: str | int = 0) -> Lines:
        advance = f"{index}++" if step == 1 else f"{index} += {step}"
        directive = self.vectorise_first if (count, step) == (f"{self.name}_LANES", 1) else ()
        return [*directive, f"for ({index} = {first}; {index} < {count}; {advance}) {{", *indented(body), "}"]

    def when(self, condition: str, body: Lines, otherwise: Sequence[str] = ()) -> Lines:
        return [
            f"if ({condition}) {{",
            *indented(body),
            *(["} else {", *indented(otherwise)] if otherwise else []),
            "}",
        ]

    def _routine(self, routine: Routine) -> Lines:
        types = {"real": self.real, "vector": f"{self.name}_vector", "index": "ptrdiff_t", "int32": "int32_t"}

        def argument(name: str) -> str:
            if name == "n":
                return "ptrdiff_t n"
            kind, is_written = ARRAYS[name.rstrip("0123456789")]
            return f"{'' if is_written else 'const '}{types[kind]} *restrict {name}"

        declared, ending = [], []
        for kind, spelled in types.items():
            if names := [name for name, own in routine.scalars.items() if own == kind]:
                declared += textwrap.wrap(f"{spelled} {', '.join(names)};", 110, subsequent_indent="    ")
        for name, (kind, size) in routine.arrays.items():
            if name in self.on_heap(routine):
                declared += [f"{self.real} *{name} = ({self.real} *)malloc({size}*sizeof *{name});"]
                declared += [f"if (!{name}) abort();"]
                ending.append(f"free({name});")
            else:
                declared.append(f"EDDYFOLD_ALIGNED {types[kind]} {name}[{size}];")
        opening = f"static void {routine.name}({', '.join(map(argument, routine.arguments))})"
        return [opening, "{", *indented(declared + routine.body + ending), "}"]

    def _constant(self, name: str, values: Array) -> Lines:
        """A line of zeros follows, so that a vector may be read from any place."""
        real = values.dtype.kind == "f"
        items = [text + self._suffix for text in self.figures(values)] if real else list(map(str, values.tolist()))
        rows = [", ".join(items[n : n + 8]) + "," for n in range(0, len(items), 8)]
        kind = f"static const EDDYFOLD_ALIGNED {self.real if real else 'int32_t'}"
        return [f"{kind} {name}[{len(items) + self.line}] = {{", *indented(rows), "};"]

    def _kernels(self, code: str) -> list[str]:
        """The helpers that the code calls. A template has NAME, REAL and BITS for this export's own."""
        name, loader = self.name, jinja2.PackageLoader(__package__, "templates")
        templates = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)
        library = {op: (self._library_name(op), names) for op, names in _LIBRARY.items() if f"_v_{op}(" in code}
        values = {"bits": self.info.bits, "mantissa": self.info.nmant, "bias": self.bias, "f": self._suffix}
        values |= {"infinity": hex(self.infinity_bits), "own": _OWN, "library": library}
        values["has_integers"] = f"{name}_integer_sums(" in code
        files = ["scalars.c", "vectors.c"]
        if values["has_integers"] or f"{name}_real_sums(" in code:
            files.append("layers.c")
        words = {"NAME": name, "REAL": self.real, "BITS": f"uint{self.info.bits}_t"}
        texts = (templates.get_template(file).render(values).strip() for file in files)
        return [re.sub(r"\b(NAME(?=_)|REAL\b|BITS\b)", lambda word: words[word[0]], text) for text in texts]

    def source(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine], public: Lines) -> str:
        code = ["\n".join(self._routine(routine)) for routine in routines]
        parts = [
            _about(interface),
            *self._kernels("".join(code)),
            *("\n".join(self._constant(*item)) for item in data.items()),
            *code,
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *public,
            "#ifdef __cplusplus\n}\n#undef restrict\n#endif",
        ]
        return "\n\n".join(parts) + "\n"

    def files(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine]) -> list[str]:
        name, (point, rows), arrays = self.name, routines[-2:], f"const {self.real} *x, {self.real} *y"
        counted = "    ptrdiff_t fallen = 0;\n    {}x, y, &fallen);\n    return ({})fallen;"
        public = {
            f"int {name}_point({arrays})": counted.format(f"{point.name}(", "int"),
            f"size_t {name}_count(size_t n, {arrays})": counted.format(f"{rows.name}((ptrdiff_t)n, ", "size_t"),
            f"void {name}(size_t n, {arrays})": f"    (void){name}_count(n, x, y);",
        }
        notes = (
            "One row. Returns 1 if the exact network gave the answer in place of a surrogate.",
            "n rows, one after the other. Returns how many fell back to the exact network.",
            "The same, without the count. x and y must not overlap. All three are thread-safe.",
        )
        header = [
            _about(interface),
            f"#ifndef EDDYFOLD_{name}_H\n#define EDDYFOLD_{name}_H\n\n#include <stddef.h>",
            f"enum {{ {name}_inputs = {interface.inputs}, {name}_outputs = {interface.outputs} }};",
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            *(f"/* {note} */\n{signature};" for note, signature in zip(notes, public, strict=True)),
            "#ifdef __cplusplus\n}\n#endif\n\n#endif",
        ]
        defined = [f"{signature}\n{{\n{body}\n}}" for signature, body in public.items()]
        return [self.source(interface, data, routines, defined), "\n\n".join(header) + "\n"]


class _Vectors(C):
    """Arithmetic mixes vectors and numbers freely, but a function takes only vectors."""

    kind = "vector"

    def __init__(self, name: str, precision: str) -> None:
        super().__init__(name, precision)
        self.step = f"{name}_WIDTH"

    def splat(self, value: str) -> str:
        return f"{self.name}_splat({value})"

    def _as_vector(self, text: str) -> str:
        return self.splat(text) if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?f?", text) else text

    def spell(self, name: str, args: Sequence[str]) -> str:
        return f"{self.name}_v_{name}({', '.join(map(self._as_vector, args))})"

    def load(self, array: str, index: str, count: str | None = None) -> str:
        place = self.tail(array, index)
        return f"{self.name}_load_some({place}, {count})" if count else f"{self.name}_load({place})"

    def store(self, array: str, index: str, value: str, count: str | None = None) -> str:
        arguments = [self.tail(array, index), *([count] if count else []), self._as_vector(value)]
        return self.call(f"{self.name}_store{'_some' if count else ''}", *arguments)


def _about(interface: Interface) -> str:
    return "\n".join(["/*", *(f" * {line}".rstrip() for line in interface.about), " */"])
