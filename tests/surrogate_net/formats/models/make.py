"""Rewrite the models in this folder with the real exporters, each beside the framework's own answers.

python make.py torch    # needs torch, onnx, onnxscript and safetensors
python make.py sklearn  # needs scikit-learn and skl2onnx
python make.py keras    # needs keras 3, with any backend
python make.py keras2   # needs tensorflow, tf_keras and tf2onnx
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).parent
RNG = np.random.default_rng(0)
MEAN, DEVIATION = np.float32([1, -20, 0.5]), np.float32([0.5, 8, 2])
X = (MEAN + 2 * DEVIATION * RNG.normal(size=(12, 3))).astype(np.float32)
ANSWERS = {}


def strip(path):
    """Exporters embed stack traces, with paths."""
    model = onnx.load(path, load_external_data=False)
    for part in (model, model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        part.doc_string = ""
        del part.metadata_props[:]
    path.write_bytes(model.SerializeToString())


def with_torch():
    import safetensors.torch
    import torch
    from torch import nn

    class Every(nn.Module):
        def __init__(self):
            super().__init__()
            kinds = [nn.Tanh(), nn.SiLU(), nn.GELU(), nn.LeakyReLU(0.3), nn.GELU("tanh"), nn.ELU(0.7), nn.Softplus()]
            layers = [nn.Linear(3, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout(), nn.Linear(5, 4, bias=False)]
            for kind in kinds:
                layers += [kind, nn.Linear(4, 4)]
            self.body = nn.Sequential(*layers, nn.Softplus(beta=2), nn.BatchNorm1d(4), nn.Linear(4, 2), nn.Sigmoid())
            self.register_buffer("mean", torch.tensor(MEAN))
            self.register_buffer("deviation", torch.tensor(DEVIATION))

        def forward(self, x):
            y = self.body((x.flatten(1) - self.mean) / self.deviation)
            return torch.clamp(y * torch.tensor([3.0, -2.0]) + 1, min=-0.1)

    class Skip(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    def write(name, module, shape, **options):
        torch.onnx.export(module.eval(), (torch.ones(shape),), HERE / name, verbose=False, **options)
        strip(HERE / name)
        ANSWERS[name] = module(torch.tensor(X)).detach().numpy()

    torch.manual_seed(0)
    every = Every()
    for name, values in every.body.state_dict().items():
        if values.is_floating_point():
            values.uniform_(0.5, 2) if "var" in name else values.normal_(0, 0.7)
    write("torch_dynamo.onnx", every, (5, 1, 3), dynamo=True)
    write("torch_opset13.onnx", every, (1, 3), dynamo=False, opset_version=13, do_constant_folding=False)
    write("torch_opset18.onnx", every, (2, 3), dynamo=True, opset_version=18, external_data=False)
    plain = nn.Sequential(nn.Linear(3, 60), nn.Tanh(), nn.Linear(60, 6), nn.Tanh(), nn.Linear(6, 1), nn.ReLU6())
    plain[4].bias.data += 1
    write("torch_sidecar.onnx", plain, (1, 3), dynamo=True)
    write("torch_rank1.onnx", plain, (3,), dynamo=False)
    write("torch_rank3.onnx", plain, (2, 4, 3), dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "rows"}})
    safetensors.torch.save_file(plain.state_dict(), HERE / "torch.safetensors")
    write("torch_skip.onnx", Skip(nn.Linear(3, 3), nn.Tanh()), (1, 3), dynamo=False)
    write("torch_softmax.onnx", nn.Sequential(nn.Linear(3, 3), nn.Softmax(1)), (1, 3), dynamo=False)
    write("torch_mish.onnx", nn.Sequential(nn.Linear(3, 3), nn.Mish()), (1, 3), dynamo=False, opset_version=13)


def with_sklearn():
    import skl2onnx
    from sklearn import neural_network, pipeline, preprocessing

    network = neural_network.MLPRegressor(hidden_layer_sizes=(5, 4), activation="logistic", random_state=0)
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), network).fit(X, X[:, 0] * X[:, 2])
    onnx.save(skl2onnx.to_onnx(model, X), HERE / "sklearn.onnx")
    ANSWERS["sklearn.onnx"] = model.predict(X)[:, None]


def with_keras(keras, stem):
    kinds = keras.layers

    def layers():
        adapted = kinds.Normalization()
        adapted.adapt(X)
        return [
            adapted,
            kinds.Dense(5, "gelu", name="zebra"),
            kinds.BatchNormalization(center=False),
            kinds.Dropout(0.3),
            kinds.Dense(4, use_bias=False, name="dense_1"),
            kinds.LeakyReLU(0.1),
            kinds.Dense(4, "swish", name="dense"),
            kinds.Rescaling(0.5, 0.1),
            kinds.Dense(4, "softplus"),
            kinds.Dense(4, "elu"),
            kinds.Dense(2),
            kinds.Activation("sigmoid"),
            kinds.Normalization(mean=[1.0, 2.0], variance=[4.0, 9.0], invert=True),
        ]

    def functional(steps, join=lambda first, last: last):
        value = first = keras.Input((3,))
        for step in steps:
            value = step(value)
        return keras.Model(first, join(first, value))

    inner = keras.Sequential([kinds.Dense(4, "tanh"), kinds.Dense(5, "relu")])
    models = {
        "sequential": keras.Sequential([keras.Input((3,)), *layers()]),
        "functional": functional(layers()),
        "nested": functional([kinds.Rescaling(0.05), kinds.Dense(4), inner, kinds.Dense(1)]),
    }
    for name, model in models.items():
        for weight in model.weights:
            if not any(word in weight.name for word in ("mean", "variance", "count")) or "moving" in weight.name:
                weight.assign(RNG.normal(0, 0.7, weight.shape) ** (2 if "var" in weight.name else 1))
        for suffix in (".keras", ".h5"):
            model.save(HERE / f"{stem}_{name}{suffix}")
            ANSWERS[f"{stem}_{name}{suffix}"] = model.predict(X, verbose=0)
    if stem == "keras3":
        skip = functional([kinds.Dense(3)], lambda a, b: kinds.Add()([a, b]))
        for name, model in {
            "skip": skip,
            "layer_norm": functional([kinds.Dense(3), kinds.LayerNormalization()]),
        }.items():
            model.save(HERE / f"keras3_{name}.keras")
            ANSWERS[f"keras3_{name}.keras"] = model.predict(X, verbose=0)
    else:
        import tf2onnx

        tf2onnx.convert.from_keras(models["functional"], output_path=str(HERE / "tf2onnx.onnx"))
        ANSWERS["tf2onnx.onnx"] = ANSWERS["keras2_functional.h5"]


def with_keras_graph(keras, stem):
    """Two inputs and two outputs, a nested model that is called twice, and operations that are not layers."""
    kinds, ops = keras.layers, keras.ops if stem == "keras3" else __import__("tensorflow")
    state, time, inner = keras.Input((2,), name="state"), keras.Input((1,), name="time"), keras.Input((4,))
    block = keras.Model(inner, [kinds.PReLU()(inner), kinds.LayerNormalization()(inner)])
    a, b = block(kinds.Dense(4, "hard_sigmoid")(kinds.Concatenate()([state / 10, time])) - 0.5)
    c, d = block(kinds.Dense(4, "selu")(2 - ops.sin(state[:, :1]) ** 2 * time))
    pairs = kinds.Conv1D(2, 1, activation="softsign")(kinds.Reshape((2, 2))(kinds.Multiply()([a, d])))
    weights = kinds.Dense(2, "softmax", name="weights")(kinds.Add()([b, c]))
    model = keras.Model([state, time], [weights, kinds.Dot(1, name="mixture")([weights, pairs])])
    for weight in model.weights:
        weight.assign(RNG.normal(0, 0.7, weight.shape))
    for suffix in (".keras", ".h5"):
        model.save(HERE / f"{stem}_graph{suffix}")
        ANSWERS[f"{stem}_graph{suffix}"] = np.hstack(model.predict([X[:, :2], X[:, 2:]], verbose=0))


def with_keras_operations(keras):
    ops, x = keras.ops, keras.Input((3,))
    matrix = ops.reshape(ops.leaky_relu(keras.layers.Dense(6)(x), 0.1), (-1, 2, 3))
    y = ops.einsum("bi,bij->bj", ops.elu(x, 0.5), ops.transpose(matrix, (0, 2, 1)))
    model = keras.Model(x, y / ops.norm(x, axis=-1, keepdims=True))
    model.save(HERE / "keras3_operations.keras")
    ANSWERS["keras3_operations.keras"] = model.predict(X, verbose=0)


if __name__ == "__main__":
    match sys.argv[1]:
        case "torch":
            with_torch()
        case "sklearn":
            with_sklearn()
        case "keras":
            with_keras(__import__("keras"), "keras3")
            with_keras_graph(__import__("keras"), "keras3")
            with_keras_operations(__import__("keras"))
        case "keras2":
            with_keras(__import__("tf_keras"), "keras2")
            with_keras_graph(__import__("tf_keras"), "keras2")
    file = HERE / "answers.json"
    stored = json.loads(file.read_text()) if file.exists() else {}
    stored |= {name: values.tolist() for name, values in {"x": X, **ANSWERS}.items()}
    file.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(rows)}' for name, rows in stored.items()) + "\n}\n")
