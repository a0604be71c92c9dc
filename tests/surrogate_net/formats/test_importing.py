import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from surrogate_net import InputError, Network, load
from surrogate_net.formats.checking import check_import

MODELS = Path(__file__).parent / "models"
ANSWERS = {name: np.array(rows) for name, rows in json.loads((MODELS / "answers.json").read_text()).items()}
X = ANSWERS.pop("x")
RNG = np.random.default_rng(0)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_real_exporters_file_gives_the_frameworks_answers(name):
    assert ANSWERS[name].std(axis=0).min() > 1e-3
    np.testing.assert_allclose(load(MODELS / name).predict(X), ANSWERS[name], atol=1e-5)


@pytest.mark.parametrize("name", ["torch_dynamo.onnx", "torch_opset13.onnx", "torch_opset18.onnx"])
def test_activations_are_recognised_however_they_are_spelled(name):
    found = [layer.activation.name for layer in load(MODELS / name).layers]
    assert found == [
        "relu",
        "tanh",
        "silu",
        "gelu",
        "leaky_relu",
        "gelu_tanh",
        "elu",
        "softplus",
        "softplus",
        "sigmoid",
        "clip",
    ]


@pytest.mark.parametrize("name", ["keras2_graph.h5", "keras3_graph.keras"])
def test_columns_take_the_names_of_their_tensors(name):
    assert load(MODELS / name).input_names == ("state_0", "state_1", "time")
    assert load(MODELS / name).output_names == ("weights_0", "weights_1", "mixture_0", "mixture_1")


def test_mish_is_recognised():
    assert "mish" in [layer.activation.name for layer in load(MODELS / "torch_mish.onnx").layers]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("torch.safetensors", "Give `activations`"),
        ("answers.json", "not an eddyfold model"),
        ("make.py", "unknown kind of model file"),
    ],
)
def test_what_cannot_be_read_whole_is_refused_with_the_cause(name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(MODELS / name)


@pytest.mark.parametrize("name", ["torch_rank1.onnx", "keras3_nested.keras", "keras2_nested.h5", "torch.safetensors"])
def test_a_cut_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes((MODELS / name).read_bytes()[:700])
    with pytest.raises(InputError, match=f"{name}: not a whole"):
        load(tmp_path / name)


def test_pickles_saved_models_and_missing_or_stray_sidecars_get_the_way_out(tmp_path):
    (tmp_path / "model.pt").write_bytes(b"anything")
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved" / "saved_model.pb").touch()
    shutil.copy(MODELS / "torch_sidecar.onnx", tmp_path)
    model = onnx.load(MODELS / "torch_sidecar.onnx", load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = "../model.pt" if entry.key == "location" else entry.value
    (tmp_path / "saved" / "stray.onnx").write_bytes(model.SerializeToString())
    causes = {
        "model.pt": "pickle.*export",
        "saved": "SavedModel.*.keras",
        "torch_sidecar.onnx": "torch_sidecar.onnx.data, which is missing",
        "saved/stray.onnx": "outside the model's folder",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load(tmp_path / name)


def graph(path, nodes, shape=(4, 3), opset=20, **constants):
    tensors = [numpy_helper.from_array(np.float32(values), name) for name, values in constants.items()]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, s)] for name, s in (("x", shape), ("y", None))]
    steps = [helper.make_node(kind, a.split(), [b], **dict(more)) for kind, a, b, *more in nodes]
    opsets = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(helper.make_graph(steps, "graph", *ends, tensors), opset_imports=opsets), path)
    return path


def test_gemm_factors_reversed_operands_and_limits_for_each_output(tmp_path):
    w, b, floor = RNG.normal(size=(3, 2)), [0.3, -1], [0.5, -2]
    nodes = [("Sub", "one x", "a"), ("Gemm", "a w b", "c", ("alpha", 2.0), ("beta", 3.0)), ("Max", "floor c", "y")]
    network = load(graph(tmp_path / "m.onnx", nodes, one=1, w=w, b=b, floor=floor))
    np.testing.assert_allclose(network.predict(X), np.maximum(2 * (1 - X) @ w + 3 * np.array(b), floor), atol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "constant", "cause"),
    [
        ([("MatMul", "c x", "y")], np.ones((4, 4)), "MatMul node .* mixes the rows"),
        ([("Add", "x c", "y")], np.arange(4)[:, None], "rows of a batch differently"),
        ([("Softmax", "x", "y", ("axis", 0))], 0, "Softmax node .* mixes the rows"),
        ([("Floor", "x", "y")], 0, "Floor node .* is not supported"),
        ([("Cast", "x", "a", ("to", 6)), ("Cast", "a", "y", ("to", 1))], 0, "rounds to int32"),
    ],
)
def test_a_graph_that_is_no_network_of_rows_is_refused(tmp_path, nodes, constant, cause):
    with pytest.raises(InputError, match=cause):
        load(graph(tmp_path / "m.onnx", nodes, c=constant))


def test_a_constant_over_the_input(tmp_path):
    np.testing.assert_allclose(load(graph(tmp_path / "m.onnx", [("Div", "c x", "y")], c=2)).predict(X), 2 / X)


@pytest.mark.parametrize("limits", [{"min": -1.0, "max": 6.0}, {"min": 0.5}, {"max": 0.5}])
def test_clip_before_opset_11_takes_its_limits_as_attributes(tmp_path, limits):
    w, nodes = RNG.normal(size=(3, 2)), [("MatMul", "x w", "a"), ("Clip", "a", "y", *limits.items())]
    network = load(graph(tmp_path / "m.onnx", nodes, opset=9, w=w))
    np.testing.assert_allclose(network.predict(X), np.clip(X @ w, limits.get("min"), limits.get("max")), atol=1e-5)


def test_the_check_against_the_source_notices_a_small_mistake():
    network = Network.random([3, 5, 2], "gelu", "identity")
    other = Network.from_layers([(*network.layers[0][:2], "gelu_tanh"), network.layers[1]])
    with pytest.raises(InputError, match="do not agree"):
        check_import(network, other.predict, "the source")


def test_bare_weights_with_activations_and_scaling(tmp_path):
    found = load(MODELS / "torch.safetensors", activations="tanh,clip(0, 6)")
    np.testing.assert_allclose(found.predict(X), ANSWERS["torch_rank1.onnx"], atol=1e-5)

    network, mean, std = Network.random([3, *[4] * 10, 2], "tanh", "identity"), RNG.normal(size=5), np.arange(1, 6)
    arrays = {f"{k}{n}": a.T + 0.1 for n, layer in enumerate(network.layers) for k, a in zip("Wb", layer, strict=False)}
    np.savez(path := tmp_path / "m.npz", **dict(sorted(arrays.items())), mean=mean, std=std)
    scaling = {"input_mean": "mean[:3]", "input_std": "1,2,3", "output_mean": "mean[-2:]", "output_std": "std[-1]"}
    expected = network.with_parameters(network.parameters + 0.1).predict((X - mean[:3]) / std[:3]) * 5 + mean[3:]
    np.testing.assert_allclose(load(path, activations="tanh,identity", **scaling).predict(X), expected)
    with pytest.raises(InputError, match="mean, std: neither"):
        load(path, activations="tanh,identity")


def test_bare_weights_are_never_guessed_at(tmp_path):
    a, b = RNG.normal(size=(2, 3, 3))
    np.savez(path := tmp_path / "m.npz", **{"output.weight": b, "input.weight": a})
    options = {"activations": ["tanh", "identity"]}
    with pytest.raises(InputError, match="give `order`"):
        load(path, **options)
    options["order"] = ["input.weight", "output.weight"]
    with pytest.raises(InputError, match="either way round"):
        load(path, **options)
    np.testing.assert_allclose(load(path, **options, layout="in_out").predict(X), np.tanh(X @ a) @ b)
    np.savez(path, weights=np.array([a, None], object))
    with pytest.raises(InputError, match="pickled"):
        load(path, **options)


def test_a_model_that_was_exported_with_a_whole_data_set_is_read_from_a_few_rows(tmp_path):
    model = onnx.load(MODELS / "torch_softmax.onnx")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 10**8
    onnx.save(model, tmp_path / "m.onnx")
    assert load(tmp_path / "m.onnx").hash == load(MODELS / "torch_softmax.onnx").hash


def test_a_map_over_a_sequence_is_unrolled(tmp_path):
    def tensor(name, shape=None):
        return helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, shape)

    inner = [helper.make_node("Sin", ["part"], ["sine"]), helper.make_node("Sum", ["sine", "whole", "e"], ["sum"])]
    body = helper.make_graph(inner, "body", [tensor("part"), tensor("whole")], [tensor("sum")])
    nodes = [
        helper.make_node("Exp", ["x"], ["e"]),
        helper.make_node("SequenceConstruct", ["x", "e"], ["parts"]),
        helper.make_node("SequenceMap", ["parts", "x"], ["sums"], body=body),
        helper.make_node("ConcatFromSequence", ["sums"], ["y"], axis=1),
    ]
    graph = helper.make_graph(nodes, "map", [tensor("x", ["rows", 3])], [tensor("y")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), tmp_path / "m.onnx")
    expected = np.hstack([np.sin(part) + X + np.exp(X) for part in (X, np.exp(X))])
    np.testing.assert_allclose(load(tmp_path / "m.onnx").predict(X), expected)
