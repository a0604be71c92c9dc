"""The mathematical labels of quantities, and of formulas in them."""

import re
from collections.abc import Collection

from matplotlib.mathtext import MathTextParser

from solver.studies.plotting.panels import plain

_SYMBOLS = {
    "speed": r"|\mathbf{u}|",
    "tke": "k",
    "nu": r"\nu",
    "nu_t": r"\nu_t",
    "vorticity": r"|\omega|",
    "strain": "|S|",
    "q_criterion": "Q",
    "cf": "C_f",
    "cp": "C_p",
    "y_plus": "y^+",
    "tau_w": r"\tau_w",
    "wall_shear": r"\bar{\tau}_w",
    "time": "t",
}
_PATTERNS = {
    r"[uvwpxyz]": r"\g<0>",
    r"([uvw])([uvw])": r"\\langle \1'\2' \\rangle",
    r"([uvw])([uvw])_model": r"\\langle \1'\2' \\rangle_\\mathrm{sgs}",
    r"([uvw])_rms": r"\1_\\mathrm{rms}",
    r"(omega|tau)_([xyz]+)": r"\\\1_{\2}",
    r"d([uvw])d([xyz])": r"\\partial \1/\\partial \2",
}


def _symbol(name: str, averaged: Collection[str]) -> str:
    found = (match.expand(symbol) for pattern, symbol in _PATTERNS.items() if (match := re.fullmatch(pattern, name)))
    symbol = _SYMBOLS.get(name) or next(found, r"\mathrm{" + name.replace("_", r"\ ") + "}")
    return rf"\langle {symbol} \rangle" if name in averaged else symbol


def label_of(formula: str, averaged: Collection[str] = ()) -> str:
    """The `averaged` names are set in angle brackets."""
    if not re.fullmatch(r"[\w+\-*/()., ]+", formula, re.ASCII):
        return plain(formula)
    formula = re.sub(r"(\w+) *\*\*", r"{\1}**", formula)  # a symbol may have a superscript of its own
    text = re.sub(r"\b[A-Za-z_]\w*", lambda match: _symbol(match[0], averaged), formula)
    text = re.sub(r"\*\* *([\d.]+)", r"^{\1}", re.sub(r"\\mathrm\{sqrt\}\(([^()]*)\)", r"\\sqrt{\1}", text))
    return own_label("$" + text.replace("**", r"\wedge ").replace("*", r"\,") + "$")


def own_label(text: str) -> str:
    """A label that a user gives, in which valid mathematics between dollar signs is typeset."""
    try:
        MathTextParser("path").parse(text)
    except ValueError, RecursionError:
        return plain(text)
    return text
