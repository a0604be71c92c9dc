"""Any network as an ONNX model for the rivals, in the operators that they run fastest."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from surrogate_net.core.steps import Dense
from surrogate_net.symbolic.expr import variable, walk

# Each takes the activation's parameter, if it has one, as `alpha`.
_ACTIVATIONS = {"relu": "Relu", "leaky_relu": "LeakyRelu", "elu": "Elu", "selu": "Selu", "softsign": "Softsign"}
_ACTIVATIONS |= {"gelu": "Gelu", "mish": "Mish"}
_OPERATORS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "negate": "Neg", "power": "Pow"}
_OPERATORS |= {"select": "Where"}  # the other operations have ONNX's names


class _Writer:
    def __init__(self, graph, columns):
        self.nodes, self.constants = [], []
        self._tensors, self._starts, self._columns = ["x"], [0, *graph.starts], columns

    def node(self, kind, *inputs, **attributes):
        self.nodes.append(helper.make_node(kind, inputs, [name := f"v{len(self.nodes)}"], **attributes))
        return name

    def constant(self, values, kind=np.float32):
        self.constants.append(numpy_helper.from_array(np.asarray(values, kind), name := f"c{len(self.constants)}"))
        return name

    def tensor(self, numbers):
        """The values with these numbers: whole tensors and slices where possible, joined."""
        owners, parts = np.searchsorted(self._starts, numbers, "right") - 1, []
        for run in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(owners)) + 1):
            owner = owners[run[0]]
            name, places = self._tensors[owner], numbers[run] - self._starts[owner]
            if np.any(np.diff(places) != 1):
                name = self.node("Gather", name, self.constant(places, np.int64), axis=1)
            elif len(places) < self._starts[owner + 1] - self._starts[owner]:
                name = self.node("Slice", name, *(self.constant([n], np.int64) for n in (places[0], places[-1] + 1, 1)))
            parts.append(name)
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=1)

    def _expression(self, root, operands):
        names = {}
        for node in walk([root]):
            if node.args:
                names[node] = self.node(_OPERATORS.get(node.op, node.op.title()), *map(names.get, node.args))
            else:
                names[node] = self.constant(node.value) if node.is_constant else operands[node.value]
        return names[root]

    def add(self, step):
        if isinstance(step, Dense):
            (weights, bias, activation), source = step.layer, self.tensor(step.sources)
            turned = int(self._columns and source == "x")
            z = self.node("Gemm", source, self.constant(weights), self.constant(bias), transA=turned, transB=1)
            if activation.name in _ACTIVATIONS:
                alpha = dict(zip(["alpha"], activation.parameters, strict=False))
                self._tensors.append(self.node(_ACTIVATIONS[activation.name], z, **alpha))
            else:
                self._tensors.append(self._expression(activation.formula(variable(0)), [z]))
        else:
            operands = [*map(self.tensor, step.sources), *map(self.constant, step.constants)]
            name = self._expression(step.expression, operands)
            if not len(step.sources):  # constants, which need a row for each point
                zeros = self.constant(np.zeros((step.width, self._starts[1])))
                name = self.node("Add", name, self.node("Gemm", "x", zeros, transB=1))
            self._tensors.append(name)


def onnx_model(network, batch=None, columns=False):
    """From "x" to "y". With `columns`, which needs a chain, each input has a row of x, and not each point."""
    writer = _Writer(network.graph, columns)
    for step in network.graph.steps:
        writer.add(step)
    writer.nodes.append(helper.make_node("Identity", [writer.tensor(network.graph.results)], ["y"]))
    shapes = {"x": [batch, network.inputs][:: 1 - 2 * columns], "y": [batch, network.outputs]}
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in shapes.items()]
    graph = helper.make_graph(writer.nodes, "network", *ends, writer.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
