"""Tables of numbers in text files. No row is dropped, and what could be read in two ways is refused."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

# These only tell data from text. `float` parses the numbers.
_NUMERIC = re.compile(r"[-+]?([.,]?\d[-+\d.,'_ ]*([ed][-+]?\d+)?|nan|inf|infinity)|\*+", re.IGNORECASE)
_MISSING = re.compile(r"|#?N/?A|#(DIV/0!|VALUE!|NUM!|REF!|NAME\?)")
_COMMENT = re.compile(r"\s*(#(?!DIV/0!|N/A|VALUE!|NUM!|REF!|NAME\?)|%|!|//)[#%!/ ]*")
_TECPLOT = re.compile(r"\s*(TITLE\s*=|VARIABLES\s*=|ZONE(\s+\w+\s*=|\s*$))", re.IGNORECASE)
_VARIABLES = re.compile(r'^[#%\s]*VARIABLES\s*=(\s*.*(\n\s*".*)*)', re.IGNORECASE | re.MULTILINE)
_UNIT = r"\s*(?:\[[^\]]*\]|\([^)]*\))"
_BARE_UNIT = re.compile(rf"{_UNIT}|\W*|\S*[/^]\S*|[kcmMG]?(m|s|g|K|Pa|N|J|W|Hz)")
_HEADING = re.compile(rf'"[^"]*"|[^\s\[(]*(?:{_UNIT})+\S*|\S+')
_SPELLING = str.maketrans(",dD", ".ee")  # decimal commas, and Fortran's exponents


class _Line(NamedTuple):
    number: int
    text: str


def column_key(name: str) -> str:
    """A column's name without its letter case or unit: "t" for "T [K]"."""
    return re.sub(rf"{_UNIT}$", "", name).lower()


@dataclass(frozen=True)
class TextTable:
    """Columns without any value are left out, and so is the index that pandas writes without a name."""

    names: list[str]  # empty if there is no header
    columns: list[tuple[str, ...]]
    line_numbers: list[int]
    separator: str | None
    preamble: str  # all the text above the rows

    def numbers(self, picked: Sequence[int], gaps: bool = False) -> Array:
        """These columns, side by side. With `gaps`, an empty cell gives NaN."""
        ambiguous = self._ambiguous_numbers()
        return np.column_stack([self._column(self.columns[n], ambiguous, gaps) for n in picked])

    def _ambiguous_numbers(self) -> re.Pattern[str] | None:
        """Numbers such as 101,325 or 101.325 in which the mark may group thousands, by the rest of the table."""
        cells = "\n".join("\n".join(column) for column in self.columns)
        if not (with_comma := re.findall(r"(?mi)^[-+]?\d*,\d+(?:[ed][-+]?\d+)?$", cells)):
            return None
        grouped = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
        has_points = re.search(r"(?mi)^[-+]?\d*\.\d*(?:[ed][-+]?\d+)?$", cells)
        has_decimal_commas = self.separator == ";" or not all(map(grouped.fullmatch, with_comma))
        return grouped if has_points or not has_decimal_commas else None

    def _column(self, cells: Sequence[str], ambiguous: re.Pattern[str] | None, gaps: bool) -> Array:
        values = []
        for number, cell in zip(self.line_numbers, cells, strict=True):
            if ambiguous and ambiguous.fullmatch(cell):
                raise InputError(
                    f"line {number}: {cell!r} is not a plain number, since its mark may group thousands; "
                    "save the table with decimal points and without grouping"
                )
            try:
                values.append(np.nan if gaps and _MISSING.fullmatch(cell) else float(cell.translate(_SPELLING)))
            except ValueError:
                raise InputError(f"line {number}: {cell!r} is not a plain number") from None
        return np.array(values)


def read_table(text: str, needed: int, is_wanted: Callable[[str], bool]) -> TextTable:
    """A table with at least `needed` columns of numbers. `is_wanted(name)` tells its header from titles and units."""
    lines = [_Line(n, line) for n, line in enumerate(text.replace("−", "-").splitlines(), 1) if line.strip(' \t,;|"')]
    if re.search(r"(?im)^[^#%]*\b(DATAPACKING|F)\s*=\s*(FE)?BLOCK", "\n".join(line.text for line in lines[:100])):
        raise InputError("it is a Tecplot file in BLOCK order; save it in POINT order")
    plain = [line for line in lines if not _COMMENT.match(line.text) and not _TECPLOT.match(line.text)]
    separator = _separator(next((line.text for line in reversed(plain) if re.search(r"\d", line.text)), ""))
    rows = [_cells(line.text, separator) for line in plain]
    if (first := _first_row(rows, needed, is_wanted)) is None:
        raise InputError("it holds no rows of numbers")
    rows, line_numbers = rows[first:], [line.number for line in plain[first:]]
    for number, cells in zip(line_numbers, rows, strict=True):
        if len(cells) != len(rows[-1]):
            raise InputError(f"line {number} has {len(cells)} values, and the last has {len(rows[-1])}")
    columns = list(zip(*rows, strict=True))
    filled = [n for n, column in enumerate(columns) if any(column)]
    preamble = "\n".join(line.text for line in lines if line.number < line_numbers[0])
    header = _header(list(_headers(preamble, separator, len(columns), filled)), is_wanted)
    used = [n for n in filled if not header or header[n]]
    names = [header[n] for n in used] if header and not all(header[n].isdecimal() for n in used) else []
    return TextTable(names, [columns[n] for n in used], line_numbers, separator, preamble)


def _separator(row: str) -> str | None:
    """None for spaces. A comma separates values unless spaces already part the row into numbers."""
    words = row.split()
    is_spaced = len(words) > 1 and all(_NUMERIC.fullmatch(word) and word == word.strip(",") for word in words)
    return next((mark for mark in (";\t|" if is_spaced else ";\t|,") if mark in row), None)


def _cells(line: str, separator: str | None) -> list[str]:
    try:
        parts = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()
    except csv.Error as error:
        raise InputError(f"not a table of text ({error})") from None
    return [part.strip() for part in parts]


def _first_row(rows: list[list[str]], needed: int, is_wanted: Callable[[str], bool]) -> int | None:
    """Where the data start. A damaged row counts as data, so that it is reported and not taken for a title."""

    def count(cells: list[str]) -> int:
        return sum(bool(cell and (_NUMERIC.fullmatch(cell) or _MISSING.fullmatch(cell))) for cell in cells)

    first = None
    for n, cells in enumerate(rows):
        numbers, given = count(cells), [cell for cell in cells if cell]
        if n == 0 and given == [str(column) for column in range(needed)]:
            continue  # the header that pandas gives unnamed columns
        if numbers >= min(needed, len(given)) > 0:
            return n if first is None else first
        if len(cells) == len(rows[-1]):
            if not numbers or any(is_wanted(cell) for cell in given if not _NUMERIC.fullmatch(cell)):
                first = None  # words and numbers above a header are a title, such as "Run 7"
            elif first is None:
                first = n
    return first


def _headers(preamble: str, separator: str | None, width: int, filled: list[int]) -> Iterator[list[str]]:
    """Each line that splits into a name for each column, in any way: its separator need not be the rows'."""
    if variables := _VARIABLES.search(preamble):
        preamble = " ".join(variables[1].split())
    for line in preamble.splitlines():
        text = line[mark.end() :] if (mark := _COMMENT.match(line)) else line
        ways = [_cells(text, own) for own in dict.fromkeys([separator, *",;\t|"]) if own and own in text]
        ways += [[name.strip('",') for name in _HEADING.findall(text)], re.split(r"\s{2,}", text.strip())]
        for names in ways:
            if len(names) == width:
                yield names
                break
            if len(names) == len(filled):
                placed = dict(zip(filled, names, strict=True))
                yield [placed.get(n, "") for n in range(width)]
                break


def _header(headers: list[list[str]], is_wanted: Callable[[str], bool]) -> list[str]:
    """The one with the most wanted names. Without any, the last with the most names that is not a line of units."""
    places = [{(n, column_key(name)) for n, name in enumerate(names) if name and is_wanted(name)} for names in headers]
    if most := max(map(len, places), default=0):
        best = [n for n, found in enumerate(places) if len(found) == most]
        if rival := next((headers[n] for n in best if places[n] != places[best[-1]]), None):
            raise InputError(f"either {' '.join(rival)!r} or {' '.join(headers[best[-1]])!r} could be its header")
        return headers[best[-1]]
    headers = [names for names in headers if not all(map(_BARE_UNIT.fullmatch, names))] or headers
    return max(reversed(headers), key=lambda names: len(set(names) - {""}), default=[])
