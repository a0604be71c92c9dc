"""The compiled loops of training. A table holds one row for each value, and a batch of examples along each row."""

from collections.abc import Callable
from functools import cache

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.python import NumbaPrinter, block, define
from surrogate_net.codegen.runtime import kernel, register_lanes
from surrogate_net.symbolic.evaluate import derivative
from surrogate_net.symbolic.expr import Expr, variable

BATCH = 512  # a whole number of vectors


@cache
def elementwise(expression: Expr, operands: int, constants: int) -> Callable[..., None]:
    """Compile f(table, sources, constants, target, slopes), for the flat arrays of an `Elementwise` step.

    It writes the results from row `target` of the table on, and their slopes by each operand to `slopes`.
    """
    printer, lanes = NumbaPrinter("float32"), register_lanes("float32")
    roots = [expression, *(derivative(expression, variable(n)) for n in range(operands))]
    lines, (value, *slopes) = printer.vectors(roots, "x{}".format, lanes)
    each = [f"row{n} = {BATCH} * sources[{n} * width + j]" for n in range(operands)]
    each += [f"x{operands + n} = broadcast(constants[{n} * width + j], {lanes})" for n in range(constants)]
    lines = [f"x{n} = load(table, row{n} + i, {lanes})" for n in range(operands)] + lines
    lines += [f"store(slopes, {BATCH} * ({n} * width + j) + i, {slope})" for n, slope in enumerate(slopes)]
    lines += [f"store(table, {BATCH} * (target + j) + i, {value})"]
    body = block("for j in range(width)", each + block(f"for i in range(0, {BATCH}, {lanes})", lines))
    function = define("kernel", "apply", ["table", "sources", "constants", "target", "width", "slopes"], body)
    return load_module("training", printer.module("An element-wise step and its slopes.", [function])).apply


@kernel
def pull_back(table: Array, sources: Array, target: int, slopes: Array) -> None:
    """Add to a loss's slopes by the operands of an element-wise step what comes from those by its results."""
    for n in range(sources.shape[0]):
        for j in range(sources.shape[1]):
            operand, result, slope = table[sources[n, j]], table[target + j], slopes[n, j]
            for i in range(BATCH):
                operand[i] += result[i] * slope[i]


@kernel
def compare(table: Array, results: Array, exact: Array, units: Array, errors: Array, worst: Array) -> None:
    """Each error over its unit, which is units[0] + units[1] · |exact|, and each example's largest. NaN counts as 0."""
    worst[:] = 0
    for j in range(len(results)):
        found, right, error, least, share = table[results[j]], exact[j], errors[j], units[0, j], units[1, j]
        for i in range(BATCH):
            ratio = (found[i] - right[i]) / (least + share * abs(right[i]))
            error[i] = min(max(ratio, np.float32(-100)), np.float32(100)) if ratio == ratio else np.float32(0)
            worst[i] = max(worst[i], abs(error[i]))


@kernel
def add_loss_slopes(
    table: Array, results: Array, exact: Array, units: Array, errors: Array, weights: tuple[Array, Array, Array]
) -> None:
    """For the loss ½ (by_output · by_example · e² + penalty · (the excess of |e| over the knee)²) of each error e."""
    by_output, by_example, (knee, cap, penalty) = weights
    for j in range(len(results)):
        slope, right, error, least, share, weight = (
            table[results[j]],
            exact[j],
            errors[j],
            units[0, j],
            units[1, j],
            by_output[j],
        )
        for i in range(BATCH):
            held = min(max(error[i], -cap), cap)
            excess = held - min(max(held, -knee), knee)
            slope[i] += (weight * by_example[i] * held + penalty * excess) / (least + share * abs(right[i]))
