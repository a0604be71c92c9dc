"""An imported network, checked against the framework that it came from."""

from collections.abc import Callable

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.offsets import input_reach, nearest_root
from surrogate_net.errors import InputError
from surrogate_net.network.network import AnyNetwork, Network

_ROWS = 48


def _trial_inputs(network: AnyNetwork) -> Array:
    """Rows that bring the first layer near its bends, whatever their units, and at which the outputs are finite."""
    rng, (weights, bias) = np.random.default_rng(0), network.graph.first_layer
    x = nearest_root(weights, bias, rcond=1e-3) + input_reach(weights) * rng.normal(size=(_ROWS, network.inputs))
    if not isinstance(network, Network) or any(layer.activation.name == "formula" for layer in network.layers):
        # A logarithm or a root may need inputs that are positive, or below 1.
        positive = [np.abs(x), rng.uniform(0, 1, x.shape), *(rng.uniform(1, 2, x.shape) * 10**n for n in range(-3, 7))]
        x = np.vstack([np.stack([x, *positive[:2]], axis=1).reshape(-1, network.inputs), *positive[2:]])
        x = x[np.argsort(~np.isfinite(network.predict(x.astype(np.float32))).all(axis=1), kind="stable")[:_ROWS]]
    return x.astype(np.float32)


@np.errstate(all="ignore")
def check_import[Checked: AnyNetwork](
    network: Checked, reference: Callable[[Array], Array], source: str, rounding: float = 0.0
) -> Checked:
    """Returns `network`. `rounding` is the reference's relative error at each step, if it is worse than float32's."""
    x = _trial_inputs(network)
    ours, theirs = network.predict(x.astype(np.float64)), np.reshape(reference(x), (_ROWS, -1))
    refusal = InputError(f"the layers that were read from this model do not agree with {source}, so it is refused")
    if theirs.shape != ours.shape:
        raise refusal
    finite = np.isfinite(theirs)  # a reference's exp may overflow where ours does not
    if not finite.any(axis=0).all():
        raise InputError(f"{source} gives no finite output on any trial input, so the import cannot be checked")
    # The framework may round to float32 at each step.
    nudged = network.predict(x * (1 + max(1e-6, rounding) * np.random.default_rng(1).normal(size=x.shape)))
    changes = [nudged - ours] if isinstance(network, Network) else [nudged - ours, 4 * (network.predict(x) - ours)]
    values = np.where(finite, theirs, 0)
    allowed = max(1e-4, 4 * rounding) * values.std(axis=0, where=finite)
    allowed += 2 * max(1e-6, rounding) * np.abs(values).max(axis=0)
    allowed += np.abs(changes).max(axis=(0, 1), where=finite & np.isfinite(changes), initial=0)
    if not np.all((np.abs(theirs - ours) <= allowed + 1e-30)[finite]):
        raise refusal
    return network
