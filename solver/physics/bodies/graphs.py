"""Which things are joined to which."""

import numpy as np

from surrogate_net.arrays import Array


def components(pairs: Array, count: int) -> Array:
    """For each of `count` nodes, the number of its connected component. Each row of `pairs` joins two nodes."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]
