"""Keras's two kinds of file: where each keeps the configuration, and each layer's weights."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_BYTES
from surrogate_net.errors import InputError
from surrogate_net.files import require_unpacked_within
from surrogate_net.formats.hdf5_dataset import read_dataset
from surrogate_net.formats.keras_graph import Route, layers_of, read
from surrogate_net.formats.keras_layers import snake_case
from surrogate_net.formats.points import Reading
from surrogate_net.network.network import AnyNetwork


@contextmanager
def _as_keras_writes_it() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (zipfile.BadZipFile, json.JSONDecodeError, OSError) as error:
        raise InputError(f"not a whole Keras model ({error})") from None
    except (KeyError, TypeError, IndexError, ValueError, StopIteration, AttributeError, RecursionError) as error:
        raise InputError(f"not laid out as Keras saves a model ({error!r}); save it again, or as ONNX") from None


def load_h5(path: Path) -> AnyNetwork:
    """Weights lie under their outermost layer's name, in the order of its list `weight_names`."""
    with _as_keras_writes_it(), h5py.File(path) as file:

        def weights(route: Route) -> list[Array]:
            outermost, name = route[0][1]["config"]["name"], route[-1][1]["config"]["name"]
            if (group := file["model_weights"].get(outermost)) is None:
                return []
            keys = [key.decode() if isinstance(key, bytes) else key for key in group.attrs["weight_names"]]
            return [read_dataset(group[key]) for key in keys if len(route) == 1 or key.split("/")[-2:-1] == [name]]

        version = file.attrs.get("keras_version", "")
        version = version.decode() if isinstance(version, bytes) else str(version)
        return read(json.loads(file.attrs["model_config"]), weights, version).network


def load_keras(path: Path) -> AnyNetwork:
    return read_keras(path).network


def read_keras(path: Path) -> Reading:
    """Weights are keyed by class and order, as in layers/dense_1, whatever the layers are called."""
    with _as_keras_writes_it(), zipfile.ZipFile(path) as archive:
        require_unpacked_within(MAX_BYTES, archive)
        with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
            # Windows writes backslashes, and Keras 2.13 another word for "layers" and gaps in its numbers.
            names: list[str] = []
            file.visit(names.append)
            found = {n.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers"): n for n in names}

            def weights(route: Route) -> list[Array]:
                folder = ""
                for model, layer in route:
                    alike = [id(other) for other in layers_of(model) if other["class_name"] == layer["class_name"]]
                    stem = f"{folder}layers/{snake_case(layer['class_name'])}"
                    suffixes = {match[1] for key in found if (match := re.match(rf"{re.escape(stem)}(|_\d+)/", key))}
                    if not suffixes:
                        return []
                    folder = stem + sorted(suffixes, key=lambda s: int(s[1:] or 0))[alike.index(id(layer))] + "/"
                group = file[found[folder + "vars"]] if folder + "vars" in found else {}
                return [read_dataset(group[key]) for key in sorted(group, key=int)]

            metadata = json.loads(archive.read("metadata.json")) if "metadata.json" in archive.namelist() else {}
            return read(json.loads(archive.read("config.json")), weights, str(metadata.get("keras_version", "")))
