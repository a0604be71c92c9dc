"""Small .keras files, laid out as Keras 3 writes them."""

import io
import json
import zipfile

import h5py
import numpy as np
import pytest

from surrogate_net import InputError, load

RNG = np.random.default_rng(0)
KERNEL, X = RNG.integers(-8, 8, (6, 2)) / 4, RNG.normal(size=(5, 6))
FOLDERS = {"Dense": "dense", "BatchNormalization": "batch_normalization"}


def layer(kind, *weights, module="keras.layers", **config):
    return {"module": module, "class_name": kind, "config": {"name": kind.lower(), **config}}, weights


def dense(activation="linear", kernel=KERNEL, **config):
    return layer("Dense", kernel, activation=activation, use_bias=False, **config)


def function(name, module):
    return {"module": module, "class_name": "function", "config": name, "registered_name": name}


def batch_normalization(size, axis):
    ones = np.ones(size)
    return layer("BatchNormalization", 1.0 + np.arange(size), 0 * ones, ones, 4 * ones, axis=axis, epsilon=0)


def configuration(shape, layers):
    return {"layers": [layer("InputLayer", batch_shape=[None, *shape])[0], *(entry for entry, _ in layers)]}


def save(path, shape, *layers):
    with h5py.File(contents := io.BytesIO(), "w") as file:
        for entry, weights in layers:
            for number, values in enumerate(weights):
                file[f"layers/{FOLDERS[entry['class_name']]}/vars/{number}"] = values
    with zipfile.ZipFile(path, "w") as archive:
        model = {"module": "keras", "class_name": "Sequential", "config": configuration(shape, layers)}
        archive.writestr("config.json", json.dumps(model))
        archive.writestr("model.weights.h5", contents.getvalue())
    return path


@pytest.mark.parametrize(
    ("shape", "layers", "cause"),
    [
        ([6], [dense(function("leaky_relu", None))], "'leaky_relu' is a function of your own"),
        ([6], [dense(function("swish", "builtins"))], "'swish' is a function of your own"),
        ([6], [dense(function("swish", "keras_extras"))], "'swish' is a function of your own"),
        ([6], [dense(module=None)], "a class of your own"),
        ([6], [dense(gain=2)], "setting 'gain' is unknown"),
        ([6], [dense(), layer("Softmax", axis=0)], "Softmax layer 'softmax': mixes the rows of a batch"),
        ([6], [dense(), layer("Lambda")], "a function of your own"),
        ([6], [dense(), layer("LSTM")], "LSTM layer 'lstm': it is not supported"),
        ([5], [dense()], "do not fit 5 values"),
    ],
)
def test_what_the_configuration_shows_to_be_unknown_is_refused(tmp_path, shape, layers, cause):
    with pytest.raises(InputError, match=cause):
        load(save(tmp_path / "m.keras", shape, *layers))


def test_axes_and_channels_first_follow_the_shape_of_an_example(tmp_path):
    layers = batch_normalization(2, axis=1), layer("Flatten", data_format="channels_first"), dense()
    normalised = (X.reshape(-1, 2, 3) - 1) / 2 * [[1], [2]]
    expected = normalised.transpose(0, 2, 1).reshape(-1, 6) @ KERNEL
    np.testing.assert_allclose(load(save(tmp_path / "m.keras", [2, 3], *layers)).predict(X), expected)
    for shape, axis in (([6], 1), ([4, 6], 2), ([None, 6], -1)):
        network = load(save(tmp_path / "m.keras", shape, dense(), batch_normalization(2, axis)))
        np.testing.assert_allclose(network.predict(X), (X @ KERNEL - 1) / 2 * [1, 2])


def test_an_example_whose_rows_are_treated_differently_is_one_point(tmp_path):
    x = RNG.normal(size=(5, 2, 6))
    network = load(save(tmp_path / "m.keras", [2, 6], dense(), batch_normalization(2, axis=1)))
    np.testing.assert_allclose(network.predict(x.reshape(5, 12)), ((x @ KERNEL - 1) / 2 * [[1], [2]]).reshape(5, 4))
    flatten = layer("Flatten", data_format="channels_first")
    network = load(save(tmp_path / "m.keras", [2, 6], dense(), flatten))
    np.testing.assert_allclose(network.predict(x.reshape(5, 12)), (x @ KERNEL).transpose(0, 2, 1).reshape(5, 4))


def test_bfloat16_weights(tmp_path):
    upper_halves = (KERNEL.astype(np.float32).view(np.uint32) >> 16).astype("<u2").view("V2")
    np.testing.assert_allclose(load(save(tmp_path / "m.keras", [6], dense(kernel=upper_halves))).predict(X), X @ KERNEL)


def test_a_live_model_is_checked_against_its_own_predictions():
    class Model:
        """As in the versions of Keras that save a user's function by its name alone."""

        __module__, compute_dtype = "keras.models", "float32"

        def __init__(self, slope):
            self.slope = slope

        def get_config(self):
            return configuration([6], [dense("leaky_relu")])

        def save(self, path):
            save(path, [6], dense("leaky_relu"))

        def predict(self, x, verbose):
            return np.maximum(x @ KERNEL, self.slope * x @ KERNEL)

    np.testing.assert_allclose(load(Model(0.2)).predict(X), Model(0.2).predict(X, 0))
    with pytest.raises(InputError, match="do not agree with its own predict"):
        load(Model(0.01))
