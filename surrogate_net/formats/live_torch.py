"""PyTorch modules, TorchScript modules and exported programs in memory, through torch's own ONNX exporter.

This is imported only when the caller holds one of them, and so has torch.
"""

import copy
import inspect
import itertools
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from surrogate_net.core.model import MAX_WEIGHTS
from surrogate_net.errors import InputError
from surrogate_net.formats import onnx_file
from surrogate_net.formats.torchscript_file import ScriptFile
from surrogate_net.network.network import AnyNetwork

_ROWS = 7  # of an example
_WIDEST, _MOST_TRIALS = 512, 2000  # in the search for the inputs' shapes
_GIVE_EXAMPLE = "give their widths, as in example=[40, 1] or --with example=40,1, or a tuple of tensors as the example"
_TO_PYTHON = {"__bool__", "__int__", "__float__", "__index__", "__array__", "item", "tolist", "numpy", "is_nonzero"}
_TO_PYTHON |= {"equal", "allclose"}
Tensors = tuple[torch.Tensor, ...]


def convert(original: Any, example: Any = None) -> AnyNetwork:
    """The user's module is left as it was."""
    with warnings.catch_warnings(action="ignore"):
        if isinstance(original, torch.export.ExportedProgram):
            module, names = _Program(original), list(original.graph_signature.user_inputs)
            example = _tensors(original.example_inputs) or example  # the export may have fixed their shapes
        else:
            module = _copied(original)
            names = _required_arguments(module)
        precisions = _precisions(module)
        module = module.cpu().to(precisions[0])
        if example is None:
            inputs, has_names = _inferred_inputs(module, len(names), precisions)
        else:
            inputs, has_names = _given_inputs(module, example, precisions), True
        if not has_names or len(names) != len(inputs):
            names = [f"input {n}" for n in range(len(inputs))]
        reading = onnx_file.read(_exported(module, inputs, names))

        def run(tensors: Sequence[Any]) -> list[Any]:
            outputs = _run(module, [torch.tensor(x, dtype=inputs[0].dtype) for x in tensors])
            return [y.double().numpy() for y in _tensors(outputs)]

        return reading.checked(run, "the module itself")


class _Program(torch.nn.Module):
    """An exported program, which takes its inputs in order, and whose mode was fixed by the export."""

    def __init__(self, program: Any) -> None:
        super().__init__()
        self.inner, self.layout = copy.deepcopy(program).module(), program.call_spec.in_spec

    def train(self, mode: bool = True) -> _Program:
        self.training = mode
        return self

    def forward(self, *inputs: torch.Tensor) -> Any:
        arguments, keywords = self.layout.unflatten(inputs)
        return self.inner(*arguments, **keywords)


def _held(module: Any) -> list[torch.Tensor]:
    attributes = (value for part in module.modules() for value in vars(part).values() if torch.is_tensor(value))
    return [*module.parameters(), *module.buffers(), *attributes]


def _copied(module: Any) -> Any:
    # weight_norm and pruning keep a weight that is computed from others, which deepcopy refuses.
    computed = {id(value): value.detach().clone() for value in _held(module) if not value.is_leaf}
    return copy.deepcopy(module, computed).eval()


def _required_arguments(module: Any) -> list[str]:
    if isinstance(module, ScriptFile):
        return module.arguments
    if isinstance(module, torch.jit.ScriptModule):
        forward: Any = module.forward
        return [argument.name for argument in forward.schema.arguments[1:] if not argument.has_default_value()]
    given = inspect.signature(module.forward).parameters.values()
    required = [
        p.name for p in given if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    return required or ["x"]


def _precisions(module: Any) -> list[torch.dtype]:
    """That of its first matrix, or float32 for a lower one. A frozen module shows none, so both are tried."""
    kinds = [x.dtype for x in _held(module) if x.ndim > 1 and x.is_floating_point()]
    if not kinds:
        return [torch.float32, torch.float64]
    return [torch.float64 if kinds[0] == torch.float64 else torch.float32]


def _tensors(nested: Any) -> list[torch.Tensor]:
    if isinstance(nested, Mapping | tuple | list):
        return [x for part in (nested.values() if isinstance(nested, Mapping) else nested) for x in _tensors(part)]
    return [nested] if torch.is_tensor(nested) else []


def _run(module: Any, inputs: Sequence[torch.Tensor]) -> Any:
    with torch.no_grad():
        return module(*(x.clone() for x in inputs))  # a module may write to its inputs


def _failure(module: Any, inputs: Tensors) -> Exception | None:
    try:
        _run(module, inputs)
    except InputError:
        raise
    except Exception as error:  # the user's `forward` may raise anything
        return error
    return None


def _given_inputs(module: Any, example: Any, precisions: list[torch.dtype]) -> Tensors:
    parts = example if isinstance(example, tuple | list) else [example]
    if all(isinstance(width, int) and 0 < width <= MAX_WEIGHTS // _ROWS for width in parts):
        parts = [torch.ones(_ROWS, width) for width in parts]
    if not parts or not all(torch.is_tensor(x) or isinstance(x, np.ndarray) for x in parts):
        raise InputError(f"the example describes no inputs; {_GIVE_EXAMPLE}")
    for precision in precisions:
        whole = tuple(torch.as_tensor(x).detach().to("cpu", precision) for x in parts)
        few = tuple(x[:_ROWS] if x.ndim > 1 else x for x in whole)
        for inputs in (few, whole):
            if (error := _failure(module, inputs)) is None:
                return inputs
    raise InputError(f"the module fails on the example: {_last_line(error)}")


def _last_line(error: Exception | None) -> str:
    """TorchScript's messages start with a traceback."""
    return str(error).strip().rpartition("\n")[2]


def _inferred_inputs(module: Any, count: int, precisions: list[torch.dtype]) -> tuple[Tensors, bool]:
    """Inputs of the only widths that the module takes, and whether the width of each is certain.

    It is not if the module just joins them, in which case every way to part the columns gives the same network.
    """
    kernels = [x.shape for x in _held(module) if x.ndim > 1]
    layers = list(dict.fromkeys(shape[1] for shape in kernels))
    if count == 1:
        trials: list[tuple[int, ...]] = [(width,) for width in sorted({*layers, *range(1, _WIDEST + 1)})]
    else:
        totals = [width - count + 1 for width in layers or range(_WIDEST) if width >= count]
        trials = [tuple(np.roll([width, *[1] * (count - 1)], n).tolist()) for width in totals for n in range(count)]
        trials += itertools.islice(itertools.product(dict.fromkeys([1, *layers]), repeat=count), _MOST_TRIALS)
    convolutions = sorted({len(shape) - 2 for shape in kernels if 2 < len(shape) <= 5})
    for precision, axes in itertools.product(precisions, [0, *convolutions]):
        shaped = {ws: tuple(torch.ones(_ROWS, w, *[2] * axes, dtype=precision) for w in ws) for ws in trials}
        accepted = (widths for widths, inputs in shaped.items() if _failure(module, inputs) is None)
        taken = list(itertools.islice(accepted, 3 if count == 1 else None))  # a third settles that there are several
        if count == 1 and len(taken) > 1:  # a single column broadcasts, and surplus ones may be ignored
            least = taken[0] if taken[0][0] in layers[:1] else taken[taken[0] == (1,)]
            taken = [least] if least[0] in layers or taken == [(1,), least] else taken
        if len(taken) == 1 or (taken and count > 1 and _only_joins(module, [shaped[widths] for widths in taken])):
            return shaped[taken[0]], len(taken) == 1
        if taken:
            raise InputError(f"the module takes inputs of several widths; {_GIVE_EXAMPLE}")
    raise InputError(f"the shapes of the module's inputs cannot be found by trial; {_GIVE_EXAMPLE}")


def _only_joins(module: Any, choices: list[Tensors]) -> bool:
    shapes = {torch.cat(inputs, 1).shape for inputs in choices}
    if len(shapes) > 1:
        return False
    x = torch.tensor(np.random.default_rng(0).uniform(0.1, 1, shapes.pop()), dtype=choices[0][0].dtype)
    first, *others = (_tensors(_run(module, x.split([part.shape[1] for part in inputs], 1))) for inputs in choices)
    return all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))


class _FixedGraph(torch.overrides.TorchFunctionMode):
    """Refuses to hand Python a value that the module computed. A trace would hold just one branch of an `if` on it."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self._stored = _held(module)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", "")) in _TO_PYTHON and not any(args[0] is x for x in self._stored):
            raise InputError(f"it passes a tensor's value to Python, by {name}; write a choice with torch.where")
        return func(*args, **kwargs or {})


def _exported(module: Any, inputs: Tensors, names: list[str]) -> Any:
    is_script, lacks_exporter = isinstance(module, torch.jit.ScriptModule), find_spec("onnxscript") is None
    with tempfile.TemporaryDirectory() as folder:
        try:
            with _FixedGraph(module):
                outputs = _run(module, inputs)
            fields = list(outputs if isinstance(outputs, Mapping) else getattr(outputs, "_fields", ()))
            if len(fields) != (count := len(_tensors(outputs))) or set(fields) & set(names):
                fields = [f"output {n}" for n in range(count)]
            options: Any = {"input_names": names, "output_names": list(map(str, fields)), "verbose": False}
            dynamo = not lacks_exporter and not is_script
            torch.onnx.export(module, inputs, path := Path(folder, "model.onnx"), dynamo=dynamo, **options)
        except Exception as error:
            is_unknown = lacks_exporter and "is not supported" in str(error)
            advice = ". With onnxscript installed, torch knows more operators" if is_unknown else ""
            raise InputError(f"torch cannot export this module as a fixed graph: {error}{advice}") from error
        model = onnx.load(path)
    # The exporter leaves out the inputs that are not used, and may leave a size open.
    del model.graph.input[:]
    kind = onnx.TensorProto.DOUBLE if inputs[0].dtype == torch.float64 else onnx.TensorProto.FLOAT
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, kind, x.shape) for name, x in zip(names, inputs, strict=True)
    )
    return model
