"""`export`: a network or a guarded surrogate as source code that depends on nothing."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from surrogate_net.errors import InputError, unknown
from surrogate_net.exporting.binding import FortranWithC
from surrogate_net.exporting.c import C
from surrogate_net.exporting.c_kernels import CKernels
from surrogate_net.exporting.code import Code
from surrogate_net.exporting.fortran import Fortran
from surrogate_net.exporting.fortran_kernels import FortranKernels
from surrogate_net.exporting.kernels import Kernels
from surrogate_net.exporting.language import Interface, Language
from surrogate_net.exporting.python import Python
from surrogate_net.exporting.routines import Routines, Wrapping
from surrogate_net.files import require_not_input, write_text
from surrogate_net.formats.loading import network_of
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate

LANGUAGES: dict[str, type[Language]] = {"c": C, "fortran": Fortran, "fortran+c": FortranWithC, "python": Python}
_KERNELS = {"c": CKernels, "fortran": FortranKernels, "fortran+c": CKernels, "python": Kernels}
MARK = "Written by eddyfold."
_PUBLIC_ARGUMENTS = {"n", "x", "y", "fallen"}
_SOURCE_SUFFIX = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|hh|hpp|inc|f|for|f\d\d|py)", re.IGNORECASE)


def _about(model: AnyNetwork | Surrogate | None, precision: str, notes: Sequence[str]) -> list[str]:
    """Users' text is cut down to characters that can end no comment."""
    paragraphs = [f"{MARK} It works in {precision}.", *notes]
    if model:
        paragraphs += [f"{model!r}.".replace("×", "x"), f"The network's SHA-256: {network_of(model).hash}"]
    if isinstance(model, Surrogate) and model.approximation:
        paragraphs.insert(-1, f"It is trusted in {model.approximation.guard}. Elsewhere the exact network answers.")
    safe = (re.sub(r"[^A-Za-z0-9 _.,:;%()'=+-]", "_", paragraph) for paragraph in paragraphs)
    return [line for paragraph in safe for line in textwrap.wrap(paragraph, 110)]


def columns_in_words(inputs: Sequence[str], outputs: Sequence[str]) -> list[str]:
    return [f"Inputs, in order: {', '.join(inputs)}", f"Outputs: {', '.join(outputs)}"]


def sources(
    model: AnyNetwork | Surrogate | None,
    path: Path,
    to: str,
    name: str,
    precision: str,
    notes: Sequence[str],
    wrapping: Wrapping | None = None,
) -> dict[Path, str]:
    """The text of the file, and of any header. With a `wrapping`, there need be no model."""
    if to not in LANGUAGES:
        raise unknown("language", to, LANGUAGES)
    if precision not in ("float64", "float32"):
        raise unknown("precision", precision, ("float64", "float32"))
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,45}", name):
        raise InputError(f"the name {name!r} must be a letter and then up to 45 letters, digits or underscores")
    kind, network = LANGUAGES[to], network_of(model) if model else None
    width, outputs = (network.inputs, network.outputs) if network else (0, 0)
    sizes = (wrapping.before.inputs, len(wrapping.after.expressions)) if wrapping else (width, outputs)

    interface = Interface(*sizes, _about(model, precision, notes))

    def written(called: str) -> Code:
        code, approximation = (
            Code(kind(called, precision)),
            model.approximation if isinstance(model, Surrogate) else None,
        )
        Routines(_KERNELS[to](code), network, approximation, wrapping)
        return code

    # A trial, with one number for each array, shows which words the code uses.
    code = written("_")
    text, *_ = code.lang.files(
        interface, {key: part.min(keepdims=True) for key, part in code.data.items()}, code.routines
    )
    local = {word for routine in code.routines for word in (*routine.arguments, *routine.scalars, *routine.arrays)}
    words = set(re.findall(kind.identifiers, re.sub(kind.comments, "", text).lower())) - (local - _PUBLIC_ARGUMENTS)
    if name in kind.reserved or name.lower() in words:
        raise InputError(f"the name {name!r} has a meaning in {to} or in the exported code; choose another")
    if path.suffix in kind.companions:
        raise InputError(f"{path}: the header goes here, and would replace another file; choose another path")
    paths = [path, *(path.with_name(path.stem + ending) for ending in kind.companions)]
    code = written(name)
    return dict(zip(paths, code.lang.files(interface, code.data, code.routines), strict=True))


def write_files(files: Mapping[Path, str], asked_for: Path) -> list[Path]:
    """Of the files that no export wrote, only source code at the path that was asked for may be replaced.

    So a model's own file is safe too, when the caller has loaded it.
    """
    require_not_input(*files)
    for path in files:
        if path == asked_for and _SOURCE_SUFFIX.fullmatch(path.suffix):
            continue
        if path.is_file() and path.stat().st_size and MARK.encode() not in path.read_bytes():
            raise InputError(f"{path}: the export goes here, and would replace another file; choose another path")
    for path, text in files.items():
        write_text(path, text)
    return list(files)


def export(
    model: AnyNetwork | Surrogate, path: Path | str, to: str, name: str, precision: str = "float64"
) -> list[Path]:
    """Write the functions `name` and `name_point` in "c", "fortran", "fortran+c" or "python". Returns the files."""
    notes = columns_in_words(network_of(model).input_names, network_of(model).output_names)
    return write_files(sources(model, Path(path), to, name, precision, notes), Path(path))
