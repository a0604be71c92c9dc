"""Piecewise polynomials of each layout, with random numbers, as surrogates of a random network."""

import math
from itertools import product

import numpy as np

from surrogate_net import Network
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.guard import Guard
from surrogate_net.core.pieces import Pieces
from surrogate_net.network.surrogate import Surrogate

# The cells, the levels of blocks, the fewest and most slabs, the degree and the number of outputs.
LAYOUTS = {
    "one input": ((7,), 1, (1, 1), 3, 1),
    "an even grid": ((5, 3), 0, (1, 1), 1, 6),
    "slabs": ((3, 4), 0, (1, 5), 2, 2),
    "blocks and slabs": ((3, 2, 4), 2, (0, 4), 1, 3),
    "many outputs": ((2, 1, 3, 2, 2), 1, (1, 3), 1, 11),
    "one piece": ((1, 1), 0, (1, 1), 2, 2),
}


def random_pieces(cells, levels, slabs, degree, outputs):
    """If a block may have no slabs, then those of every level have gaps too."""
    rng, inputs = np.random.default_rng(0), len(cells)
    splits, blocks = [], math.prod(cells)
    for _ in range(levels):
        splits.append(rng.integers(1, 4, (blocks, inputs)) * (rng.integers(slabs[0], 8, (blocks, 1)) > 0))
        blocks = splits[-1].prod(axis=1).sum()
    slabs = rng.integers(*slabs, blocks, endpoint=True)
    terms = [term for term in product(range(degree + 1), repeat=inputs) if sum(term) <= degree]
    shapes = (len(slabs), inputs), (slabs.sum(), len(terms), outputs)
    normals, coefficients = (rng.normal(size=shape).astype(np.float32).astype(np.float64) for shape in shapes)
    low, high = -1 + np.arange(inputs) / 16, 1 + np.arange(inputs) / 8
    return Pieces(low, high, cells, splits, slabs, normals, terms, coefficients)


def piecewise_surrogate(layout):
    """Its guard distrusts one cell."""
    pieces = random_pieces(*LAYOUTS[layout])
    inputs, outputs = len(pieces.cells), LAYOUTS[layout][-1]
    guard = Guard(pieces.low, pieces.high, np.arange(3**inputs).reshape((3,) * inputs) != 1)
    network = Network.random([inputs, 5, outputs], "tanh")
    return Surrogate(network, Approximation(pieces.table(), guard), "piecewise", layout, 0.01)
