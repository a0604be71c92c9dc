"""Bare arrays, and the chain that they form. The user gives the activations; the shapes must settle the rest."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_BYTES, require_few_weights
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import require_unpacked_within
from surrogate_net.network.network import Network

LAYOUTS = ("out_in", "in_out")
_ROLES = [("weights", "biases"), ("weight", "bias"), ("kernel", "bias"), ("coefs", "intercepts"), ("w", "b")]
_ROLES += [("weights", "bias"), ("weight", "biases"), ("a", "b")]


@dataclass(frozen=True)
class Weights:
    """The arrays of a file that does not describe its layers. Each must find a use, unless it is `spare`."""

    arrays: dict[str, Array]
    spare: set[str] = field(default_factory=set)
    kind: str = ""  # the code whose layout it has, if that is recognised
    options: dict[str, Any] = field(default_factory=dict)  # those of `load` that the layout settles
    example: tuple[Array, Array] | None = None  # inputs, and the outputs that the file says they give


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def read_npz(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            require_unpacked_within(MAX_BYTES, archive)
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except zipfile.BadZipFile:
        raise InputError("not a whole .npz file") from None
    except ValueError as error:
        if "allow_pickle" in str(error):
            raise InputError("it holds pickled objects, which could run code; save each array by itself") from None
        raise


def read_safetensors(path: Path) -> dict[str, Array]:
    try:
        return safetensors.numpy.load_file(path)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"not a whole safetensors file of float16, float32 or float64 arrays ({error})") from None


def _bias_name(name: str, arrays: dict[str, Array]) -> str | None:
    """W2 goes with b2, fc.weight with fc.bias, and arr_2 or 2 with an arr_3 or 3 that is no matrix."""
    by_lower = {key.lower(): key for key in arrays if arrays[key].ndim < 2 or 1 in arrays[key].shape}
    guesses = [bias.join(name.lower().rsplit(role, 1)) for role, bias in _ROLES if role in name.lower()]
    if (match := re.fullmatch(r"(arr_|)(\d+)", name)) and arrays[name].ndim == 2:
        after = f"{match[1]}{int(match[2]) + 1}"
        guesses += [after] if after in arrays and arrays[after].ndim < 2 else []
    return next((by_lower[guess] for guess in guesses if guess in by_lower), None)


def _in_order(names: list[str]) -> list[str]:
    if len({re.sub(r"\d+", "#", name) for name in names}) > 1:
        raise InputError(f"the names do not number the layers; give `order`, a list of {', '.join(names)}")
    return sorted(names, key=lambda name: [int(number) for number in re.findall(r"\d+", name)])


def assemble(
    arrays: dict[str, Array], activations: Sequence[str], order: Sequence[str] | None, layout: str | None
) -> Network:
    """Every array must find its place. A matrix may be a 1×1 convolution's kernel, or flat if it has a bias."""
    require_few_weights(sum(array.size for array in arrays.values() if array.ndim > 1))
    if norms := [name for name in arrays if name.endswith(("running_mean", "moving_mean:0"))]:
        raise InputError(f"{norms[0]} is of a batch normalisation, whose place is not stored; load the model itself")
    arrays = {name: a.reshape(a.shape[:2]) if set(a.shape[2:]) == {1} else a for name, a in arrays.items()}
    found = {name: _bias_name(name, arrays) for name, array in arrays.items() if array.ndim in (1, 2)}
    # In PyTorch, a `weight` that is as long as its bias is a normalisation's gain.
    biases = {
        name: bias
        for name, bias in found.items()
        if arrays[name].ndim == 2 or (bias and (arrays[name].size > arrays[bias].size or not name.endswith("weight")))
    }
    for name in order or ():
        if name not in biases:
            raise unknown("matrix", name, biases)
    matrices = list(order or (name for name in biases if name not in biases.values()))
    if left := [name for name in arrays if name not in matrices and name not in map(biases.get, matrices)]:
        raise InputError(
            f"{', '.join(left[:20])}: neither a layer's matrix nor its bias. Name scaling arrays in input_mean, "
            "input_std, output_mean and output_std, and others in `ignore`; export a model with other layers to ONNX"
        )
    names = matrices if order else _in_order(matrices)
    if not names:
        raise InputError("it holds no matrix")
    if len(activations) == 2 and len(names) > 2:
        activations = [activations[0]] * (len(names) - 1) + [activations[1]]
    if len(activations) != len(names):
        raise InputError(
            f"the file does not say which activations its {len(names)} layers use. Give `activations`: one for each "
            "layer, or the hidden layers' and the last one's, such as relu,identity"
        )
    if layout not in (None, *LAYOUTS):
        raise unknown("layout", str(layout), LAYOUTS)

    def matrix(name: str, form: str) -> Array:
        array = arrays[name]
        if array.ndim == 1:
            width = arrays[biases[name] or ""].size
            if not width or array.size % width:
                raise InputError(f"the {array.size} values of {name} do not form a matrix for its {width} biases")
            array = array.reshape((width, -1) if form == "out_in" else (-1, width))
        return array if form == "out_in" else array.T

    def layers(form: str) -> list[tuple[Array, Array, str]]:
        turned = [matrix(name, form) for name in names]
        offsets = [arrays.get(biases[name] or "", np.zeros(len(w))) for name, w in zip(names, turned, strict=True)]
        return list(zip(turned, offsets, activations, strict=True))

    def fits(form: str) -> bool:
        chain = layers(form)
        return all(len(w) == b.size for w, b, _ in chain) and all(
            len(a[0]) == b[0].shape[1] for a, b in pairwise(chain)
        )

    possible = [layout] if layout else list(filter(fits, LAYOUTS))
    if len(possible) != 1:
        shapes = ", ".join(f"{name} {arrays[name].shape}" for name in names)
        cause = "fit either way round; give `layout`, out_in or in_out" if possible else "do not form a chain"
        raise InputError(f"the matrices {shapes} {cause}")
    return Network.from_layers(layers(possible[0]))
