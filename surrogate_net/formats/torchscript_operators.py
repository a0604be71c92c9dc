"""The operators that a TorchScript file may name. Each only computes on numbers and tensors."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from surrogate_net.core.model import MAX_WEIGHTS
from surrogate_net.errors import InputError

_ON_TENSORS = {
    *("linear", "addmm", "matmul", "mm", "bmm", "baddbmm", "einsum", "conv1d", "conv2d", "conv3d", "_convolution"),
    *("add", "sub", "rsub", "mul", "div", "true_divide", "neg", "reciprocal", "pow", "square", "sqrt", "rsqrt", "abs"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "sign"),
    *("relu", "relu6", "leaky_relu", "prelu", "elu", "celu", "selu", "gelu", "silu", "mish", "sigmoid", "softplus"),
    *("log_sigmoid", "hardtanh", "hardsigmoid", "hardswish", "glu", "softmax", "log_softmax", "addcmul", "lerp"),
    *("clamp", "clamp_min", "clamp_max", "clip", "min", "max", "minimum", "maximum", "where", "masked_fill"),
    *("eq", "ne", "lt", "le", "gt", "ge", "__and__", "__or__", "logical_and", "logical_or", "logical_not"),
    *("sum", "mean", "prod", "amax", "amin", "var", "std", "cumsum", "logsumexp", "norm", "linalg_vector_norm"),
    *("batch_norm", "layer_norm", "group_norm", "rms_norm", "_weight_norm", "dropout", "alpha_dropout"),
    *("cat", "concat", "stack", "hstack", "vstack", "column_stack", "split", "split_with_sizes", "chunk", "unbind"),
    *("slice", "select", "narrow", "index", "index_select", "flip", "roll", "repeat", "expand", "expand_as"),
    *("view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "permute", "transpose", "t"),
    *("numpy_T", "mT", "contiguous", "clone", "detach", "copy", "to", "type_as", "size", "dim", "numel", "len"),
    *("tensor", "arange", "zeros", "ones", "full", "zeros_like", "ones_like", "full_like", "new_zeros", "new_ones"),
    *("eye", "diagonal", "diag_embed", "triu", "tril", "swapaxes", "movedim", "tile", "gather", "index_put", "fill"),
    *("frobenius_norm", "linalg_norm", "asinh", "atanh", "erfc", "threshold", "softshrink", "hardshrink", "pad"),
}
_LONGEST, _LARGEST = 100_000, 2**64  # of a list, and of a whole number


def _divide(a: float, b: float, rounding_mode: str | None = None) -> float:
    return a / b if rounding_mode is None else a // b if rounding_mode == "floor" else int(a / b)


def _raise(message: str, *_: Any) -> None:
    raise ValueError(message)


# Where no operand is a tensor
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "neg", "eq", "ne", "lt", "le", "gt", "ge", "floordiv")},
    "mul": lambda a, b: a * b if isinstance(a, int | float) and isinstance(b, int | float) else _raise("not numbers"),
    "div": _divide,
    "floor_divide": operator.floordiv,
    "pow": math.pow,
    "sqrt": math.sqrt,
    "__not__": operator.not_,
    "__contains__": operator.contains,
    "len": len,
    "list": list,
    "slice": lambda values, start=None, end=None, step=1: values[start:end:step],
}
_ON_ANY: dict[str, Callable[..., Any]] = {
    "append": list.append,
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "format": lambda text, *_: text,  # of a message
    "warn": lambda *_: None,
    "device": lambda *_: torch.device("cpu"),
    "type": lambda device: device.type,
    "dtype": torch.ops.prim.dtype,
    "layout": torch.ops.prim.layout,
    **dict.fromkeys(("data", "requires_grad_", "NumToTensor"), lambda x, *_: x),
    "RaiseException": _raise,
}


def apply(name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """An operator of torch's namespaces aten and prim. A name that ends in _ works in place."""
    if name in _ON_ANY:
        return _ON_ANY[name](*arguments, **keywords)
    if name in _ON_NUMBERS and not any(map(torch.is_tensor, arguments)):
        result = _ON_NUMBERS[name](*arguments, **keywords)
        if len(result) > _LONGEST if isinstance(result, list | tuple | str) else abs(result) > _LARGEST:
            raise InputError("it computes a list or a size that is past the limit")
        return result
    if not {name, name.removesuffix("_")} & _ON_TENSORS:
        raise InputError(f"its operator {name} is not supported in a TorchScript file; export the model to ONNX")
    shapes = (x for x in (*arguments, *keywords.values()) if isinstance(x, list) and set(map(type, x)) == {int})
    if not name.startswith(("split", "tensor")) and any(math.prod(shape) > 10 * MAX_WEIGHTS for shape in shapes):
        raise InputError(f"its operator {name} asks for more than {10 * MAX_WEIGHTS:,} numbers, the limit")
    return getattr(torch.ops.aten, name)(*arguments, **keywords)
