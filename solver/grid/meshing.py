"""The grid that a case asks for."""

import numpy as np

from solver.case.case import Case
from solver.case.domain import Stretch
from solver.case.values import formula_in
from solver.grid.grid import AXES, AXIS_NAMES, Grid
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.symbolic.evaluate import evaluate

MAX_STRETCHED_CELLS = 4096  # its transform is a dense matrix


def _growing(length: float, count: int, width: float) -> Array:
    """`count` widths that fill `length`, each a fixed factor larger than the last, starting from `width`."""
    powers, low, high = np.arange(1, count + 1), -50.0, 50.0
    for _ in range(80):
        rate = (low + high) / 2
        low, high = (rate, high) if np.logaddexp.reduce(rate * powers) < np.log(length / width) else (low, rate)
    widths = np.exp(rate * powers)
    return widths * length / widths.sum()


def _fine_stretch(fine: tuple[float, float], share: float, start: float, end: float, count: int) -> Array:
    inner, sides = round(share * count), [fine[0] - start, end - fine[1]]
    sides = [side if abs(side) > 1e-9 * (end - start) else 0.0 for side in sides]
    if min(sides) < 0 or fine[0] >= fine[1] or not any(sides):
        raise InputError(f"`fine` must be a part of the axis, which runs from {start:g} to {end:g}")
    outer = count - inner
    splits = [n for n in range(outer + 1) if (n > 0) == (sides[0] > 0) and (n < outer) == (sides[1] > 0)]
    if not inner or not splits:
        raise InputError(f"a share of {share:g} of {count} cells leaves none for a part of the axis")
    width = (fine[1] - fine[0]) / inner

    def around(below: int) -> list[Array]:
        return [
            _growing(side, n, width) if n else np.zeros(0)
            for side, n in zip(sides, (below, outer - below), strict=True)
        ]

    # The cells are shared so that the two sides grow about as fast.
    below, above = around(min(splits, key=lambda n: max(part[0] for part in around(n) if len(part))))
    return start + np.cumsum([0, *below[::-1], *[width] * inner, *above])


def _edges(stretch: Stretch, start: float, size: float, count: int) -> Array:
    if count > MAX_STRETCHED_CELLS:
        raise InputError(f"a stretched axis may have {MAX_STRETCHED_CELLS} cells at most")
    if stretch.fine and stretch.share:
        return _fine_stretch(stretch.fine, stretch.share, start, start + size, count)
    fractions = np.linspace(0, 1, count + 1)
    with np.errstate(all="ignore"):
        values = evaluate([formula_in(str(stretch.formula), "s")], lambda _: fractions)[0] + 0 * fractions
        edges = start + size * (values - values[0]) / (values[-1] - values[0])
    if not np.all(np.diff(edges) > 0):
        raise InputError(f"{stretch.formula!r} must be finite, and rise or fall steadily as s goes from 0 to 1")
    return edges


def grid_of(case: Case, halo_depth: int = 1) -> Grid:
    keys, stretched = case.grid, {}
    for axis in AXES:
        if (stretch := getattr(keys.stretch, AXIS_NAMES[axis])) and keys.cells[axis] > 1:
            with reading(f"grid.stretch.{AXIS_NAMES[axis]}"):
                stretched[axis] = _edges(stretch, keys.origin[axis], keys.size[axis], keys.cells[axis])
    walled, periodic = ({axis for axis, _ in case.boundaries.of_kind(kind)} for kind in ("wall", "periodic"))
    return Grid(keys.cells, keys.size, case.precision, keys.origin, stretched, set(AXES) - periodic, walled, halo_depth)
