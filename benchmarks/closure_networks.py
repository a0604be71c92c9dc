"""Networks that follow Vreman, WALE and AMD from invariants of the velocity gradient, in a turbulent flow."""

from functools import cache

import numpy as np

import solver
import surrogate_net
from solver.physics.closures.quantities import quantities
from solver.runs.march import March


def gradients(simulation):
    """g[n, i, j] = ∂u_i/∂x_j at every cell."""
    named = quantities(simulation.stencils)
    values = simulation.stencils.evaluate([named[f"d{u}d{x}"] for u in "uvw" for x in "xyz"], simulation.state)
    return np.stack(values, axis=-1).reshape(-1, 3, 3)


@cache
def turbulent_gradients():
    settings = {"grid.cells": [56] * 3, "initial.noise": 0.05, "time.end": 11}
    simulation = solver.Simulation(solver.load_case("taylor_green", settings, closure="smagorinsky"))
    list(March(simulation))
    g = np.random.default_rng(0).permutation(gradients(simulation))
    return g / np.sqrt(np.mean(square(g)))


def square(a):
    return np.sum(a * a, axis=(1, 2))


def symmetric(a):
    return (a + a.mT) / 2


def invariants(g):
    s, w = symmetric(g), (g - g.mT)[:, [2, 0, 1], [1, 2, 0], None]
    return {
        "ss": square(s),
        "ww": square(g - s),
        "sss": np.einsum("nij,njk,nki->n", s, s, s),
        "wsw": (w.mT @ s @ w)[:, 0, 0],
        "wssw": square(s @ w),
        "det": np.linalg.det(g),
    }


def vreman(g):
    return np.sqrt(np.maximum(square(g) ** 2 - square(g @ g.mT), 0) / (2 * square(g)))


def wale(g):
    deviator = square(symmetric(g @ g) - np.einsum("nij,nji->n", g, g)[:, None, None] * np.eye(3) / 3)
    return deviator**1.5 / (square(symmetric(g)) ** 2.5 + deviator**1.25)


def amd(g):
    return np.maximum(-np.sum(g @ g.mT * symmetric(g), axis=(1, 2)), 0) / square(g)


# name: (the model, its inputs, c in the normalised gradient g/(|g| + c), with |g| in units of its RMS)
# With c = 1 the inputs fill a thin cone, whose tip no guard follows well. That is the hard case.
MODELS = {
    "Vreman": (vreman, ("ss", "sss", "wsw", "wssw"), 0),
    "WALE": (wale, ("ss", "ww", "sss", "wsw", "wssw"), 0),
    "AMD": (amd, ("ss", "ww", "sss", "wsw", "wssw", "det"), 0),
    "AMD on a cone": (amd, ("ss", "ww", "sss", "wsw", "wssw", "det"), 1),
}


def trained(model, hidden, activation, seed):
    """The network, the rows of inputs, and its error against the model."""
    target, names, softening = MODELS[model]
    g = turbulent_gradients()
    g = g / (np.sqrt(square(g)) + softening)[:, None, None]
    x, y = np.column_stack([invariants(g)[name] for name in names]), target(g)[:, None]
    start = surrogate_net.Network.random([len(names), *hidden, 1], activation, "identity", seed)
    standard = (((a - a.mean(axis=0)) / a.std(axis=0)).astype(np.float32) for a in (x, y))
    network = surrogate_net.train(start, *standard, steps=10_000, rate=0.01, seed=seed)
    scaling = {"input_mean": x.mean(axis=0), "input_std": x.std(axis=0), "output_mean": y.mean(), "output_std": y.std()}
    network = surrogate_net.load(network, **scaling, inputs=names)
    return network, x, float(np.std(network.predict(x) - y) / y.std())
