"""TorchScript files, which torch itself no longer opens.

Such a file lists its operators in Python's syntax. That text is parsed and never run: it is followed as a graph, whose
only effects are the operators of `torchscript_operators`.
"""

import ast
import zipfile
from typing import Any, NamedTuple

import torch

from surrogate_net.errors import InputError
from surrogate_net.files import require_within
from surrogate_net.formats.torch_pickle import ScriptObject, read_record
from surrogate_net.formats.torchscript_operators import apply

_MOST_TEXT, _MOST_STEPS = 5_000_000, 200_000  # bytes of listings, and expressions in one pass
_CASTS = {"int": int, "float": float, "bool": bool}
Variables = dict[str, Any]


class _Name(NamedTuple):
    """Of an operator, or of a function or class in the file. A method comes with its module."""

    path: str
    owner: ScriptObject | None = None


class ScriptFile(torch.nn.Module):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        super().__init__()
        folder = archive.namelist()[0].partition("/")[0]
        if f"{folder}/data.pkl" not in archive.namelist():
            raise InputError("this TorchScript is older than PyTorch 1.3; export the model to ONNX")
        self.root, weights = read_record(archive, f"{folder}/data")
        self.constants, others = read_record(archive, f"{folder}/constants")
        for number, tensor in enumerate(weights + others):
            self.register_buffer(f"tensor_{number}", tensor, persistent=False)
        listings = [entry for entry in archive.infolist() if entry.filename.endswith(".py")]
        require_within(_MOST_TEXT, sum(entry.file_size for entry in listings), "its list of operators is ")
        definitions: dict[str, ast.stmt] = {}
        for entry in listings:
            module = entry.filename.removeprefix(f"{folder}/code/").removesuffix(".py").replace("/", ".")
            _define(definitions, module, ast.parse(archive.read(entry)).body)
        self.definitions = lambda: definitions  # which copies of this module then share
        if not isinstance(forward := definitions.get(f"{self.root.kind}.forward"), ast.FunctionDef):
            raise InputError("this TorchScript has no method `forward`")
        required = forward.args.args[1 : len(forward.args.args) - len(forward.args.defaults)]
        self.arguments = [argument.arg for argument in required]

    def forward(self, *inputs: torch.Tensor) -> Any:
        return _Pass(self.definitions(), self.constants).call(_Name(f"{self.root.kind}.forward", self.root), [*inputs])


def _define(definitions: dict[str, ast.stmt], scope: str, statements: list[ast.stmt]) -> None:
    """Functions, classes, methods, and a class's constants, by their full names."""
    for statement in statements:
        match statement:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                definitions[f"{scope}.{name}"] = statement
        if isinstance(statement, ast.ClassDef):
            _define(definitions, f"{scope}.{statement.name}", statement.body)


def _unsupported(node: ast.AST) -> InputError:
    line = ast.unparse(node).partition("\n")[0][:80]
    return InputError(f"its line `{line}` is not supported in a TorchScript file; export the model to ONNX")


class _Pass:
    def __init__(self, definitions: dict[str, ast.stmt], constants: Any) -> None:
        self._definitions, self._steps = definitions, 0
        # A trace holds a whole number, such as a part of a shape, as a tensor.
        self._constants = {
            f"c{n}": x.item() if torch.is_tensor(x) and x.ndim == 0 and x.dtype == torch.int64 else x
            for n, x in enumerate(constants)
        }

    def call(self, name: _Name, arguments: list[Any], keywords: Variables | None = None) -> Any:
        space, _, last = name.path.rpartition(".")
        match self._definitions.get(name.path):
            case _ if space in ("torch", "ops.aten", "ops.prim"):
                return apply(last, arguments, keywords or {})
            case ast.FunctionDef(args=signature, body=body):
                names = [argument.arg for argument in signature.args]
                defaults = (self._value(default, {}) for default in reversed(signature.defaults))
                variables = dict(zip(reversed(names), defaults, strict=False)) | (keywords or {})
                variables |= zip(names, [name.owner, *arguments] if name.owner else arguments, strict=False)
                self._follow(body, variables)
                return variables.get("return")
            case ast.ClassDef(bases=[ast.Name(id="NamedTuple")]):
                return tuple(arguments)
        raise InputError(f"it calls {name.path[:80]}, which is not supported in a TorchScript file")

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise InputError(f"it takes more than {_MOST_STEPS:,} steps, the limit")

    def _follow(self, statements: list[ast.stmt], variables: Variables) -> None:
        for statement in statements:
            self._count_step()
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    variables[name] = self._value(value, variables)
                case ast.Assign([ast.Tuple(targets)], value) if all(isinstance(each, ast.Name) for each in targets):
                    variables |= zip(map(ast.unparse, targets), self._value(value, variables), strict=True)
                case ast.If(test, body, otherwise):
                    self._follow(body if self._value(test, variables) else otherwise, variables)
                case ast.For(ast.Name(name), ast.Call(ast.Name("range"), [count]), body):
                    for number in range(self._value(count, variables)):
                        variables[name] = number
                        self._follow(body, variables)
                case ast.Return(ast.expr() as value):
                    variables["return"] = self._value(value, variables)
                case ast.Expr(value):
                    self._value(value, variables)
                case ast.Pass():
                    pass
                case _:
                    raise _unsupported(statement)
            if "return" in variables:
                return

    def _value(self, node: ast.expr, variables: Variables) -> Any:
        def value(part: Any) -> Any:
            return self._value(part, variables)

        self._count_step()
        match node:
            case ast.Constant(constant):
                return constant
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.Name(name):
                return variables[name] if name in variables else float(name) if name == "inf" else _Name(name)
            case ast.List(parts):
                return list(map(value, parts))
            case ast.Tuple(parts):
                return tuple(map(value, parts))
            case ast.Dict(keys, parts):
                return dict(zip(map(value, keys), map(value, parts), strict=True))
            case ast.Subscript(whole, index):
                return value(whole)[value(index)]
            case ast.Attribute(ast.Name("CONSTANTS"), name):
                return self._constants[name]
            case ast.Attribute(owner, name) | ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
                return self._attribute(value(owner), name, node)
            case ast.Call(ast.Name("annotate" | "unchecked_cast"), [_, operand]):
                return value(operand)
            case ast.Call(ast.Name("uninitialized")):
                return None
            case ast.Call(ast.Name(name), [operand]) if name in _CASTS:
                return _CASTS[name](value(operand))
            case ast.Call(function, arguments, keywords) if isinstance(called := value(function), _Name):
                return self.call(called, list(map(value, arguments)), {str(k.arg): value(k.value) for k in keywords})
        raise _unsupported(node)

    def _attribute(self, owner: Any, name: str, node: ast.expr) -> Any:
        if isinstance(owner, _Name):
            return _Name(f"{owner.path}.{name}")
        if not isinstance(owner, ScriptObject):
            raise _unsupported(node)
        if name in owner.attributes:
            return False if name == "training" else owner.attributes[name]
        match self._definitions.get(f"{owner.kind}.{name}"):
            case ast.AnnAssign(value=ast.expr() as constant):
                return self._value(constant, {})
        return _Name(f"{owner.kind}.{name}", owner)
