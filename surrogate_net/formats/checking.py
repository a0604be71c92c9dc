"""An imported network, checked against the framework that it came from."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.offsets import input_reach, nearest_root
from surrogate_net.errors import InputError
from surrogate_net.network.network import Network

_ROWS = 48


def check_import(network: Network, reference: Callable[[Array], Array], source: str, rounding: float = 0.0) -> Network:
    """Compare on inputs that bring the first layer near its bends, whatever their units. Returns `network`.

    `rounding` is the reference's relative error at each step, if it works in less than float32.
    """
    weights, bias, _ = network.layers[0]
    reach, centre = input_reach(weights), nearest_root(weights, bias, rcond=1e-3)
    x = (centre + reach * np.random.default_rng(0).normal(size=(_ROWS, network.inputs))).astype(np.float32)
    ours, theirs = network.predict(x.astype(np.float64)), np.reshape(reference(x), (_ROWS, -1))
    # The framework may round to float32 at each step.
    nudged = network.predict(
        x.astype(np.float64) * (1 + max(1e-6, rounding) * np.random.default_rng(1).normal(size=x.shape))
    )
    allowed = max(1e-4, 4 * rounding) * ours.std(axis=0) + 2 * max(1e-6, rounding) * np.abs(ours).max(axis=0)
    allowed += np.abs(nudged - ours).max(axis=0)
    finite = np.isfinite(theirs)  # a reference's exp may overflow where ours does not
    if theirs.shape != ours.shape or finite.mean() < 0.5 or np.any((np.abs(theirs - ours) > allowed + 1e-30)[finite]):
        raise InputError(f"the layers that were read from this model do not agree with {source}, so it is refused")
    return network
