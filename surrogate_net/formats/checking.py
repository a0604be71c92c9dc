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

    def largest(changes: Array) -> Array:
        return np.abs(changes).max(axis=0, where=finite & np.isfinite(changes), initial=0)

    # The framework may round to float32 at each step.
    rng, values = np.random.default_rng(1), np.where(finite, theirs, 0)
    nudged = network.predict(x * (1 + max(1e-6, rounding) * rng.normal(size=x.shape)))
    allowed = max(1e-4, 4 * rounding) * values.std(axis=0, where=finite) + largest(nudged - ours) + 1e-30
    allowed += 2 * max(1e-6, rounding) * largest(theirs)

    def agrees() -> bool:
        return bool(np.all((np.abs(theirs - ours) <= allowed)[finite]))

    if not agrees():
        # Terms may cancel in the reference, as in 1 + tanh. Unlike a mistake, that error differs at nearby inputs.
        near = (x * (1 + 1e-4 * rng.normal(size=x.shape))).astype(np.float32)
        noise = np.reshape(reference(near), ours.shape) - network.predict(near.astype(np.float64)) - (theirs - ours)
        allowed += np.minimum(4 * largest(noise), 0.01 * largest(theirs))
    if not agrees():
        raise refusal
    return network
