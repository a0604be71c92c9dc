"""Keras's two kinds of file: where each keeps the configuration, and each layer's weights."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_BYTES, MAX_WEIGHTS
from surrogate_net.errors import InputError
from surrogate_net.files import require_unpacked_within
from surrogate_net.formats.keras_layers import Config, convert, layers_of
from surrogate_net.network.network import Network


@contextmanager
def _as_keras_writes_it() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, json.JSONDecodeError, OSError) as error:
        raise InputError(f"not a whole Keras model ({error})") from None
    except (KeyError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InputError(f"not laid out as Keras saves a model ({error!r}); save it again, or as ONNX") from None


def _array(dataset: Any) -> Array:
    if dataset.size > MAX_WEIGHTS or dataset.external or dataset.is_virtual:
        raise InputError(f"{dataset.name} is stored in another file, or is past the limit of {MAX_WEIGHTS:,} weights")
    values = np.asarray(dataset[()])
    if values.dtype == "V2":  # bfloat16, which HDF5 lacks, is the upper half of a float32
        return (values.view("<u2").astype(np.uint32) << 16).view(np.float32)
    return values


def load_h5(path: Path) -> Network:
    """Weights lie under their outermost layer's name, in the order of its list `weight_names`."""
    with _as_keras_writes_it(), h5py.File(path) as file:
        if "model_config" not in file.attrs:
            raise InputError("it holds weights without their layers; save the whole model, with model.save('m.keras')")

        def weights(route: list[tuple[Config, Config]]) -> list[Array]:
            outermost, name = route[0][1]["config"]["name"], route[-1][1]["config"]["name"]
            if (group := file["model_weights"].get(outermost)) is None:
                return []
            keys = [key.decode() if isinstance(key, bytes) else key for key in group.attrs["weight_names"]]
            return [_array(group[key]) for key in keys if len(route) == 1 or key.split("/")[-2:-1] == [name]]

        return convert(json.loads(file.attrs["model_config"]), weights)


def _snake_case(name: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", name)).lower()


def load_keras(path: Path) -> Network:
    """Weights are keyed by class and order, as in layers/dense_1, whatever the layers are called."""
    with _as_keras_writes_it(), zipfile.ZipFile(path) as archive:
        require_unpacked_within(MAX_BYTES, archive)
        with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
            # Windows writes backslashes, and Keras 2.13 another word for "layers" and gaps in its numbers.
            names: list[str] = []
            file.visit(names.append)
            found = {n.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers"): n for n in names}

            def weights(route: list[tuple[Config, Config]]) -> list[Array]:
                folder = ""
                for model, layer in route:
                    alike = [id(other) for other in layers_of(model) if other["class_name"] == layer["class_name"]]
                    stem = f"{folder}layers/{_snake_case(layer['class_name'])}"
                    suffixes = {match[1] for key in found if (match := re.match(rf"{re.escape(stem)}(|_\d+)/", key))}
                    if not suffixes:
                        return []
                    folder = stem + sorted(suffixes, key=lambda s: int(s[1:] or 0))[alike.index(id(layer))] + "/"
                group = file[found[folder + "vars"]] if folder + "vars" in found else {}
                return [_array(group[key]) for key in sorted(group, key=int)]

            return convert(json.loads(archive.read("config.json")), weights)
