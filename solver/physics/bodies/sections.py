"""Airfoil sections of unit chord, as closed outlines: (points, 2)."""

import re
from pathlib import Path

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading, require_within

_MAX_BYTES = 1_000_000
_STARTS_WITH_DECIMAL = re.compile(r"\s*[-+]?\d*[.,]\d+[\s,;]")
# An empty row, a comment, or a station at which NACA's tables give dots for no ordinate.
_NO_POINT = re.compile(r"[\s,;\x1a]*|\s*#.*|\s*[\d.]+\s+\.{3,}\s*")


def naca(digits: str) -> Array:
    """Camber in percent, its place in tenths, and thickness in percent. The trailing edge is closed."""
    camber, place, thickness = int(digits[0]) / 100, int(digits[1]) / 10, int(digits[2:]) / 100
    if not thickness or (camber and not place):
        raise InputError(f"NACA {digits} has no thickness, or a camber with no place")
    x = (1 - np.cos(np.linspace(0, np.pi, 201))) / 2
    half = 5 * thickness * (0.2969 * np.sqrt(x) - 0.1260 * x - 0.3516 * x**2 + 0.2843 * x**3 - 0.1036 * x**4)
    reach = np.where(x < place, place, 1 - place)
    line, slope = camber * (1 - ((x - place) / reach) ** 2), -2 * camber * (x - place) / reach**2
    offset = half * 1j * np.exp(1j * np.arctan(slope))
    outline = np.concatenate([(x + 1j * line + offset)[::-1], (x + 1j * line - offset)[1:]])
    return np.column_stack([outline.real, outline.imag])


def _pair(line: str) -> list[float] | None:
    """Two numbers, between which a comma is a separator unless something else is. NACA's tables bracket some."""
    line = re.sub(r"\(([^()\s]+)\)", r"\1", line)
    parts = line.replace(";", " ").replace(", ", " ").replace(",\t", " ").split()
    parts = line.split(",") if len(parts) == 1 else [part.replace(",", ".") for part in parts]
    try:
        numbers = [float(re.sub("[dD]", "e", part)) for part in parts]
    except ValueError:
        return None
    return numbers if len(numbers) == 2 and np.isfinite(numbers).all() else None


def _starts_with_counts(points: Array) -> bool:
    """As in Lednicer's layout, where the nose comes next. A trailing edge in millimetres may be whole numbers too."""
    return bool(np.all((points[0] > 1.5) & (points[0] % 1 == 0)) and points[1, 0] < points[1:, 0].mean())


def _points(lines: list[str]) -> Array:
    """Text before the first point is a title, and after the last a note. Between them it would hide a point."""
    pairs = {number: pair for number, line in enumerate(lines) if (pair := _pair(line))}
    if len(pairs) < 5:
        raise InputError("it holds fewer than 5 points of an outline, as lines of two numbers in UTF-8 text")
    points, first, last = np.array(list(pairs.values())), min(pairs), max(pairs)
    # Next to an end that stops short of the trailing edge, a line that starts with a number is a damaged point.
    x = points[1:, 0] if _starts_with_counts(points) else points[:, 0]
    short = points[[0, -1], 0] < x.max() - 1e-3 * np.ptp(x)
    for number, line in enumerate(lines):
        beside = (number == first - 1 and number > 0 and short[0]) or (number == last + 1 and short[1])
        among = first < number < last or (beside and _STARTS_WITH_DECIMAL.match(line))
        if among and number not in pairs and not _NO_POINT.fullmatch(line):
            raise InputError(f"line {number + 1}: {line.strip()[:40]!r} is not a pair of numbers")
    return points


def read_section(path: Path) -> Array:
    """Selig's layout runs round from the trailing edge. Lednicer's counts each side, and runs both from the nose."""
    with reading(path):
        require_within(_MAX_BYTES, path.stat().st_size)
        # Titles and notes are not used, so their encoding does not matter.
        outline = _points(path.read_text("utf-8-sig", errors="replace").splitlines())
        if _starts_with_counts(outline):
            counts = outline[0]
            if counts.sum() != len(outline) - 1:
                raise InputError(f"it promises {counts[0]:.0f} + {counts[1]:.0f} points, and has {len(outline) - 1}")
            upper, lower = np.split(outline[1:], [int(counts[0])])
            outline = np.vstack([upper[::-1], lower])
        x = outline[:, 0]
        turns = np.count_nonzero(np.diff(np.sign(steps := np.diff(x))[np.abs(steps) > 1e-4 * np.ptp(x)]))
        if turns != 1:
            raise InputError("the points do not run once round the section, as in a Selig or a Lednicer file")
        if abs(x[0] - x[-1]) > 0.1 * np.ptp(x):
            raise InputError(f"the outline starts at x = {x[0]:g} and ends at {x[-1]:g}, so one side is cut short")
        return (outline - [x.min(), 0]) / np.ptp(x)
