"""Airfoil sections of unit chord, as closed outlines: (points, 2)."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import read_text, reading

_MAX_BYTES = 1_000_000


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
    """Two numbers, between which a comma is a separator unless something else is."""
    parts = line.replace(";", " ").replace(", ", " ").replace(",\t", " ").split()
    parts = line.split(",") if len(parts) == 1 else [part.replace(",", ".") for part in parts]
    try:
        numbers = [float(re.sub("[dD]", "e", part)) for part in parts]
    except ValueError:
        return None
    return numbers if len(numbers) == 2 and np.isfinite(numbers).all() else None


def read_section(path: Path) -> Array:
    """Selig's layout runs round from the trailing edge. Lednicer's counts each side, and runs both from the nose."""
    with reading(path):
        points: list[list[float]] = []
        for number, line in enumerate(read_text(path, _MAX_BYTES).splitlines(), 1):
            if pair := _pair(line):
                points.append(pair)
            elif points and line.strip(" \t,;\x1a") and not line.lstrip().startswith("#"):
                raise InputError(f"line {number}: {line.strip()[:40]!r} is not a pair of numbers")
        if len(points) < 5:
            raise InputError("it holds fewer than 5 points of an outline")
        outline = np.array(points)
        counts = outline[0]
        if np.all((counts > 1.5) & (counts % 1 == 0)):
            if counts.sum() != len(outline) - 1:
                raise InputError(f"it promises {counts[0]:.0f} + {counts[1]:.0f} points, and has {len(outline) - 1}")
            upper, lower = np.split(outline[1:], [int(counts[0])])
            outline = np.vstack([upper[::-1], lower])
        x = outline[:, 0]
        turns = np.count_nonzero(np.diff(np.sign(steps := np.diff(x))[np.abs(steps) > 1e-4 * np.ptp(x)]))
        if turns != 1 or abs(x[0] - x[-1]) > 0.1 * np.ptp(x):
            raise InputError("the points do not run once round the section, as in a Selig or a Lednicer file")
        return (outline - [x.min(), 0]) / np.ptp(x)
