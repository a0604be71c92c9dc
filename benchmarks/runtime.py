"""ONNX Runtime and PyTorch as contenders: float32, one thread, every optimisation, and their best batch size."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from solver.backends.cpu.kernels import CpuKernel
from solver.grid.backend import Assignments
from solver.grid.fields import Field
from solver.grid.stencil import field
from solver.physics.closures.model import ClosureModel
from solver.physics.fields import network_outputs
from surrogate_net.symbolic.expr import substitute
from surrogate_net.timing import interleaved, per_row

_OPERATORS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "leaky_relu": "LeakyRelu"}
_BATCHES = (128, 256, 512, 1024, 2048, 4096, 8192, 16_384)


def _session(network, columns=False):
    """With `columns`, each input has a row of x, and not each point."""
    nodes, tensors, value = [], [], "x"
    for n, (weights, bias, activation) in enumerate(network.layers):
        tensors += [numpy_helper.from_array(a.astype(np.float32), f"{k}{n}") for a, k in ((weights, "w"), (bias, "b"))]
        nodes.append(
            helper.make_node(
                "Gemm", [value, f"w{n}", f"b{n}"], [value := f"z{n}"], transB=1, transA=int(columns and not n)
            )
        )
        if activation.name != "identity":
            slope = dict(zip(["alpha"], activation.parameters, strict=False))
            nodes.append(helper.make_node(_OPERATORS[activation.name], [value], [value := f"a{n}"], **slope))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x", [None, network.inputs][:: 1 - 2 * columns]), (value, [None, network.outputs]))
    ]
    graph = helper.make_graph(nodes, "network", *ends, tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options), value


def _bound(session, output, x, y):
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output(output, "cpu", 0, np.float32, y.shape, y.ctypes.data)
    return lambda *_, keep=(x, y): session.run_with_iobinding(binding)


def _fastest(contender):
    contenders = {batch: contender(batch) for batch in _BATCHES}
    times = interleaved(contenders, 5)
    return contenders[min(times, key=lambda batch: np.median(times[batch]))]


def onnx_runtime(network, rows):
    session, output = _session(network)

    def contender(batch):
        x, y = rows[:batch].copy(), np.zeros((batch, network.outputs), np.float32)
        timed = per_row(_bound(session, output, x, y), x)
        exact = network.predict(x.astype(float))
        assert np.abs(y - exact).max() < 1e-3 * exact.std()
        return timed

    return _fastest(contender)


def pytorch(network, rows):
    """For sigmoid networks. It spares the modules' overhead, and allocates nothing."""
    import torch

    torch.set_num_threads(1)
    layers = [(*(torch.tensor(a, dtype=torch.float32) for a in (w.T, b)), f.name) for w, b, f in network.layers]

    def contender(batch):
        buffers = [torch.zeros(batch, len(bias)) for _, bias, _ in layers]

        def forward(x):
            for (weights, bias, activation), out in zip(layers, buffers, strict=True):
                x = torch.addmm(bias, x, weights, out=out)
                x = x if activation == "identity" else x.sigmoid_()
            return x

        x, exact = torch.tensor(rows[:batch]), network.predict(rows[:batch].astype(float))
        assert np.abs(forward(x).numpy() - exact).max() < 1e-3 * exact.std()
        return per_row(forward, x)

    return _fastest(contender)


class BatchedClosure(ClosureModel):
    """As a solver usually calls a network: a compiled pass stores the inputs, a runtime takes them, and a pass ends.

    Each thread has a session of its own. The grid's sides and `batch` must be powers of two.
    """

    def __init__(self, closure, context, batch):
        super().__init__(closure, "exact", "float32", context)
        expressions, backend = self.expressions, context.backend
        grid, self._pool = backend.grid, backend.queue.pool
        early = expressions.inputs + expressions.parts
        names = network_outputs(len(early) + 1)  # the last takes the network's output
        storage = np.zeros((len(names), grid.field_length), np.float32)
        self._columns = {name: Field(grid, row, None, backend.wait) for name, row in zip(names, storage, strict=True)}
        first = Assignments("inputs", dict(zip(names, early, strict=False)), fills_halos=False)
        stored = map(field, names[len(expressions.inputs) :])
        known = dict(zip(expressions.parts + expressions.outputs, stored, strict=True))
        last = Assignments("ending", {"nu_t": substitute([expressions.results["nu_t"]], known)[0]})
        self._before, self._after = (CpuKernel(backend, backend.queue, part, "float32") for part in (first, last))
        _, rows, columns, plane, pitch, origin = grid.layout.tolist()
        strides = [4 * n for n in (storage.shape[1], plane, pitch, 1)]
        self._cells = np.lib.stride_tricks.as_strided(storage[0, origin:], (len(storage), *grid.shape), strides)
        self._block = max(batch // (rows * columns), 1), min(batch // columns, rows), columns
        self._buffers, self._threads = [], ThreadPoolExecutor(self._pool.size)
        for _ in range(self._pool.size):
            x, y = np.zeros((len(expressions.inputs), *self._block), np.float32), np.zeros(self._block, np.float32)
            run = _bound(*_session(closure.network, columns=True), x.reshape(len(x), -1), y.reshape(-1, 1))
            self._buffers.append((x, y, run))

    def update(self):
        cells, (planes, rows, _) = self._cells, self._block

        def job(thread_id, first, last):
            x, y, run = self._buffers[thread_id]
            for k in range(first * planes, last * planes, planes):
                for j in range(0, cells.shape[2], rows):
                    x[:] = cells[: len(x), k : k + planes, j : j + rows]
                    run()
                    cells[-1, k : k + planes, j : j + rows] = y

        self._before(**self._columns)
        self._pool.finish()
        ends = np.linspace(0, cells.shape[1] // planes, self._pool.size + 1).astype(int).tolist()
        list(self._threads.map(job, range(self._pool.size), ends, ends[1:]))
        self._after(**self._columns)
