"""Twelve networks that others trained, with their check values, and samples like the inputs they were made for.

Each is loaded as docs/importing.md says. `NETWORKS[name](folder)` gives the network and its samples.
"""

from functools import partial
from pathlib import Path

import numpy as np

import solver
import surrogate_net
from benchmarks.closure_networks import gradients, square, symmetric, turbulent_gradients
from solver.runs.march import March
from solver.runs.output import dataset
from surrogate_net.formats.loading import read

ROWS = 160_000


def _locate(folder, file):
    """`folder` holds all the networks' folders, or is one of them."""
    return Path(folder, file) if Path(folder, file).exists() else Path(folder).parent / file


def _check(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def _first_output(network, x):
    return network.predict([x])[0, 0]


def su2(file, expected, folder):
    network = surrogate_net.load(path := _locate(folder, file))
    low, high = map(float, path.read_text().partition("[output normalization]")[2].split()[:2])
    _check((_first_output(network, network.input_ranges.mean(axis=1)) - low) / (high - low), expected)
    return network, surrogate_net.uniform_samples(network, network.input_ranges, ROWS)


def ocean_stress(folder):
    """Three stencils of nine correlated gradients, scaled to unit length."""
    network, _, _, arrays = read(_locate(folder, "ocean_stress/Tall.nc"))
    _check(network.predict([arrays["x_test"]])[0], arrays["y_test"])
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(ROWS, 3, 1)) + 0.5 * rng.normal(size=(ROWS, 3, 9))).reshape(ROWS, 27)
    return network, x / np.linalg.norm(x, axis=1, keepdims=True)


def plasma_transport(folder):
    import onnxruntime

    network = surrogate_net.load(file := _locate(folder, "plasma_transport/qlknn_7_11.onnx"))
    low, high = (0, 0, -5, -15, 0.66, -1, 0.1, 0.25, -5, 0.7), (16, 16, 5, 15, 10, 4, 0.95, 2.5, 0, 1)
    x = surrogate_net.uniform_samples(network, list(zip(low, high, strict=True)), ROWS)
    session = onnxruntime.InferenceSession(file)
    expected = np.hstack(session.run(None, {session.get_inputs()[0].name: np.float32(x[:1000])}))
    allowed = 1e-4 * expected.std(axis=0)
    np.testing.assert_array_less(np.abs(network.predict(x[:1000]) - expected).max(axis=0), allowed)
    return network, x


def radiation(folder):
    network = surrogate_net.load(file := _locate(folder, "radiation/lw_absorption.nc"))
    x = np.load(file.with_name("inputs.npz"))["inputs"].astype(float)
    _check(_first_output(network, x[0]) / 1e-27, 0.479967)
    return network, x


def convection(folder):
    """Standardised inputs that are normal, with a correlation of 0.9 between neighbours."""
    network, _, _, arrays = read(_locate(folder, "convection/NN_weights_YOG_convection.nc"))
    mean, deviation, levels = arrays["fscale_mean"], arrays["fscale_stnd"], np.arange(network.inputs)
    _check((_first_output(network, mean) - arrays["oscale_mean"][0]) / arrays["oscale_stnd"][0], 0.463180)
    x = np.random.default_rng(0).multivariate_normal(0 * levels, 0.9 ** abs(levels - levels[:, None]), ROWS)
    return network, mean + deviation * x


def airfoil_polars(folder):
    network = surrogate_net.load(file := _locate(folder, "airfoil_polars/nn-medium.npz"), activations="silu,identity")
    stored = np.load(file.with_name("scaled_input_distribution.npz"))
    mean, covariance = (stored[f"{name}_inputs_scaled"].astype(float) for name in ("mean", "cov"))
    _check(_first_output(network, mean), 4.529975)
    return network, np.random.default_rng(0).multivariate_normal(mean, covariance, ROWS)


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
    file = _locate(folder, "step_viscosity/model.h5")
    scaling = {"input_mean": "means[0,:5]", "input_std": "means[1,:5]"}
    scaling |= {"output_mean": "means[0,5]", "output_std": "means[1,5]"}
    network, _, _, arrays = read(file, arrays=file.with_name("means"), **scaling)
    mean, deviation = arrays["means"]
    _check((_first_output(network, mean[:5]) - mean[5]) / deviation[5], -0.712901)
    rng, heights = np.random.default_rng(0), (0.5, 0.75, 1.25, 1.5, 1.75, 2.0)
    x = np.vstack([np.insert(_step_flow(h, ROWS // 6, rng), 4, h, axis=1) for h in heights])
    return network, rng.permutation(x)


def channel_coefficient(folder):
    """Six strains and three velocities, from a run of its own channel: 4 × 2 × 2 m, at 0.1335 m/s."""
    scaling = {"input_mean": "mean[:9]", "input_std": "std[:9]", "output_mean": "mean[9]", "output_std": "std[9]"}
    file = _locate(folder, "channel_coefficient/ML_LES.npz")
    network, _, _, arrays = read(file, activations="relu,identity", **scaling)
    _check((_first_output(network, arrays["mean"][:9]) - arrays["mean"][9]) / arrays["std"][9], 0.816491)
    settings = {"grid.cells": [40, 50, 30], "grid.size": [4, 2, 2], "grid.stretch.y": "tanh(1.7*(2*s - 1))"}
    simulation, rows = solver.Simulation(solver.load_case("channel_395", settings, closure="smagorinsky")), []
    for end in (40, 45, 50):
        next(row for row in March(simulation) if row["time"] > end)
        velocity = [dataset(simulation)[f"{name}_centre"].to_numpy().T.ravel() for name in "uvw"]
        rows.append(np.column_stack([symmetric(gradients(simulation))[:, *np.triu_indices(3)], *velocity]))
    return network, 0.1335 * np.random.default_rng(0).permutation(np.vstack(rows))


def stress_network(folder):
    """Before the scaling of its outputs."""
    network = surrogate_net.load(folder, activations="leaky_relu(0.3),identity", layout="in_out", ignore="OutScaling")
    expected = [0.072832, 0.030054, 0.043327, 0.472879, 0.417675, 0.759791]
    _check(network.predict([[0.5, 0.1, -0.6, 0.3, 0.4, 0.01]])[0], expected)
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
    folder = _locate(folder, "subgrid_stress")
    scaling = {"output_mean": "OutScaling[::2]", "output_std": "OutScaling[1::2] - OutScaling[::2]"}
    network = surrogate_net.load(stress_network(folder), arrays=folder / "OutScaling.dat", **scaling)
    return network, stress_inputs(turbulent_gradients()[:ROWS], 0.02)[0]


NETWORKS = {
    "TD1": partial(su2, "flamelet/MLP_TD1.mlp", 0.184681),
    "SPV": partial(su2, "flamelet/MLP_SPV.mlp", 0.106709),
    "Air": partial(su2, "equation_of_state/MLP_Air.mlp", 0.345168),
    "siloxane": partial(su2, "equation_of_state/MLP_siloxane_MM.mlp", 0.297188),
}
_OTHERS = ocean_stress, plasma_transport, radiation, convection, airfoil_polars, step_viscosity, channel_coefficient
NETWORKS |= {reader.__name__: reader for reader in (*_OTHERS, subgrid_stress)}
