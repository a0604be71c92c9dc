"""Offsets to subtract from a network's inputs before any product, as 300 from an input of 300 ± 0.001.

With the offset folded into the bias, the first layer sums large terms that cancel, and float32 loses the signal.
Offsets are float32 numbers, so that subtracting one from an input near it is exact in either precision.
"""

import numpy as np

from surrogate_net.arrays import Array

FAR = 32  # an offset of fewer half-widths costs float32 under five bits, and is not worth a subtraction


def offsets_of_ranges(low: Array, high: Array) -> Array:
    """The middle of each range that lies far from zero, and 0 for the others."""
    middle = (low + high) / 2
    return _in_float32(np.where(np.abs(middle) > FAR * (high - low) / 2, middle, 0))


def offsets_of_layer(weights: Array, bias: Array, ranges: Array | None) -> Array:
    """From the inputs' ranges if those explain the first layer's large biases, and else from the biases themselves."""
    known = np.zeros(weights.shape[1]) if ranges is None else offsets_of_ranges(*ranges.T)
    left = bias + weights @ known
    if (largest := np.abs(left).max()) <= FAR:
        return known
    found = nearest_root(weights, left, rcond=1e-6)
    found[np.abs(weights * found).max(axis=0) <= FAR] = 0
    shrinks_biases = np.abs(left + weights @ found).max() < largest / 4
    adds_cancellation = (np.abs(weights) @ np.abs(found)).max() > FAR * largest
    return _in_float32(known + found) if shrinks_biases and not adds_cancellation else known


def nearest_root(weights: Array, bias: Array, rcond: float) -> Array:
    """The x that brings weights · x + bias nearest to zero, whatever the units of x."""
    reach = input_reach(weights)
    return reach * np.linalg.lstsq(weights * reach, -bias, rcond=rcond)[0]


def input_reach(weights: Array) -> Array:
    """The change in each input that changes some neuron's sum by 1."""
    return 1 / np.where(weights.any(axis=0), np.abs(weights).max(axis=0), 1)


def _in_float32(offsets: Array) -> Array:
    return np.where(np.abs(offsets) < np.finfo(np.float32).max, offsets, 0).astype(np.float32).astype(np.float64)
