"""A plan's operations as statements on the slots `a`, for a block or for one point."""

import numpy as np

from surrogate_net.codegen.schedule import Gather, IntegerProduct, Map, Product
from surrogate_net.exporting.code import Writer
from surrogate_net.exporting.kernels import Kernels
from surrogate_net.exporting.language import Lines
from surrogate_net.exporting.plans import Formulas, Lookup, Plan
from surrogate_net.symbolic.expr import variables


class Operations:
    """`lines` go in the writer's routine, and need so many `slots`. Integer layers add to its `marks`."""

    def __init__(self, kernels: Kernels, writer: Writer, plan: Plan, keep_nan: bool) -> None:
        self._kernels, self._code, self._lang, self._writer = kernels, kernels.code, kernels.lang, writer
        self._for_point, self._keep_nan = writer.routine.for_point, keep_nan
        integers = {n: op.layer for n, op in enumerate(plan.operations) if isinstance(op, IntegerProduct)}
        fed = {n + 1: integers[n + 1] for n in plan.feeding_integers if len(integers[n + 1].sources) > 1}
        self.slots = plan.slots + max((len(layer.sources) + 1 for layer in integers.values()), default=0)
        self.lines: Lines = []
        self._unstored: dict[int, str] = {}  # for a slot that is never written, the text of its value
        relus: dict[int, bool] = {}  # by the first slot of a layer's results; only the speed depends on it
        for n, operation in enumerate(plan.operations):
            match operation:
                case Product() | IntegerProduct():
                    after_relu = relus.get(operation.source, False)
                    relus[operation.target] = operation.layer.activation.name == "relu"
                    self.lines += kernels.layer(
                        operation, n in fed, after_relu, fed.get(n + 1), plan.slots, self._for_point
                    )
                case Map():
                    self.lines += self._map(operation)
                case Gather():
                    self.lines += self._gather(operation)
                case Formulas():
                    self.lines += self._formulas(operation)
                case Lookup():
                    self.lines += self._lookup(operation)

    def _slots(self, first: int) -> str:
        return self._kernels.slots(first, self._for_point)

    def _map(self, operation: Map) -> Lines:
        (target, width, expression, operands, constants), lang = operation, self._lang
        used = sorted(variables([expression]))
        arrays = {f"x{n}": self._slots(operands[n][0]) for n in used if n < len(operands)}
        if len(arrays) < len(used):
            arrays["w"] = self._code.keep("constants", constants)
        writer = Writer(lang, *arrays, "y", for_point=self._for_point)
        is_scalar = self._for_point and (width == 1 or any(stride > 1 for _, stride in operands))
        vectors, left = lang if is_scalar else lang.vectors, f"{width} - j" if self._for_point else None

        def source(n: int) -> str:
            if n >= len(operands):
                index = f"{(n - len(operands)) * width} + j"
                return vectors.load("w", index, left) if self._for_point else vectors.splat(lang.item("w", index))
            stride = operands[n][1]
            if not self._for_point:
                return vectors.load(f"x{n}", f"{lang.lanes}*{stride}*j + m")
            return vectors.load(f"x{n}", f"{stride}*j", left) if stride else vectors.splat(lang.item(f"x{n}", 0))

        lines, (value,) = writer.compute(vectors, [expression], source, in_layers=True)
        if self._for_point:
            body = writer.loop("j", width, [*lines, vectors.store("y", "j", value, left)], vectors.step)
        else:
            body = writer.loop("j", width, writer.vectors([*lines, vectors.store("y", f"{lang.lanes}*j + m", value)]))
        return [lang.call(self._code.define("elementwise", writer, body), *arrays.values(), self._slots(target))]

    def _gather(self, operation: Gather) -> Lines:
        lang, writer = self._lang, self._writer
        source = lang.item(self._code.keep("order", operation.slots.astype(np.int32)), "j")
        copy = writer.store(f"{operation.target} + j", writer.load("c"))
        return writer.loop("j", len(operation.slots), [writer.index("c", source), *writer.vectors([copy])])

    def _load(self, slot: int) -> str:
        return self._unstored.get(slot) or self._writer.load(slot)

    def _formulas(self, operation: Formulas) -> Lines:
        writer = self._writer
        lines, values = writer.compute(writer.printer, operation.expressions, self._load, keep_nan=self._keep_nan)
        lines += [writer.store(operation.target + n, value) for n, value in enumerate(values)]
        return writer.vectors(lines) if lines else []

    def _lookup(self, operation: Lookup) -> Lines:
        (target, row, column, width, (rows, stride)), lang, writer = operation, self._lang, self._writer
        table, number = lang.tail(f"{lang.name}_table", column), lang.held(writer.number(row), rows - 1)
        if columns := self._kernels.columns(table, width, starts := f"starts{target}"):
            self._unstored |= dict(enumerate(columns, target))
            writer.routine.arrays[starts] = "int32", lang.most_lanes
            return writer.points([lang.assign(lang.item(starts, "m"), f"{stride}*{number}")])
        writer.routine.arrays["places"] = "index", lang.most_lanes
        lines = writer.points([lang.assign(lang.item("places", "m"), number)])
        return lines + self._kernels.move(True, table, stride, width, self._slots(target), "places")
