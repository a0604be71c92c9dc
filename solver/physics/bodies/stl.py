"""The triangles in an STL file."""

from pathlib import Path

import numpy as np
from trimesh.exchange.stl import HeaderError, load_stl_binary

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import require_within

# As text, a triangle takes up to 350 bytes.
_MAX_BYTES, _MAX_TRIANGLES = 1_000_000_000, 4_000_000


def _text_corners(path: Path) -> Array:
    """Line by line, since trimesh holds several copies of the text and drops a last solid that is cut short.

    The names of solids are not used, so their encoding does not matter.
    """
    corners, keyword = [], ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            keyword = line.lstrip(" \t\r\n\0\x1a")[:8].lower() or keyword
            if keyword.startswith("vertex") and line.strip():
                corners.append(line)
    if keyword != "endsolid" or not corners or len(corners) % 3:
        raise InputError("not a whole STL file")
    return np.loadtxt(corners, usecols=(1, 2, 3))


def read_triangles(path: Path) -> Array:
    """Of all the file's solids: (triangles, corners, 3)."""
    require_within(_MAX_BYTES, path.stat().st_size)
    try:
        with path.open("rb") as file:
            corners = load_stl_binary(file).get("vertices", ())
    except HeaderError:  # which is how a text file is told from a binary one
        corners = _text_corners(path)
    if not 0 < len(corners) <= 3 * _MAX_TRIANGLES:
        raise InputError(f"it has {len(corners) // 3:,} triangles, and must have from 1 to {_MAX_TRIANGLES:,}")
    if not np.isfinite(corners).all():
        raise InputError("a vertex is not finite")
    return np.asarray(corners, float).reshape(-1, 3, 3)
