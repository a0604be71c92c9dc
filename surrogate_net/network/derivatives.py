"""A network's derivatives as another network, which is compiled, simplified and exported like any."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product

import numpy as np

from surrogate_net.core.differentiation import Differentiation
from surrogate_net.errors import InputError, unknown
from surrogate_net.network.network import AnyNetwork, GraphNetwork


def _chosen(names: Sequence[str] | str, known: Sequence[str], kind: str) -> list[int]:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
    return [known.index(name) for name in dict.fromkeys(names or known)]


def derivatives(
    network: AnyNetwork, order: int = 1, *, outputs: Sequence[str] | str = (), inputs: Sequence[str] | str = ()
) -> GraphNetwork:
    """The network's outputs, and then the derivatives of `outputs` by `inputs`, which are names and default to all.

    The first derivatives follow output by output, named like dy_dx. With an `order` of 2, the upper triangle of each
    output's Hessian comes last, row by row, named like d2y_dx_dz.
    """
    if not isinstance(network, AnyNetwork):
        raise InputError("derivatives are of a network; to make them fast, simplify the result")
    if order not in (1, 2):
        raise InputError(f"the order of the derivatives must be 1 or 2, not {order}")
    x, y = network.input_names, network.output_names
    of, by = _chosen(outputs, y, "output"), _chosen(inputs, x, "input")
    work = Differentiation(network.graph)
    if len(of) < len(by):
        first = np.array([work.gradient(work.outputs[k])[by] for k in of])
    else:
        first = np.column_stack([work.slopes(work.outputs[of], i) for i in by])
    results, names = [*work.outputs, *first.ravel()], [*y, *(f"d{y[k]}_d{x[i]}" for k, i in product(of, by))]
    if order == 2:
        columns = [work.slopes(first[:, : n + 1], i) for n, i in enumerate(by)]
        for row, (a, b) in product(range(len(of)), combinations_with_replacement(range(len(by)), 2)):
            results.append(columns[b][row, a])
            names.append(f"d2{y[of[row]]}_d{x[by[a]]}_d{x[by[b]]}")
    return GraphNetwork.of(replace(work.builder.graph(results, x, names), input_ranges=network.input_ranges))
