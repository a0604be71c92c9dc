"""`export`: a network or a guarded surrogate as source code that depends on nothing."""

from __future__ import annotations

import re
import textwrap
from pathlib import Path

from surrogate_net.errors import InputError, unknown
from surrogate_net.exporting.c import C
from surrogate_net.exporting.fortran import Fortran
from surrogate_net.exporting.language import Interface, Language
from surrogate_net.exporting.python import Python
from surrogate_net.exporting.routines import Routines
from surrogate_net.files import write_text
from surrogate_net.formats.loading import network_of
from surrogate_net.network.network import Network
from surrogate_net.simplifier.surrogate import Surrogate

LANGUAGES: dict[str, type[Language]] = {"c": C, "fortran": Fortran, "python": Python}
_MARK = "Written by eddyfold."


def _about(model: Network | Surrogate, precision: str) -> list[str]:
    """Users' text is cut down to characters that can end no comment."""
    network = network_of(model)
    paragraphs = [
        _MARK,
        f"{model!r}; in {precision}.".replace("×", "x"),
        f"Inputs, in order: {', '.join(network.input_names)}",
        f"Outputs: {', '.join(network.output_names)}",
        f"The network's SHA-256: {network.hash}",
    ]
    if isinstance(model, Surrogate) and model.shortcut:
        paragraphs.insert(2, f"It is trusted in {model.shortcut.guard}. Elsewhere the exact network answers.")
    safe = (re.sub(r"[^A-Za-z0-9 _.,:;%()'+-]", "_", paragraph) for paragraph in paragraphs)
    return [line for paragraph in safe for line in textwrap.wrap(paragraph, 110)]


def export(model: Network | Surrogate, path: Path | str, to: str, name: str, precision: str = "float64") -> list[Path]:
    """Write the functions `name` and `name_point` in "c", "fortran" or "python". Returns the files; C has a header."""
    if to not in LANGUAGES:
        raise unknown("language", to, LANGUAGES)
    if precision not in ("float64", "float32"):
        raise unknown("precision", precision, ("float64", "float32"))
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise InputError(f"the name {name!r} must be a letter and then up to 39 letters, digits or underscores")
    kind, network, path = LANGUAGES[to], network_of(model), Path(path)

    def texts(called: str) -> list[str]:
        language = kind(called, precision)
        code = Routines(language, network, model.shortcut if isinstance(model, Surrogate) else None)
        interface = Interface(network.inputs, network.outputs, _about(model, precision))
        return language.files(interface, code.data, code.routines)

    words = re.findall(r"\b[a-z]\w*", re.sub(kind.comments, "", texts("_")[0]).lower())
    if name in kind.reserved or name.lower() in words:
        raise InputError(f"the name {name!r} has a meaning in {to} or in the exported code; choose another")
    paths = [path, *(path.with_suffix(suffix) for suffix in kind.header_suffixes)]
    for header in paths[1:]:
        if header == path or (header.exists() and _MARK.encode() not in header.read_bytes()):
            raise InputError(f"{header}: the header goes here, and would replace another file; choose another path")
    for target, text in zip(paths, texts(name), strict=True):
        write_text(target, text)
    return paths
