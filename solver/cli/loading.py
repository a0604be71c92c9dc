"""The model that a command is given, with what `--with` says of it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import surrogate_net
from surrogate_net.errors import InputError, unknown

if TYPE_CHECKING:
    from surrogate_net import Surrogate
    from surrogate_net.network.network import AnyNetwork

Model = Annotated[str, typer.Argument(help="A .onnx, .keras, .h5, .npz, .safetensors or .json file, or a closure.")]
Import = Annotated[
    list[str] | None,
    typer.Option(
        "--with",
        metavar="KEY=VALUE",
        help="What the file does not say: activations, order, layout, input_mean, input_std, output_mean, "
        "output_std, inputs, outputs. For example --with activations=relu,identity --with inputs=a,b,c.",
    ),
]
_LISTS = ("order", "inputs", "outputs")
_KEYS = ("activations", "layout", "input_mean", "input_std", "output_mean", "output_std", *_LISTS)


def split_list(text: str | None) -> list[str]:
    return [part.strip() for part in text.split(",")] if text else []


def is_closure(model: str) -> bool:
    return Path(model).suffix.lower() in (".toml", "") and not Path(model).is_dir()


def load_model(model: str, described: list[str] | None) -> AnyNetwork | Surrogate:
    options: dict[str, Any] = {}
    for key, _, value in (assignment.partition("=") for assignment in described or ()):
        if key not in _KEYS:
            raise unknown("key for --with", key, _KEYS)
        options[key] = split_list(value) if key in _LISTS else value
    if not is_closure(model):
        return surrogate_net.load(model, **options)
    from solver.physics.closures.definition import load_closure

    if (closure := load_closure(model)).network is None:
        raise InputError(f"the closure {model!r} has no network")
    return surrogate_net.load(closure.surrogate or closure.network, **options)
