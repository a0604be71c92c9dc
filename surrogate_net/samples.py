"""Rows of inputs to fit a surrogate on: from a file, or drawn from stated ranges."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from surrogate_net.arrays import Array, as_rows, require_finite
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import read_text, reading
from surrogate_net.formats.weights import read_npz
from surrogate_net.network.network import MAX_BYTES, Network

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_Table = tuple[Array, list[str]]  # with its columns' names, if it has any


def uniform_samples(
    network: Network, ranges: Mapping[str, tuple[float, float]] | Sequence[tuple[float, float]], count: int = 100_000
) -> Array:
    """Rows spread evenly over a (low, high) for each input: by name, in order, or one for them all."""
    if isinstance(ranges, Mapping):
        for name in ranges:
            if name not in network.input_names:
                raise unknown("input", name, network.input_names)
        if missing := [name for name in network.input_names if name not in ranges]:
            raise InputError(f"there is no range for {', '.join(missing)}")
        ranges = [ranges[name] for name in network.input_names]
    limits = as_rows(ranges, 2, "ranges")
    require_finite(limits, "ranges")
    if len(limits) not in (1, network.inputs) or np.any(limits[:, 0] > limits[:, 1]):
        raise InputError(f"give one range or {network.inputs}, each from low to high, not {limits.tolist()}")
    return np.random.default_rng(0).uniform(limits[:, 0], limits[:, 1], (count, network.inputs))


def load_samples(path: Path | str, network: Network, columns: Sequence[str] = ()) -> tuple[Array, Network]:
    """The rows in a .npy, .npz or text file, and the network, which takes the columns' names if it has none.

    Columns are matched to the inputs by name where both have names. `columns` picks them by name or number.
    """
    with reading(path):
        table, names = {".npy": _npy, ".npz": _npz}.get(Path(path).suffix.lower(), _text)(Path(path), network, columns)
        picked = _pick(table.shape[1], names, network, columns)
        rows = as_rows(table[:, picked], network.inputs, "samples")
        if not np.isfinite(rows).all():
            row, column = np.argwhere(~np.isfinite(rows))[0]
            raise InputError(f"data row {row + 1} has {rows[row, column]} for {network.input_names[column]}")
        return rows, network if network.has_input_names or not names else network.with_names([names[n] for n in picked])


def load_columns(path: Path | str, names: Sequence[str]) -> dict[str, Array]:
    """The columns with these names, from any file that `load_samples` reads."""
    rows, _ = load_samples(path, Network.random([len(names), 1]).with_names(names), names)
    return dict(zip(names, rows.astype(np.float64).T, strict=True))


def _pick(width: int, names: list[str], network: Network, columns: Sequence[str]) -> list[int]:
    def find(name: str) -> int | None:
        found = [n for n, own in enumerate(names) if own == name]
        found = found or [n for n, own in enumerate(names) if own.lower() == name.lower()]
        if len(found) > 1:
            raise InputError(f"several columns are called {name!r}")
        return found[0] if found else int(name) if name.isdecimal() and int(name) < width else None

    wanted = list(columns or network.input_names)
    if len(wanted) != network.inputs:
        raise InputError(f"the network has {network.inputs} inputs, and {len(wanted)} columns were chosen")
    found = [n for n in map(find, wanted) if n is not None]
    if len(found) == len(wanted):
        return found
    if columns or (names and network.has_input_names):
        missing = next(name for name in wanted if find(name) is None)
        hint = "" if columns else ". Use --columns"
        raise InputError(f"{unknown('column', missing, names or map(str, range(width)))}{hint}")
    if width != network.inputs:
        raise InputError(f"it has {width} columns for {network.inputs} inputs; choose them with --columns")
    return list(range(width))


def _matrix(array: Array) -> _Table:
    if array.dtype.names:
        return np.column_stack([array[name].ravel() for name in array.dtype.names]), list(array.dtype.names)
    return array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1), []


def _npy(path: Path, network: Network, columns: Sequence[str]) -> _Table:
    try:
        return _matrix(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"not a whole .npy file of numbers ({error})") from None


def _npz(path: Path, network: Network, columns: Sequence[str]) -> _Table:
    """An array for each input, or a table. Among several tables, only one may be as wide as the inputs."""
    arrays = read_npz(path)
    names = list(columns or network.input_names)
    tables = [name for name, array in arrays.items() if array.ndim > 1 and array.shape[-1] == network.inputs]
    if not set(names) <= set(arrays):
        if len(tables) > 1:
            raise InputError(f"any of {', '.join(tables)} could be the samples; save one alone, as a .npy file")
        if tables or len(arrays) == 1:
            return _matrix(arrays[(tables or list(arrays))[0]])
        names = list(arrays)
    if len({arrays[name].shape for name in names}) != 1:
        raise InputError(f"it holds neither a table of {network.inputs} columns nor an array of one shape for each")
    return np.column_stack([arrays[name].ravel() for name in names]), names


def _is_comment(line: str) -> bool:
    return "#" in line and bool(re.match(r"\s*#(?!DIV/0!|N/A|VALUE!|NUM!|REF!|NAME\?)", line))


def _text(path: Path, network: Network, columns: Sequence[str]) -> _Table:
    return text_table(read_text(path, MAX_BYTES), network.inputs, partial(_pick, network=network, columns=columns))


def text_table(text: str, needed: int, pick: Callable[[int, list[str]], list[int]]) -> _Table:
    """A table of at least `needed` columns. Only those that `pick(width, names)` lists are read, and need be numbers.

    The header is the line above the numbers with the most different cells, of those as wide. It may start with #.
    """
    lines = [(n, line) for n, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;|"')]
    last = next((line for _, line in reversed(lines) if re.search(r"\d", line) and not _is_comment(line)), "")
    words = last.replace("−", "-").split()
    spaced = len(words) > 1 and all(_NUMBER.fullmatch(word) and word == word.strip(",") for word in words)
    separator = next((mark for mark in ";\t|" + "," * (not spaced) if mark in last), None)

    def cells(line: str) -> list[str]:
        line = (line.lstrip("# ") if _is_comment(line) else line).replace("−", "-")
        parts = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()
        return [part.strip() for part in parts]

    def is_data(line: str) -> bool:
        found = [] if _is_comment(line) else [cell for cell in cells(line) if cell]
        if found == [str(n) for n in range(needed)] and line is lines[0][1]:
            return False  # the header that pandas gives unnamed columns
        return sum(bool(_NUMBER.fullmatch(cell)) for cell in found) >= min(needed, len(found) / 2) > 0

    first, width = next((n for n, (_, line) in enumerate(lines) if is_data(line)), len(lines)), len(cells(last))
    rows = [(number, cells(line)) for number, line in lines[first:] if not _is_comment(line)]
    if not rows:
        raise InputError("it holds no rows of numbers")
    for number, values in rows:
        if len(values) != width:
            raise InputError(f"line {number} has {len(values)} values, and the last has {width}")
    above = [found for _, line in lines[:first] if len(found := cells(line)) == width]
    header = max(above, key=lambda found: len(set(found) - {""}), default=[])
    # pandas gives its index no name.
    used = [n for n in range(width) if (not header or header[n]) and any(values[n] for _, values in rows)]
    names = [header[n] for n in used] if header and not all(header[n].isdecimal() for n in used) else []
    picked, table = pick(len(used), names), np.zeros((len(rows), len(used)))
    numbers = (_value(values[used[n]], number, separator) for number, values in rows for n in picked)
    table[:, picked] = np.fromiter(numbers, float).reshape(len(rows), len(picked))
    return table, names


def _value(text: str, line: int, separator: str | None) -> float:
    """A comma is a decimal mark. Where commas separate the values, one within quotes could also mark thousands."""
    if not _NUMBER.fullmatch(text) or (separator == "," and _THOUSANDS.fullmatch(text)):
        raise InputError(f"line {line}: {text!r} is not a plain number")
    return float(text.replace(",", "."))
