"""A box cut into blocks, level by level, with an estimate of each block's share of the samples."""

from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.pieces import cut_boxes

_JITTER, _JITTER_WEIGHT = 0.2, 0.2  # in blocks, and against the sample itself


class Boxes(NamedTuple):
    """Each field has a row for each block."""

    owners: Array  # the cell that it is part of
    corners: Array  # the lowest
    sizes: Array
    masses: Array  # its share of the samples, fresh ones included

    def rows(self, chosen: Array) -> Boxes:
        return Boxes(*(field[chosen] for field in self))


class BlockTree:
    """`levels` holds the splits that are settled. The blocks that they lead to are the `cells`, which are cut next."""

    def __init__(self, low: Array, high: Array, samples: Array, seed: int) -> None:
        self.levels: list[Array] = []
        self.cells = Boxes(np.zeros(1, int), low[None], (high - low)[None], np.ones(1))
        self._cell, self._place = np.zeros(len(samples), int), (samples - low) / (high - low)
        self._jitter = np.random.default_rng(seed).uniform(-_JITTER, _JITTER, samples.shape)

    def blocks(self, splits: Array) -> Boxes:
        """Of all the cells, in order. A cell whose splits are 0 has none."""
        owners, corners, sizes = cut_boxes(self.cells.corners, self.cells.sizes, splits)
        return Boxes(owners, corners, sizes, self._masses(splits, owners))

    def deepen(self, splits: Array, blocks: Boxes) -> None:
        """Settle these splits, so that their blocks become the cells."""
        self.levels.append(splits)
        kept, self._cell, self._place = self._located(splits, jitter=False)
        self.cells, self._jitter = blocks, self._jitter[kept, ::-1]

    def _located(self, splits: Array, jitter: bool) -> tuple[Array, Array, Array]:
        """Which samples lie in a block; and for those, the block and the place in it from 0 to 1."""
        counts = splits.prod(axis=1)
        kept = np.flatnonzero(counts[self._cell])
        own = splits[cell := self._cell[kept]]
        position = self._place[kept] * own + (self._jitter[kept] if jitter else 0)
        whole, block = np.clip(position.astype(int), 0, own - 1), 0
        for axis in range(splits.shape[1]):
            block = block * own[:, axis] + whole[:, axis]
        return kept, (np.cumsum(counts) - counts)[cell] + block, position - whole

    def _masses(self, splits: Array, owners: Array) -> Array:
        """By Good and Turing's estimate, fresh samples miss the blocks seen so far as often as old ones are alone.

        That share of a cell's mass is spread evenly over it.
        """
        seen, beside = (
            np.bincount(self._located(splits, jitter)[1], minlength=len(owners)) for jitter in (False, True)
        )
        samples, alone = (np.bincount(owners, each, len(splits))[owners] for each in (seen, seen == 1))
        unseen = (alone + 1) / (samples + 1)
        shares = ((1 - _JITTER_WEIGHT) * seen + _JITTER_WEIGHT * beside) / np.maximum(samples, 1)
        return self.cells.masses[owners] * ((1 - unseen) * shares + unseen / splits.prod(axis=1)[owners])
