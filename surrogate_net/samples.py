"""Rows of inputs to fit a surrogate on: from a file, or drawn from stated ranges."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from surrogate_net.arrays import Array, as_rows, require_finite
from surrogate_net.core.model import MAX_BYTES
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import read_text, reading
from surrogate_net.formats.weights import read_npz
from surrogate_net.network.network import AnyNetwork, Network
from surrogate_net.tables import column_key, read_table

_Table = tuple[Array, list[str]]  # with its columns' names, if it has any


def uniform_samples(
    network: AnyNetwork, ranges: Mapping[str, tuple[float, float]] | Sequence[tuple[float, float]], count: int = 100_000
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


def load_samples(path: Path | str, network: AnyNetwork, columns: Sequence[str] = ()) -> tuple[Array, AnyNetwork]:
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


def _pick(width: int, names: list[str], network: AnyNetwork, columns: Sequence[str]) -> list[int]:
    def find(name: str) -> int | None:
        found = [n for n, own in enumerate(names) if own == name]
        found = found or [n for n, own in enumerate(names) if own.lower() == name.lower()]
        found = found or [
            n for n, own in enumerate(names) if column_key(own) == name.lower() or own.lower() == column_key(name)
        ]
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


def _npy(path: Path, network: AnyNetwork, columns: Sequence[str]) -> _Table:
    try:
        return _matrix(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"not a whole .npy file of numbers ({error})") from None


def _npz(path: Path, network: AnyNetwork, columns: Sequence[str]) -> _Table:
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


def _text(path: Path, network: AnyNetwork, columns: Sequence[str]) -> _Table:
    """Only the columns that are picked are read, and need be numbers."""
    wanted = [column_key(name) for name in columns or network.input_names]
    table = read_table(read_text(path, MAX_BYTES), network.inputs, lambda name: column_key(name) in wanted)
    picked = _pick(len(table.columns), table.names, network, columns)
    if not columns and not set(wanted) <= set(map(column_key, table.names)):
        mentions = [re.search(rf"(?<!\w){re.escape(name)}(?!\w)", table.preamble.lower()) for name in wanted]
        places = [mention.start() for mention in mentions if mention]
        if len(places) == len(wanted) and places != sorted(places):
            raise InputError(
                "the text above the rows names the inputs in another order, but not as a header with one name for "
                "each column; mend it, or give the columns' numbers with --columns"
            )
    values = np.zeros((len(table.line_numbers), len(table.columns)))
    values[:, picked] = table.numbers(picked)
    return values, table.names
