"""ONNX Runtime, OpenVINO and PyTorch as contenders: one thread, every optimisation, and their best batch size."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import quantize_static

from benchmarks.onnx_models import onnx_model
from solver.backends.cpu.kernels import CpuKernel
from solver.grid.backend import Assignments
from solver.grid.fields import Field
from solver.grid.stencil import field
from solver.physics.closures.model import ClosureModel
from solver.physics.fields import network_outputs
from surrogate_net.symbolic.expr import substitute
from surrogate_net.timing import interleaved, per_row

_BATCHES = (64, 128, 256, 512, 1024, 2048, 4096, 8192, 16_384)


def _session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _bound(session, x, y):
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    return lambda *_, keep=(x, y): session.run_with_iobinding(binding)


def fastest(contender):
    """`contender(batch)` gives a function that measures a time. This is the one with the best batch size."""
    contenders = {batch: contender(batch) for batch in _BATCHES}
    times = interleaved(contenders, 7)
    return contenders[min(times, key=lambda batch: np.quantile(times[batch], 0.25))]


def in_onnx_runtime(network, x, y, integers=False):
    """A function that fills y from x. With `integers`, its layers are in 8 bits, calibrated on x."""
    model = onnx_model(network, len(x))
    if integers:
        with tempfile.TemporaryDirectory() as folder:
            feeds = iter([{"x": x}])
            reader = SimpleNamespace(get_next=lambda: next(feeds, None))
            quantize_static(
                model, path := Path(folder, "q.onnx"), reader, op_types_to_quantize=["Gemm"], per_channel=True
            )
            model = onnx.load(path)
    return _bound(_session(model), x, y)


def in_openvino(network, x, y, precision="f32"):
    """A function that fills y from x, in "f32" or "bf16"."""
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "INFERENCE_PRECISION_HINT": precision}
    model = core.read_model(onnx_model(network, len(x)).SerializeToString())
    request = core.compile_model(model, "CPU", settings | {"ENABLE_CPU_PINNING": False}).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))
    request.set_output_tensor(openvino.Tensor(y, shared_memory=True))
    return lambda *_, keep=(x, y): request.infer(share_inputs=True, share_outputs=True)


def at_best_batch(runtime, network, rows):
    def contender(batch):
        x, y = rows[:batch].copy(), np.zeros((batch, network.outputs), np.float32)
        return per_row(runtime(network, x, y), x)

    return fastest(contender)


def onnx_runtime(network, rows):
    y, exact = np.zeros((len(rows), network.outputs), np.float32), network.predict(rows.astype(float))
    in_onnx_runtime(network, rows, y)()
    assert np.abs(y - exact).max() < 1e-3 * exact.std()
    return at_best_batch(in_onnx_runtime, network, rows)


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

    return fastest(contender)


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
            run = _bound(_session(onnx_model(closure.network, columns=True)), x.reshape(len(x), -1), y.reshape(-1, 1))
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
