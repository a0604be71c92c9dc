"""Seeded graphs with every kind of step, for the tests of each back end."""

import numpy as np

import surrogate_net
from surrogate_net.core.activations import Activation
from surrogate_net.core.approximation import Approximation
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.guard import Guard
from surrogate_net.core.steps import IntegerDense

ACTIVATIONS = ["tanh", "relu", "softsign", "identity", "silu", "s/(1 + s*s)", "selu"]


def random_graph(seed, inputs=None, outputs=None):
    """Layers, skips, gates, choices and normalisation, on shuffled, strided, repeated and joined values."""
    rng = np.random.default_rng(seed)
    builder = GraphBuilder(inputs or int(rng.integers(2, 30)))
    tensors = [builder.inputs]

    def some(size):
        pool = np.concatenate([tensors[-1], tensors[rng.integers(len(tensors))]])
        return np.resize([pool, pool[::2], pool[::-1], rng.permutation(pool), pool[:1]][rng.integers(5)], size)

    def dense(tensor, size):
        weights = rng.normal(size=(size, len(tensor))) / len(tensor) ** 0.5
        return builder.dense(tensor, weights, rng.normal(size=size), rng.choice(ACTIVATIONS))

    for kind in [0, *rng.permutation(4)]:
        size = int(rng.integers(3, 20))
        if kind == 0:
            tensors.append(dense(np.append(tensors[-1], some(3)), size))
        elif kind == 1:
            tensors.append(builder.elementwise("a*sigmoid(b) + c", a=some(size), b=some(size), c=rng.normal(size=size)))
        elif kind == 2:
            a = some(size)
            tensors.append(builder.elementwise("select(a > 0, a, c*a) - b", a=a, b=some(size), c=rng.normal(size=size)))
        else:
            squares = builder.elementwise("a*a", a=tensors[-1])
            mean = builder.dense(squares, np.full((1, len(squares)), 1 / len(squares)))
            tensors.append(builder.elementwise("a/sqrt(mean + 0.1)", a=tensors[-1], mean=mean))
    size = outputs or int(rng.integers(1, 24))
    return surrogate_net.load(builder.graph(np.append(dense(tensors[-1], size - size // 3), some(size // 3))))


def integer_surrogate(seed, inputs=11, outputs=3):
    """A surrogate of arbitrary layers in 8 and in 15 bits, which stands for an unrelated network.

    So each row shows which of the two answered. Normal inputs may leave the guard's box or a layer's range.
    """
    rng, builder = np.random.default_rng(seed), GraphBuilder(inputs)
    tensor = builder.inputs
    for size, bits, most, activation in [(13, 15, 2000, "tanh"), (7, 8, 127, "relu"), (outputs, 12, 9000, "identity")]:
        half, count = 2 ** (bits - 1), len(tensor)
        gain, zero = half / rng.uniform(2.5, 3.5, count), half + rng.uniform(-1, 1, count)
        integers = rng.integers(-most, most + 1, (size, count))
        scale = rng.uniform(3, 5, size) / (half * most * count**0.5)
        step = IntegerDense(
            tensor, bits, gain, zero, integers, scale, -scale * (integers @ zero), Activation(activation)
        )
        assert step.cannot_overflow
        tensor = builder.add(step)
    network = surrogate_net.Network.random([inputs, 9, outputs], "tanh", "identity", seed).with_output_scaling(1, 100)
    guard = Guard(np.full(inputs, -2.5), np.full(inputs, 4.0), np.ones(1, bool))
    return surrogate_net.Surrogate(network, Approximation(builder.graph(tensor), guard), "integer", "a test", 0.01)


def guarded_by_numpy(surrogate, x):
    """The outputs, and the number of rows that fall back."""
    trusted = surrogate.approximation.trusts(x)
    with np.errstate(all="ignore"):
        y = np.where(trusted[:, None], surrogate.approximation.body.predict(x), surrogate.network.predict(x))
    return y, np.count_nonzero(~trusted)
