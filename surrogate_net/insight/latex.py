"""Equations as LaTeX, for amsmath and for matplotlib's mathtext. They are read from the text that `parse` takes.

A long sum or product is broken over lines, and a part that is too wide for one line gets a name and an equation.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.printing import Printer

WIDTH = 64  # of a line, in characters of average width
_SUM, _PRODUCT, _FRACTION, _ATOM = range(4)  # how tightly a piece binds
_BUILT_IN = ("exp", "log", "sin", "cos", "tanh", "min", "max")
_COMPARISONS = {ast.Lt: "<", ast.Gt: ">", ast.LtE: r"\leq", ast.GtE: r"\geq", ast.Eq: "="}
_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": r"\textless{}", ">": r"\textgreater{}"}
_ESCAPES |= {"|": r"\textbar{}", "−": "--", "–": "--"} | {mark: f"\\{mark}" for mark in "#$%&_{}"}
_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        re.findall(
            r"\w+",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi "
            "psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
        ),
        strict=True,
    )
)


class _Piece(NamedTuple):
    text: str
    width: float
    binds: int = _ATOM


def as_latex_text(words: str) -> str:
    """A letter that plain LaTeX may lack is given by its code point."""

    def letter(mark: str) -> str:
        if mark in _GREEK:
            return f"$\\{_GREEK[mark]}$"
        return _ESCAPES.get(mark, mark) if " " <= mark <= "~" else f"[U+{ord(mark):04X}]"

    return "".join(map(letter, " ".join(words.split())))


def symbol(name: str) -> str:
    """A letter, or a Greek letter's name, with any subscript. Any other name is set as text."""
    if match := re.fullmatch(r"([^\W\d_]+)(?:_([A-Za-z0-9]+)|([0-9]*))", name):
        letter, below = str(_GREEK.get(match[1], match[1])), match[2] or match[3]
        if letter in _GREEK.values() or re.fullmatch("[A-Za-z]", letter):
            below = below if len(below) < 3 or below.isdigit() else rf"\mathrm{{{below}}}"
            return ("\\" + letter if len(letter) > 1 else letter) + (f"_{{{below}}}" if below else "")
    parts = re.split(f"([{''.join(_GREEK)}])", name)
    return "".join(
        rf"{{\{_GREEK[part]}}}" if part in _GREEK else rf"\text{{{as_latex_text(part)}}}" for part in parts if part
    )


def _joined(pieces: Iterable[_Piece], between: str, binds: int) -> _Piece:
    texts, widths, _ = zip(*pieces, strict=True)
    return _Piece(between.join(texts), sum(widths) + 0.5 * len(widths), binds)


def _bracketed(piece: _Piece, needs: int = _ATOM + 1) -> _Piece:
    return piece if piece.binds >= needs else _Piece(rf"\left({piece.text}\right)", piece.width + 2.5)


class _Typesetter:
    def __init__(self, names: Mapping[str, str], spare: Iterator[str], width: float) -> None:
        self._names, self._spare, self._width = names, spare, width
        self.parts: list[tuple[str, ast.expr]] = []
        self.whole: ast.expr | None = None  # the side of an equation that is being set, which cannot be named again

    def name(self, key: str) -> _Piece:
        text = symbol(self._names.get(key, key))
        return _Piece(text, 1.1 * len(text[6:-1]) if r"\text" in text else 1.2 + 0.7 * len(text.partition("_")[2][2:]))

    def _within(self, node: ast.expr, room: float, needs: int = _SUM) -> _Piece:
        """The part itself if it has room, and otherwise a name for it."""
        known = len(self.parts)
        piece = self._piece(node, room)
        if piece.width <= room or node is self.whole or isinstance(node, ast.Name | ast.Constant):
            return _bracketed(piece, needs)
        del self.parts[known:]
        self.parts.append((next(self._spare), node))
        return self.name(self.parts[-1][0])

    def _factors(self, node: ast.expr) -> tuple[list[ast.expr], list[ast.expr]]:
        """Those above and those below the line."""
        if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div)):
            return [node], []
        (above, below), right = self._factors(node.left), self._factors(node.right)
        more, fewer = right if isinstance(node.op, ast.Mult) else right[::-1]
        return above + more, below + fewer

    def _product(self, nodes: list[ast.expr], room: float) -> list[_Piece]:
        """Each factor, with the sign that joins it to the one before."""
        pieces = [self._within(node, room - 4, _FRACTION if len(nodes) > 1 else _SUM) for node in nodes]
        for n, (text, width, binds) in enumerate(pieces[1:], 1):
            is_unclear = text[0].isdigit() or r"\text" in pieces[n - 1].text
            pieces[n] = _Piece((r"\cdot " if is_unclear else r"\, ") + text, width + is_unclear, binds)
        return pieces

    def chunks(self, node: ast.expr, room: float) -> list[_Piece]:
        """The pieces of a sum or a product, between which a line may break."""
        terms: list[tuple[bool, ast.expr]] = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            terms.insert(0, (isinstance(node.op, ast.Sub), node.right))
            node = node.left
        found: list[_Piece] = []
        for is_negative, term in [(False, node), *terms]:
            above, below = self._factors(term)
            if isinstance(above[0], ast.UnaryOp):
                is_negative, above[0] = is_negative != isinstance(above[0].op, ast.USub), above[0].operand
            if below:
                known = len(self.parts)
                over, under = (_joined(self._product(side, room), " ", _PRODUCT) for side in (above, below))
                pieces = [_Piece(rf"\frac{{{over.text}}}{{{under.text}}}", max(over.width, under.width), _FRACTION)]
                if pieces[0].width > room:
                    del self.parts[known:]
                    inverses = [ast.BinOp(ast.Constant(1), ast.Div(), factor) for factor in below]
                    pieces = self._product(above + inverses, room) if len(above + below) > 2 else pieces
            else:
                pieces = self._product(above, room)
                pieces[0] = _bracketed(pieces[0], _PRODUCT if is_negative else _SUM)
            sign = "- " if is_negative else "+ " if found else ""
            binds = _SUM if sign or terms else _PRODUCT if len(pieces) > 1 else pieces[0].binds
            pieces[0] = _Piece(sign + pieces[0].text, pieces[0].width + len(sign), binds)
            whole = _joined(pieces, " ", binds)
            found += [whole] if whole.width <= room - 3 else pieces
        return found

    def _piece(self, node: ast.expr, room: float) -> _Piece:
        match node:
            case ast.Name(id=key):
                return self.name(key)
            case ast.Constant(value=value):
                mantissa, _, exponent = repr(value).partition("e")
                text = mantissa.removesuffix(".0")
                if not exponent:
                    return _Piece(text, len(text))
                scale = f"10^{{{int(exponent)}}}"
                return _Piece(scale if text == "1" else rf"{text} \times {scale}", len(text) + 6, _FRACTION)
            case ast.BinOp(left=base, op=ast.Pow(), right=power) | ast.Call(ast.Name("power"), [base, power]):
                below, above = self._within(base, room - 6, _ATOM), self._within(power, room / 2)
                return _Piece(f"{below.text}^{{{above.text}}}", below.width + 0.75 * above.width, _FRACTION)
            case ast.Compare(left, [test], [right]):
                sides = [self._within(side, room / 2) for side in (left, right)]
                return _joined(sides, f" {_COMPARISONS[type(test)]} ", _SUM)
            case ast.Call(ast.Name(function), arguments):
                inner = _joined(
                    (self._within(argument, (room - len(function) - 3) / len(arguments)) for argument in arguments),
                    ", ",
                    _SUM,
                )
                if special := {"sqrt": r"\sqrt{{{}}}", "abs": r"\left|{}\right|"}.get(function := function.lower()):
                    return _Piece(special.format(inner.text), inner.width + 2, _ATOM - (function == "sqrt"))
                name = f"\\{function}" if function in _BUILT_IN else rf"\operatorname{{{as_latex_text(function)}}}"
                return _Piece(name + _bracketed(inner).text, inner.width + len(function) + 3, _FRACTION)
        pieces = self.chunks(node, room)
        return _joined(pieces, " ", pieces[0].binds)


def lines(pairs: Iterable[tuple[str, str]], names: Mapping[str, str], width: float = WIDTH) -> list[tuple[str, str]]:
    """The left and right of each line, for pairs of a name and its formula. `names` gives any others to show."""
    waiting = [(key, ast.parse(" ".join(text.split()), mode="eval").body) for key, text in pairs]
    nodes = (node for _, tree in waiting for node in ast.walk(tree))
    taken = {*names, *names.values(), *dict(waiting), *(node.id for node in nodes if isinstance(node, ast.Name))}
    width -= max(_Typesetter(names, iter(()), width).name(key).width for key, _ in waiting)
    setter = _Typesetter(names, (name for n in count(1) if not {name := f"A{n}", f"A_{n}"} & taken), width)
    found: list[tuple[str, str]] = []
    while waiting:
        key, node = waiting.pop(0)
        setter.whole = node
        left, right, used = setter.name(key).text, "=", 0.0
        for piece in setter.chunks(node, width):
            if used and used + piece.width > width:
                found.append((left, right))
                left, right, used = "", r"\quad " + ("{}" if piece.text[0] in "+-" else r"\times"), 3.0
                piece = piece._replace(text=piece.text.removeprefix(r"\cdot ").removeprefix(r"\, "))
            right, used = f"{right} {piece.text}", used + piece.width + 0.5
        found.append((left, right))
        waiting[:0], setter.parts = setter.parts, []
    return found


def equations_of(formula: Formula, inputs: Sequence[str], outputs: Sequence[str], digits: int) -> str:
    """Any formula, with its shared values named."""
    keys = [f"x{n}" for n in range(len(inputs))], [f"y{n}" for n in range(len(outputs))]
    prefix = next(letter for letter in "hgzvwk_" if not any(re.match(rf"{letter}_?\d", n) for n in (*inputs, *outputs)))
    pairs = formula.definitions(*keys, Printer(digits), prefix=prefix)
    return equations(pairs, dict(zip(keys[0] + keys[1], [*inputs, *outputs], strict=True)))


def equations(pairs: Iterable[tuple[str, str]], names: Mapping[str, str]) -> str:
    body = " \\\\\n".join(f"  {left} &{right}" for left, right in lines(pairs, names))
    return f"\\begin{{align*}}\n{body}\n\\end{{align*}}"
