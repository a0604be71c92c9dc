"""The compiled passes that transforms are made of. Each works on a line of vectors, so each lane is a line.

A pass is `run(a, a_step, b, b_step, size, count, weights)`, which reads vector n at a[n * a_step] and writes it
at b[n * b_step]. Passes are compiled one by one and called by address, so a new size compiles little or nothing.
"""

import math
from collections.abc import Sequence
from functools import cache

from solver.backends.cpu.source import grid_lanes
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.python import NumbaPrinter, block, define
from surrogate_net.symbolic.expr import ZERO, Expr, Operand, total, variable

Complex = tuple[Expr, Expr]
_ARGUMENTS = "a", "a_step", "b", "b_step", "size", "count", "weights"
_PARTS = "a_part, b_part = count * a_step, count * size * b_step"
TILE = 8  # a product sums so many rows at once, which keeps the multipliers busy


def _turned(z: Complex, cos: Operand, sin: Operand) -> Complex:
    """z (cos − i sin)."""
    return z[0] * cos + z[1] * sin, z[1] * cos - z[0] * sin


def _angle(turns: float) -> list[float]:
    """Its cosine and sine, with zeros that are exact."""
    return [x * (abs(x) > 1e-9) for x in (math.cos(2 * math.pi * turns), math.sin(2 * math.pi * turns))]


def _fourier(z: Sequence[Complex]) -> list[Complex]:
    """The discrete Fourier transform as straight-line code, by Cooley and Tukey's recursion."""
    n, out = len(z), list(z)
    radix = next(p for p in range(2, n + 1) if n % p == 0)
    if radix < n:
        parts = [_fourier(z[r::radix]) for r in range(radix)]
        for k in range(n // radix):
            out[k :: n // radix] = _fourier([_turned(part[k], *_angle(r * k / n)) for r, part in enumerate(parts)])
        return out
    if n == 2:
        return [(z[0][0] + z[1][0], z[0][1] + z[1][1]), (z[0][0] - z[1][0], z[0][1] - z[1][1])]
    for k in range(n // 2 + 1):  # opposite terms and opposite results share their products
        angles = {r: _angle(r * k / n) for r in range(1, n // 2 + 1)}
        even = [total([z[0][c], *((z[r][c] + z[-r][c]) * cos for r, (cos, _) in angles.items())]) for c in (0, 1)]
        odd = [total((z[r][c] - z[-r][c]) * sin for r, (_, sin) in angles.items()) for c in (0, 1)]
        out[k], out[-k] = (even[0] + odd[1], even[1] - odd[0]), (even[0] - odd[1], even[1] + odd[0])
    return out


class _Writer:
    def __init__(self, precision: str) -> None:
        self.printer, self.lanes = NumbaPrinter(precision), grid_lanes(precision)

    def read(self, place: str) -> Expr:
        return variable(f"load(a, {place}, {self.lanes})")

    def write(self, results: dict[str, Expr]) -> list[str]:
        """All is read first, so `b` may be `a`."""
        lines, values = self.printer.vectors(list(results.values()), str, self.lanes)
        lines += [f"y{n} = {value}" for n, value in enumerate(values)]
        return lines + [f"store(b, {place}, y{n})" for n, place in enumerate(results)]

    def plain(self, radix: int) -> list[str]:
        """Mode 0 of `radix` interleaved Hartley transforms of this size gives every size-th mode of a longer one."""
        modes, results = _fourier([(self.read(f"s * a_step + {r} * a_part"), ZERO) for r in range(radix)]), {}
        for q, (real, imaginary) in enumerate(modes[: radix // 2 + 1]):
            results[f"s * b_step + {-q % radix} * b_part"] = real + imaginary
            results[f"s * b_step + {q} * b_part"] = real - imaginary
        return [_PARTS, *block("for s in range(count)", self.write(results))]

    def twisted(self, radix: int) -> list[str]:
        """Their modes k and size − k give all the others. `weights` has a cosine and a sine for each k and part."""
        z = [(self.read(f"a_up + {r} * a_part"), self.read(f"a_down + {r} * a_part")) for r in range(radix)]
        for r in range(1, radix):
            z[r] = _turned(z[r], *(variable(f"weights[at({2 * radix} * k + {2 * r + c})]") for c in (0, 1)))
        results: dict[str, Expr] = {}
        for q, (real, imaginary) in enumerate(_fourier(z)):
            results |= {f"b_up + {q} * b_part": real, f"b_down + {radix - 1 - q} * b_part": imaginary}
        butterfly = [
            f"a_up, a_down = ({radix} * count * k + s) * a_step, ({radix} * count * (size - k) + s) * a_step",
            "b_up, b_down = (count * k + s) * b_step, (count * (size - k) + s) * b_step",
            *self.write(results),
            "k, s = k + (s + 1 == count), (s + 1) * (s + 1 < count)",  # two loops would spend their time on addresses
        ]
        return [_PARTS, "k, s = 1, 0", *block("for _ in range(size // 2 * count)", butterfly)]

    def product(self, shared: int) -> list[str]:
        """Each of `count` interleaved lines times a matrix, which they share or not, stored TILE rows at a time."""
        sums = [f"y{n}" for n in range(TILE)]
        terms = [f"{y} = {y} + weights[at(w + {n})] * x" for n, y in enumerate(sums)]
        tile = [
            f"{' = '.join(sums)} = {self.printer.broadcast('0', self.lanes)}",
            *block(
                "for r in range(size)", [f"x = {self.read('(s + count * r) * a_step').value}", *terms, f"w += {TILE}"]
            ),
        ]
        for n, y in enumerate(sums):
            tile += block(f"if q + {n} < size", [f"store(b, (s + count * (q + {n})) * b_step, {y})"])
        line = [*["w = 0"] * shared, *block(f"for q in range(0, size, {TILE})", tile)]
        return ["w = 0", *block("for s in range(count)", line)]

    def pairs(self, _: int) -> list[str]:
        """`weights` has `count` rows: two places to read, two to write, and the 2 × 2 matrix between them."""
        entries = [f"weights[at(8 * s + {n})]" for n in range(8)]
        x, y = (self.read(f"int({entry}) * a_step") for entry in entries[:2])
        results = {
            f"int({entries[2 + n]}) * b_step": x * variable(entries[4 + 2 * n]) + y * variable(entries[5 + 2 * n])
            for n in (0, 1)
        }
        return block("for s in range(count)", self.write(results))


@cache
def address(kind: str, number: int, precision: str) -> int:
    """Of the compiled pass that the method `kind` of `_Writer` describes."""
    writer, pointer = _Writer(precision), f"CPointer({precision})"
    decorator = f"cfunc('void({pointer}, intp, {pointer}, intp, intp, intp, {pointer})')"
    function = define(decorator, "run", _ARGUMENTS, getattr(writer, kind)(number))
    imports = ["from surrogate_net.codegen.runtime import cfunc"]
    source = writer.printer.module(f"A {kind} pass of a transform, in {precision}.", [function], imports)
    return int(load_module("pass", source).run.address)
