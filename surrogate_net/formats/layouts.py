"""Files of arrays whose names show which code they were made for, and so settle the options of `load`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.formats.weights import Weights

_RRTMGP_ACTIVATIONS = {"linear": "identity", "gaussian": "exp(-s*s)", "hard_sigmoid": "max(0, min(1, 0.2*s + 0.5))"}


def _mom6(weights: Weights) -> Weights:
    """As its module MOM_ANN reads it."""
    arrays = weights.arrays
    names = {"input_mean": "input_means", "input_std": "input_norms"}
    names |= {"output_mean": "output_means", "output_std": "output_norms"}
    hidden = arrays["layer_sizes"].size > 2
    options = {"activations": "relu," * hidden + "identity", "layout": "in_out"}
    options |= {key: name for key, name in names.items() if name in arrays}
    example = (arrays["x_test"], arrays["y_test"]) if {"x_test", "y_test"} <= set(arrays) else None
    spare = {"num_layers", "layer_sizes", "x_test", "y_test", *names.values()}
    return replace(weights, spare=weights.spare | spare, kind="MOM6", options=options, example=example)


def _cam(weights: Weights) -> Weights:
    """The convection scheme of Yuval and O'Gorman. Its outputs are five profiles, each with one mean and deviation.

    The second and third are fluxes between levels, and so are shorter by one.
    """
    arrays = dict(weights.arrays)
    last = max((name for name in arrays if re.fullmatch(r"b\d", name)), default="w1")
    levels, rest = divmod(arrays[last].size + 2, 5)
    for name in ("oscale_mean", "oscale_stnd"):
        if arrays[name].size == 5 and not rest:
            arrays[name] = np.repeat(arrays[name], [levels, levels - 1, levels - 1, levels, levels])
    names = {"input_mean": "fscale_mean", "input_std": "fscale_stnd"}
    names |= {"output_mean": "oscale_mean", "output_std": "oscale_stnd"}
    options = {"activations": "relu,identity", "layout": "out_in", **names}
    return Weights(arrays, weights.spare | set(names.values()), "CAM", options)


def _words(array: Array) -> list[str]:
    """Of netCDF's strings, or of its rows of characters."""
    rows = [b"".join(row) for row in array] if array.ndim == 2 else array.tolist()
    return [(row.decode() if isinstance(row, bytes) else str(row)).strip() for row in rows]


def _rrtmgp(weights: Weights) -> Weights:
    """Outputs with a mean and deviation are eighth roots of cross-sections. The rest are roots of Planck fractions.

    A network of both kinds leaves the means of its second half unwritten.
    """
    arrays = weights.arrays
    names = _words(arrays["nn_inputs_char"])
    roots = dict.fromkeys(("h2o", "o3"), "sqrt(sqrt(x))")
    options: dict[str, Any] = {
        "activations": [_RRTMGP_ACTIVATIONS.get(name, name) for name in _words(arrays["nn_activation_char"])],
        "layout": "in_out",
        "inputs": names,
        "input_transform": {name: formula for name, formula in {"play": "log(x)", **roots}.items() if name in names},
        "input_mean": "nn_input_coeffs_min",
        "input_std": "nn_input_coeffs_max - nn_input_coeffs_min",
        "output_transform": "y**2",
    }
    if {"nn_output_coeffs_mean", "nn_output_coeffs_std"} <= set(arrays):
        mean, deviation = arrays["nn_output_coeffs_mean"], arrays["nn_output_coeffs_std"]
        options |= {"output_mean": "nn_output_coeffs_mean", "output_std": "nn_output_coeffs_std"}
        options["output_transform"] = "y**8"
        if np.isnan(mean).any():
            half = mean.size // 2
            if not np.isnan(mean[half:]).all():
                raise InputError("nn_output_coeffs_mean has missing values")
            options["output_transform"] = {f":{half}": "y**8", f"{half}:": "y**2"}
            arrays = arrays | {
                "nn_output_coeffs_mean": np.append(mean[:half], np.zeros(half)),
                "nn_output_coeffs_std": np.append(deviation[:half], np.ones(half)),
            }
    spare = {name for name in arrays if re.fullmatch(r"nn_(dimsize|(in|out)put_coeffs_\w+)", name)}
    return Weights(arrays, weights.spare | spare, "RRTMGP-NN", options)


# Each reader, with the arrays that mark its files.
_LAYOUTS = {
    _mom6: {"num_layers", "layer_sizes", "A0", "b0"},
    _cam: {"w1", "fscale_mean", "fscale_stnd", "oscale_mean", "oscale_stnd"},
    _rrtmgp: {"nn_weights_1", "nn_activation_char", "nn_inputs_char", "nn_input_coeffs_min", "nn_input_coeffs_max"},
}


def recognised(weights: Weights) -> Weights:
    return next((read(weights) for read, marks in _LAYOUTS.items() if marks <= set(weights.arrays)), weights)
