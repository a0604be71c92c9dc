"""Seeded ONNX graphs of one point, made of every kind of block that the reader takes."""

import numpy as np
from onnx import helper, numpy_helper

UNARY = ["Tanh", "Relu", "Sigmoid", "Softplus", "Softsign", "Selu", "Elu", "Celu", "Mish", "Sin", "Cos", "Abs", "Neg"]
UNARY += ["HardSwish", "HardSigmoid", "LeakyRelu", "Gelu", "Erf", "Asinh", "ThresholdedRelu", "Shrink", "Sign"]
REDUCTIONS = ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceLogSumExp"]
REDUCTIONS += ["ReduceSumSquare", "ReduceProd"]


class RandomModel:
    """Each block takes a tensor shaped (rows, width) and its width, and gives the same of its result."""

    def __init__(self, seed, precision=np.float64):
        self.rng, self.precision, self.nodes, self.stored = np.random.default_rng(seed), precision, [], []
        self.inputs = [(f"in{n}", self.size()) for n in range(self.rng.integers(1, 4))]
        self.tensors = list(self.inputs)

    def size(self):
        return int(self.rng.choice([1, 2, 3, 5, 9, 20]))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def op(self, kind, *operands, outputs=1, **attributes):
        names = [x if isinstance(x, str) else self.constant(np.asarray(x)) for x in operands]
        results = [f"t{len(self.nodes)}_{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def constant(self, values):
        values = values.astype(self.precision) if values.dtype.kind == "f" else values
        self.stored.append(numpy_helper.from_array(values, f"c{len(self.stored)}"))
        return self.stored[-1].name

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def linear(self, x, n, m):
        weights = self.normal(n, m) / n**0.5
        if self.rng.integers(2):
            return self.op("Gemm", x, weights.T, self.normal(m), transB=1, alpha=0.5)
        return self.op("Add", self.op("MatMul", x, weights), self.normal(m))

    def other(self, n):
        """An earlier tensor of this width."""
        y, m = self.pick(self.tensors)
        return y if m == n else self.op("Gather", y, self.rng.integers(-m, m, n), axis=1)

    def layer(self, x, n):
        return self.op(self.pick(UNARY), self.linear(x, n, m := self.size())), m

    def activation(self, x, n):
        return self.op("PRelu", x, self.normal(n)) if self.rng.integers(3) == 0 else self.op(self.pick(UNARY), x), n

    def scaling(self, x, n):
        if self.rng.integers(2):
            return self.op("BatchNormalization", x, *self.normal(3, n), self.rng.uniform(0.5, 2, n)), n
        return self.op("Div", self.op("Sub", self.normal(n), x), self.rng.uniform(0.5, 2, n)), n

    def skip(self, x, n):
        return self.op(self.pick(["Add", "Sub", "Max", "Min", "Sum"]), self.linear(x, n, n), self.other(n)), n

    def two_layers(self, x, n):
        y, m = self.pick(self.tensors)
        return self.op("Tanh", self.op("Add", self.linear(x, n, k := self.size()), self.linear(y, m, k))), k

    def gate(self, x, n):
        a, b = self.op("Split", self.linear(x, n, 2 * (m := self.size())), [m, m], axis=-1, outputs=2)
        return self.op("Mul", a, self.op("Sigmoid", b)), m

    def choice(self, x, n):
        test = self.op(self.pick(["Less", "GreaterOrEqual"]), x, self.normal(n))
        test = self.op(self.pick(["And", "Or", "Xor"]), test, self.op("Not", self.op("Greater", self.other(n), 0.1)))
        return self.op("Where", test, self.op("Clip", x, -0.5, 0.7), self.other(n)), n

    def joined(self, x, n):
        y, m = self.pick(self.tensors)
        ones = self.op("Expand", self.normal(1), self.op("Shape", x))
        return self.op("Concat", y, ones, self.op("Pad", x, [0, 1, 0, 0]), axis=1), m + 2 * n + 1

    def sliced(self, x, n):
        step = self.pick([1, 2, -1])
        start, end = (n // 3, n) if step > 0 else (n - 1, -n - 1)
        return self.op("Slice", x, [start], [end], [1], [step]), len(range(n)[start:end:step])

    def normalised(self, x, n):
        if self.rng.integers(2):
            return self.op("LayerNormalization", x, *self.normal(2, n), epsilon=0.01), n
        centred = self.op("Sub", x, self.op("ReduceMean", x, [-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, 2.0), [-1])
        return self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, 0.01))), n

    def softmax(self, x, n):
        return self.op("Softmax", self.op("Mul", x, 50.0)) if self.rng.integers(2) else self.op("LogSoftmax", x), n

    def reduced(self, x, n):
        total = self.op(self.pick(REDUCTIONS), self.op("Tanh", x), [1])
        return self.op("Mul", total, self.op("Tanh", self.other(n))), n

    def box_cox(self, x, n):
        positive, powers = self.op("Add", self.op("Abs", x), 0.1), self.rng.choice([0.1, 0.25, 0.5, -1], n)
        y = self.op("Div", self.op("Sub", self.op("Pow", positive, powers), 1.0), powers)
        return self.op("Mul", self.op("Exp", self.op("Tanh", y)), self.op("Log", positive)), n

    def ensemble(self, x, n):
        hidden = self.op("Tanh", self.op("MatMul", x, self.normal(3, n, 4)))  # shaped (members, rows, neurons)
        y = self.op("Einsum", hidden, self.normal(3, m := self.size(), 4), equation="ebi,eoi->beo")
        return self.op("ReduceMean", y, [1], keepdims=0), m

    def tensor_basis(self, x, n):
        basis = self.op("Reshape", self.op("Tanh", self.other(12)), [-1, 4, 3])
        return self.op("Flatten", self.op("MatMul", self.op("Unsqueeze", self.linear(x, n, 4), [1]), basis)), 3

    def convolution(self, x, n):
        image = self.op("Reshape", self.linear(x, n, 8), [0, 4, 2, 1])
        y = self.op("Conv", image, self.normal(6, 2, 1, 1), self.normal(6), group=2)
        return self.op("Flatten", self.op("Transpose", y, perm=[0, 2, 3, 1])), 12

    def cumulative(self, x, n):
        flags = {"exclusive": int(self.rng.integers(2)), "reverse": int(self.rng.integers(2))}
        return self.op("CumSum", self.op("Mul", x, 1 / n), 1, **flags), n

    def model(self, blocks=8):
        kinds = [self.layer] * 4 + [self.activation, self.scaling, self.scaling, self.skip, self.two_layers, self.gate]
        kinds += [self.choice, self.joined, self.sliced, self.normalised, self.softmax, self.reduced, self.box_cox]
        kinds += [self.ensemble, self.tensor_basis, self.convolution, self.cumulative]
        for _ in range(blocks):
            self.tensors.append(
                self.pick(kinds)(*(self.tensors[-1] if self.rng.integers(4) else self.pick(self.tensors)))
            )
        self.tensors.append(self.layer(*self.tensors[-1]))
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.precision))
        outputs = dict.fromkeys([self.tensors[-1], self.pick(self.tensors[len(self.inputs) :])])
        ends = (
            [helper.make_tensor_value_info(x, kind, ["rows", n]) for x, n in side] for side in (self.inputs, outputs)
        )
        graph = helper.make_graph(self.nodes, "random", *ends, self.stored)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])
