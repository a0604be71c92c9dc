"""Three networks that others trained, with their check values, and samples like the inputs they were made for."""

import re

import numpy as np

import solver
import surrogate_net
from benchmarks.closure_networks import gradients, square, symmetric, turbulent_gradients
from solver.runs.march import March
from solver.runs.output import dataset

ROWS = 160_000


def _step_flow(height, rows, rng):
    """u, v, x, y of the potential flow over a step, by the Schwarz–Christoffel map, at points crowded like a mesh's.

    The channel is 8 units of 12.7 mm high, the step is `height` of them, and the stream comes in at 44.2 m/s.
    """
    narrow, ratio = 8 * 0.0127, 1 + height / 8
    along, across = np.linspace(-51, 17, 6801), np.pi * (1 - np.cos(np.pi * np.linspace(0.02, 0.98, 97)))[:, None] / 2
    zeta = np.exp(along + 1j * across)
    slope = np.sqrt(zeta - 1) / np.sqrt(zeta - ratio**2)
    z = np.cumsum(slope, axis=1) * (0.01 * narrow * ratio / np.pi) + 1j * narrow * (ratio - 1 + across / np.pi)
    z, velocity = z - z[0, 5100].real, np.conj(44.2 / (ratio * slope))
    stations = 5100 + rng.choice([-5100, 1700], rows) * rng.uniform(size=rows) ** 1.5
    picks = rng.integers(len(across), size=rows), stations.astype(int)
    return np.column_stack([velocity[picks].real, velocity[picks].imag, z[picks].real, z[picks].imag])


def step_viscosity(folder):
    """Maulik et al. 2021. Its inputs are the potential flow's u and v, x, y, and the step's height."""
    numbers = re.findall(r"-?[\d.]+e[-+]\d+", (folder / "means").read_text())
    mean, deviation = np.array(numbers, float).reshape(2, 6)
    bare = surrogate_net.load(folder / "model.h5")
    np.testing.assert_allclose(bare(np.zeros((1, 5))), -0.712901, atol=1e-6)
    scaling = {"input_mean": mean[:5], "input_std": deviation[:5], "output_mean": mean[5], "output_std": deviation[5]}
    rng, heights = np.random.default_rng(0), (0.5, 0.75, 1.25, 1.5, 1.75, 2.0)
    x = np.vstack([np.insert(_step_flow(h, ROWS // 6, rng), 4, h, axis=1) for h in heights])
    return surrogate_net.load(bare, **scaling), rng.permutation(x)


def channel_coefficient(folder):
    """Six strains and three velocities, from a run of its own channel: 4 × 2 × 2 m, at 0.1335 m/s."""
    scaling = {"input_mean": "mean[:9]", "input_std": "std[:9]", "output_mean": "mean[9]", "output_std": "std[9]"}
    network = surrogate_net.load(folder / "ML_LES.npz", activations="relu,identity", **scaling)
    mean, deviation = (np.load(folder / "ML_LES.npz")[name] for name in ("mean", "std"))
    np.testing.assert_allclose((network(mean[None, :9]) - mean[9]) / deviation[9], 0.816491, atol=1e-6)
    settings = {"grid.cells": [40, 50, 30], "grid.size": [4, 2, 2], "grid.stretch.y": "tanh(1.7*(2*s - 1))"}
    simulation, rows = solver.Simulation(solver.load_case("channel_395", settings, closure="smagorinsky")), []
    for end in (40, 45, 50):
        next(row for row in March(simulation) if row["time"] > end)
        velocity = [dataset(simulation)[f"{name}_centre"].to_numpy().T.ravel() for name in "uvw"]
        rows.append(np.column_stack([symmetric(gradients(simulation))[:, *np.triu_indices(3)], *velocity]))
    return network, 0.1335 * np.random.default_rng(0).permutation(np.vstack(rows))


def stress_network(folder):
    w1, b1, w2, b2 = (np.loadtxt(folder / f"{name}.dat", skiprows=1) for name in ("w1", "b1", "w2", "b2"))
    layers = [(w1.reshape(6, 20).T, b1, "leaky_relu(0.3)"), (w2.reshape(20, 6).T, b2, "identity")]
    network = surrogate_net.Network.from_layers(layers)
    expected = [0.072832, 0.030054, 0.043327, 0.472879, 0.417675, 0.759791]
    np.testing.assert_allclose(network([[0.5, 0.1, -0.6, 0.3, 0.4, 0.01]])[0], expected, atol=1e-6)
    return network


def stress_inputs(g, viscous):
    """Those of Prakash et al. 2022, with `viscous` = ν/Δ²; and the strain's axes, as columns."""
    values, axes = (a[..., ::-1].copy() for a in np.linalg.eigh(symmetric(g)))
    vorticity = (g - g.mT)[:, [2, 0, 1], [1, 2, 0]]
    axes *= np.where(np.vecmat(vorticity, axes) < 0, -1, 1)[:, None, :]
    axes[..., 1] = np.cross(axes[..., 2], axes[..., 0])
    columns = [values, np.vecmat(vorticity, axes)[:, :2], np.full((len(g), 1), viscous)]
    return np.hstack(columns) / np.sqrt(square(g))[:, None], axes


def subgrid_stress(folder):
    return stress_network(folder), stress_inputs(turbulent_gradients()[:ROWS], 0.02)[0]


NETWORKS = {reader.__name__: reader for reader in (step_viscosity, channel_coefficient, subgrid_stress)}
