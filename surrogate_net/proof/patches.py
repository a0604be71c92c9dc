"""The trusted region as patches: parallelepipeds that cover it, on each of which the surrogate is one expression."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.guard import Guard, cell_size
from surrogate_net.core.pieces import Pieces, slab_planes
from surrogate_net.core.table import Nodes, Table
from surrogate_net.proof.graphs import Enclosure, enclosure
from surrogate_net.proof.taylor import SINGLE, TaylorModel

_PLACING = 8 * SINGLE  # how far rounding may misplace a point, over the largest number in the working
_CLIP = 2e-6  # of its range, by which a table holds a point off its upper faces
_SLAB_MARGIN = 1e-3  # in slabs, for rounding
_MANY_BLOCKS = 500


class Boxes(NamedTuple):
    """Parts of patches, in coordinates that run from −1 to 1 across a patch. Each field has a row for each box."""

    patch: Array
    middle: Array
    half: Array

    def rows(self, chosen: Array | slice) -> Boxes:
        return Boxes(*(field[chosen] for field in self))


class Patches:
    """One patch over the whole of the guard's box. What is given up is taken out of the guard, a cell at a time.

    Patch p holds the points origin[p] + axes[p] · u. A surrogate's result at a point is, but for its own rounding, that
    of a patch at some point within `misplacement` of it.
    """

    def __init__(self, approximation: Approximation) -> None:
        self._body, self._guard = approximation.body, approximation.guard
        guard, inputs = self._guard, len(self._guard.low)
        self.trusted = guard.trusted.reshape(guard.cells).copy()
        self._shear = np.eye(inputs) if guard.shear is None else guard.shear
        low, high = guard.input_limits()
        largest = np.maximum(-low, high)
        self.misplacement = _PLACING * largest
        self._margin = (inputs + 4) * np.abs(self._shear) @ self.misplacement / 4 + np.abs(self._shear) @ (
            _CLIP * (high - low)
        )
        steps = np.minimum(np.arange(max(guard.cells) + 1)[:, None], guard.cells)
        faces = replace(guard, shear=None).inputs_at(np.minimum(guard.low + steps * guard.cell_size, guard.high))
        self._faces = [column[: count + 1] for column, count in zip(faces.T, guard.cells, strict=True)]
        unshear, margin = np.linalg.inv(self._shear), 0 if guard.shear is None and guard.cores is None else self._margin
        self.origin = (unshear @ (faces[0] + faces[-1]) / 2)[None]
        self.axes = (unshear * ((faces[-1] - faces[0]) / 2 + margin))[None]
        self._count_trusted()

    def _count_trusted(self) -> None:
        """A summed-area table, from which the trusted cells in any block are counted at once."""
        self._sums = np.pad(self.trusted, [(1, 0)] * self.trusted.ndim).astype(np.int32)
        for axis in range(self.trusted.ndim):
            np.cumsum(self._sums, axis=axis, out=self._sums)

    def whole(self) -> Boxes:
        return Boxes(np.arange(len(self.origin)), np.zeros_like(self.origin), np.ones_like(self.origin))

    def placed(self, boxes: Boxes) -> tuple[Array, Array]:
        """Each box's centre and axes in the inputs."""
        axes = self.axes[boxes.patch]
        return self.origin[boxes.patch] + np.einsum("nij,nj->ni", axes, boxes.middle), axes * boxes.half[:, None]

    def body(self, boxes: Boxes, x: TaylorModel) -> Enclosure:
        return enclosure(self._body, replace(x, rounding=SINGLE))

    def band(self, boxes: Boxes) -> tuple[Array, Array]:
        """The patch's expression holds only where |level + slopes · u| ≤ 1, with u from −1 to 1 across the box."""
        return np.zeros(len(boxes.patch)), np.zeros_like(boxes.half)

    def _cell_ranges(self, centre: Array, axes: Array) -> tuple[Array, Array]:
        """Along each of the guard's coordinates, the first cell that a box touches and the one past the last."""
        middle, reach = centre @ self._shear.T, np.abs(self._shear @ axes).sum(axis=2) + self._margin
        first = [np.searchsorted(faces[1:], each) for faces, each in zip(self._faces, (middle - reach).T, strict=True)]
        ends = [np.searchsorted(faces[:-1], each) for faces, each in zip(self._faces, (middle + reach).T, strict=True)]
        return np.array(first), np.array(ends)

    def _corners(self, first: Array, ends: Array) -> list[tuple[int, tuple[Array, ...]]]:
        """The sign and the index of each corner of those blocks of cells, in a summed-area table."""
        sides = product(*((0, 1) if count > 1 else (1,) for count in self.trusted.shape))
        return [((-1) ** side.count(0), tuple(np.where(np.array(side)[:, None], ends, first))) for side in sides]

    def touch_trusted(self, boxes: Boxes) -> Array:
        """False for each box that surely holds no trusted point."""
        centre, axes = self.placed(boxes)
        first, ends = self._cell_ranges(centre, axes)
        touches = np.asarray((ends > first).all(axis=0))
        if not self.trusted.all():
            touches &= sum(sign * self._sums[index] for sign, index in self._corners(first, ends)) > 0
        if (ellipsoid := self._guard.ellipsoid) is not None:
            matrix, middle = ellipsoid[:, :-1], centre @ ellipsoid[:, :-1].T + ellipsoid[:, -1]
            radius = np.linalg.norm(middle, axis=1)
            reach = np.abs(np.einsum("ni,nij->nj", middle @ matrix, axes)).sum(axis=1) / (radius + 1e-300)
            touches &= radius - reach < 1.001 + (np.abs(matrix) @ self._margin).sum()
        return touches

    def parts(self, boxes: Boxes) -> Array:
        """For each box, the number of the part that would be given up for its centre."""
        return self.parts_at(self.placed(boxes)[0])

    def parts_at(self, x: Array) -> Array:
        places = zip(self._faces, (x @ self._shear.T).T, strict=True)
        return np.ravel_multi_index([np.searchsorted(faces[1:-1], each) for faces, each in places], self.trusted.shape)

    def give_up(self, boxes: Boxes) -> None:
        """Afterwards no point of these boxes is trusted."""
        first, ends = self._cell_ranges(*self.placed(boxes))
        within, marks = (ends > first).all(axis=0), np.zeros_like(self._sums)
        for sign, index in self._corners(first[:, within], ends[:, within]):
            np.add.at(marks, index, sign)
        for axis in range(marks.ndim):
            marks = np.flip(np.flip(marks, axis).cumsum(axis), axis)
        self.trusted &= marks[(slice(1, None),) * marks.ndim] == 0
        self._count_trusted()

    def kept(self, parts: Array) -> Array:
        return self.trusted.ravel()[parts]

    @property
    def is_any_kept(self) -> bool:
        return bool(self.trusted.any())

    def narrowed(self, approximation: Approximation) -> Approximation:
        """Without what was given up. It may be the approximation before its inputs were shifted."""
        guard = Guard.of(approximation.guard)
        return replace(approximation, guard=replace(guard, trusted=self.trusted.reshape(guard.trusted.shape)))


class PolynomialPatches(Patches):
    """A patch for each of a table's polynomials, which are in coordinates that run from 0 to 1 across their block."""

    def __init__(self, approximation: Approximation, contents: Nodes | Pieces) -> None:
        super().__init__(approximation)
        low, high = self._guard.input_limits()
        beyond = np.maximum(np.maximum(contents.low - low, high - contents.high), 0)
        self.misplacement += _PLACING * np.maximum(-contents.low, contents.high) + beyond
        self.misplacement += _CLIP * (contents.high - contents.low)
        self._margin = self._margin + np.abs(self._shear) @ self.misplacement
        if isinstance(contents, Pieces):
            self._corner, self._size = contents.blocks()
            self._terms, self._coefficients, slabs = contents.terms, contents.coefficients, contents.slabs
            planes = slab_planes(contents.normals, slabs)
        else:
            cells = [count - 1 for count in contents.nodes.shape[:-1]]
            size = cell_size(contents.low, contents.high, cells)
            self._corner = contents.low + np.indices(cells).reshape(len(cells), -1).T * size
            self._size, slabs = np.broadcast_to(size, self._corner.shape), np.ones(len(self._corner), int)
            self._terms, self._coefficients = list(product((0, 1), repeat=len(cells))), contents.coefficients()
            planes = np.zeros_like(self._corner), np.full(len(slabs), 0.5)
        self._block = np.repeat(np.arange(len(slabs)), slabs)
        slab = np.arange(len(self._block)) - (np.cumsum(slabs) - slabs)[self._block]
        middle, axes, self._bands = _slab_patches(planes[0][self._block], planes[1][self._block] - slab)
        size = self._size[self._block]
        self.origin, self.axes = self._corner[self._block] + size * middle, size[:, :, None] * axes

    def _in_block(self, boxes: Boxes) -> tuple[Array, Array]:
        (centre, axes), block = self.placed(boxes), self._block[boxes.patch]
        size = np.maximum(self._size[block], 1e-300)
        return (centre - self._corner[block]) / size, axes / size[:, :, None]

    def body(self, boxes: Boxes, x: TaylorModel) -> Enclosure:
        centre, axes = self._in_block(boxes)
        u = TaylorModel.affine(centre.T, axes.transpose(1, 2, 0))
        monomials = {self._terms[0]: u[:1].constant(1.0)}

        def monomial(powers: tuple[int, ...]) -> TaylorModel:
            if powers not in monomials:
                axis = int(np.argmax(powers))
                lower, factor = (*powers[:axis], powers[axis] - 1, *powers[axis + 1 :]), u[axis : axis + 1]
                monomials[powers] = monomial(lower) * factor if any(lower) else factor
            return monomials[powers]

        basis, numbers = TaylorModel.stacked(list(map(monomial, self._terms))), self._coefficients[boxes.patch]
        # Compiled code may sum the terms in any order.
        errors = basis.remainder + (len(self._terms) + 8) * SINGLE
        outputs = TaylorModel(
            np.einsum("tn,nto->on", basis.centre, numbers),
            np.einsum("tkn,nto->okn", basis.terms, numbers),
            np.einsum("tn,nto->on", errors, np.abs(numbers)) + 1e-34,
            u.variables,
        )
        return Enclosure(
            outputs, np.zeros(centre.T.shape), np.zeros(len(centre), bool), 2e-6 + 2e-8 * numbers[0].size * u.variables
        )

    def touch_trusted(self, boxes: Boxes) -> Array:
        level, slopes = self.band(boxes)
        return (np.abs(level) - np.abs(slopes).sum(axis=1) <= 1) & super().touch_trusted(boxes)

    def band(self, boxes: Boxes) -> tuple[Array, Array]:
        level, slopes = self._bands[boxes.patch, 0], self._bands[boxes.patch, 1:]
        return level + np.sum(slopes * boxes.middle, axis=1), slopes * boxes.half


class SmallPieces(PolynomialPatches):
    """What is given up becomes a gap between the pieces, which is smaller than a cell and cheaper to test."""

    def __init__(self, approximation: Approximation, contents: Pieces) -> None:
        super().__init__(approximation, contents)
        self._contents, self._is_kept = contents, contents.slabs > 0

    def touch_trusted(self, boxes: Boxes) -> Array:
        return self._is_kept[self.parts(boxes)] & super().touch_trusted(boxes)

    def parts(self, boxes: Boxes) -> Array:
        return self._block[boxes.patch]

    def parts_at(self, x: Array) -> Array:
        numbers = self._contents._replace(terms=self._terms[:1], coefficients=self._block[:, None, None].astype(float))
        return numbers.table().predict(x)[:, 0].astype(int)

    def give_up(self, boxes: Boxes) -> None:
        self._is_kept[self.parts(boxes)] = False

    def kept(self, parts: Array) -> Array:
        return self._is_kept[parts]

    @property
    def is_any_kept(self) -> bool:
        return bool(self._is_kept.any())

    def narrowed(self, approximation: Approximation) -> Approximation:
        assert isinstance(approximation.body, Table)
        pieces = approximation.body.contents
        assert isinstance(pieces, Pieces)
        if self._is_kept[self._block].all():
            return approximation
        pieces = pieces._replace(
            slabs=pieces.slabs * self._is_kept, coefficients=pieces.coefficients[self._is_kept[self._block]]
        )
        return replace(approximation, body=pieces.table())


def patches_of(approximation: Approximation) -> Patches:
    if not isinstance(approximation.body, Table):
        return Patches(approximation)
    contents = approximation.body.contents
    assert isinstance(contents, Nodes | Pieces)
    if isinstance(contents, Pieces) and len(contents.slabs) >= min(approximation.guard.trusted.size, _MANY_BLOCKS):
        return SmallPieces(approximation, contents)
    return PolynomialPatches(approximation, contents)


def _slab_patches(w: Array, b: Array) -> tuple[Array, Array, Array]:
    """The middle, axes and band of a parallelepiped around the part of the unit cube where 0 ≤ w · u + b ≤ 1."""
    inputs = w.shape[1]
    lowest, highest = b + np.minimum(w, 0).sum(axis=1), b + np.maximum(w, 0).sum(axis=1)
    bottom, top = np.maximum(lowest, -_SLAB_MARGIN), np.minimum(highest, 1 + _SLAB_MARGIN)
    # Near a corner of the cube, the slab does not reach along the whole of each edge.
    with np.errstate(divide="ignore", invalid="ignore"):
        up, down = (np.fmin(room[:, None] / np.abs(w), 1) for room in (top - lowest, highest - bottom))
    low, high = 1 - np.where(w > 0, down, up), np.where(w > 0, up, down)
    middle, axes = (low + high) / 2, np.eye(inputs) * ((high - low) / 2)[:, None]
    bands = np.column_stack([np.sum(w * middle, axis=1) + b - 0.5, w * (high - low) / 2]) / (0.5 + _SLAB_MARGIN)
    # The slab's own coordinate takes the place of the steepest one, where that makes the patch smaller.
    spans = np.abs(w) * (high - low)
    rows = np.flatnonzero(spans.max(axis=1) > top - bottom)
    steepest = spans[rows].argmax(axis=1)
    slope = w[rows, steepest]
    middle[rows, steepest] += ((bottom + top) / 2 - b - np.sum(w * middle, axis=1))[rows] / slope
    axes[rows, steepest] = -(w * (high - low) / 2)[rows] / slope[:, None]
    axes[rows, steepest, steepest] = (top - bottom)[rows] / 2 / slope
    ends = low[rows, steepest], high[rows, steepest]
    bands[rows] = np.column_stack([middle[rows, steepest] - (ends[0] + ends[1]) / 2, axes[rows, steepest]])
    bands[rows] /= (ends[1] - ends[0])[:, None] / 2 + 1e-9
    return middle, axes, bands
