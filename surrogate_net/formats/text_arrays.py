"""Arrays that have a file each, in text or .npy, and folders of them. An array takes its file's name."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_BYTES
from surrogate_net.errors import InputError
from surrogate_net.files import naming, note_input, read_text, require_within
from surrogate_net.formats.weights import Weights, matches
from surrogate_net.tables import read_table

_SUFFIXES = (".dat", ".txt", ".csv", ".tsv", ".npy")
_SHAPE = re.compile(r"\s*([1-9]\d*)(?:[ \t,;]+([1-9]\d*))?[ \t,;]*\n")
_FOAM_EXTRAS = re.compile(r"/\*.*?(\*/|\Z)|FoamFile\s*\{[^}]*(\}|\Z)|//[^\n]*", re.DOTALL)


def read_array(path: Path) -> Array:
    """Text is a table, or an OpenFOAM list. A first line of one or two whole numbers is its shape, if they fit."""
    if path.suffix.lower() == ".npy":
        require_within(MAX_BYTES, path.stat().st_size)
        try:
            return np.array(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, EOFError) as error:
            raise InputError(f"not a whole .npy file of numbers ({error})") from None
    text = read_text(path, MAX_BYTES)
    if re.match(r"[\s\d]*\(", listed := _FOAM_EXTRAS.sub("", text)):
        text = re.sub(r"[();]", "\n", listed)
    if header := _SHAPE.match(text):
        shape, rest = [int(size) for size in header.groups() if size], text[header.end() :]
        if rest.strip():
            values = _table("\n" * header[0].count("\n") + rest)
            if values.size == math.prod(shape):
                return values.reshape(shape)
            if re.search(r"\d\.\d", rest) and (header[2] or values.shape[1] > 1):
                raise InputError(f"its first line gives the shape {tuple(shape)}, but {values.size} numbers follow")
    return _table(text)


def _table(text: str) -> Array:
    """Every number below the titles and names, but for the labels that pandas gives to rows and columns."""
    text = re.sub(r"(?m)^[ \t]*0[ \t]*$", "0.0", text)  # a lone 0 is a value, and not a column's label
    named = read_table(text, 1, lambda name: False)
    lines, first = text.splitlines(), named.line_numbers[0] - 1
    table = read_table("\n" * first + "\n".join(lines[first:]), 1, lambda name: False)
    labels = [column[0] for column in table.columns if column[0]]
    if len(table.line_numbers) > 1 and len(labels) > 2 and labels == [str(n) for n in range(len(labels))]:
        table = read_table(text, len(labels), lambda name: False)
    elif named.columns == table.columns[1:]:
        table = named
    return table.numbers(range(len(table.columns)))


def read_folder(folder: Path, ignore: Sequence[str]) -> Weights:
    files = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in _SUFFIXES and path.is_file()]
    files = [path for path in files if not matches(path.stem.lower(), (".*", "readme*", "licen[cs]e*"))]
    files = [path for path in files if not matches(path.stem, ignore) and not matches(path.name, ignore)]
    if not files:
        raise InputError(f"this folder holds no arrays in {', '.join(_SUFFIXES)} files; name the model's file")
    require_within(MAX_BYTES, sum(path.stat().st_size for path in files))
    arrays: dict[str, Array] = {}
    for path in files:
        note_input(path)
        with naming(path.name):
            if path.stem in arrays:
                raise InputError("another file has the same name before its suffix; leave one out with `ignore`")
            arrays[path.stem] = np.atleast_1d(read_array(path).squeeze())
    return Weights(arrays)
