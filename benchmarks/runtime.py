"""ONNX Runtime as a contender: float32, one thread, every optimisation, bound buffers, and its best batch size."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from surrogate_net.timing import interleaved, per_row

_OPERATORS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "leaky_relu": "LeakyRelu"}
_BATCHES = (128, 256, 512, 1024, 2048, 4096, 8192, 16_384)


def _session(network):
    nodes, tensors, value = [], [], "x"
    for n, (weights, bias, activation) in enumerate(network.layers):
        tensors += [numpy_helper.from_array(a.astype(np.float32), f"{k}{n}") for a, k in ((weights, "w"), (bias, "b"))]
        nodes.append(helper.make_node("Gemm", [value, f"w{n}", f"b{n}"], [value := f"z{n}"], transB=1))
        if activation.name != "identity":
            slope = dict(zip(["alpha"], activation.parameters, strict=False))
            nodes.append(helper.make_node(_OPERATORS[activation.name], [value], [value := f"a{n}"], **slope))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])]
        for name, width in (("x", network.inputs), (value, network.outputs))
    ]
    graph = helper.make_graph(nodes, "network", *ends, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options), value


def onnx_runtime(network, rows):
    session, output = _session(network)

    def contender(batch):
        x, y, binding = rows[:batch].copy(), np.zeros((batch, network.outputs), np.float32), session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_output(output, "cpu", 0, np.float32, y.shape, y.ctypes.data)
        timed = per_row(lambda _, keep=y: session.run_with_iobinding(binding), x)
        exact = network.predict(x.astype(float))
        assert np.abs(y - exact).max() < 1e-3 * exact.std()
        return timed

    contenders = {batch: contender(batch) for batch in _BATCHES}
    times = interleaved(contenders, 5)
    return contenders[min(times, key=lambda batch: np.median(times[batch]))]
