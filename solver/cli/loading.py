"""The model that a command is given, with what `--with` says of it, and the command that only imports one."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import surrogate_net
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import naming, protecting_inputs

if TYPE_CHECKING:
    from surrogate_net import Surrogate
    from surrogate_net.formats.loading import Imported
    from surrogate_net.network.network import AnyNetwork

_LISTS = ("order", "ignore", "arrays", "inputs", "outputs", "example")
_TRANSFORMS = ("input_transform", "output_transform")
_KEYS = ("activations", "layout", "input_mean", "input_std", "output_mean", "output_std", *_TRANSFORMS, *_LISTS)

Model = Annotated[
    str,
    typer.Argument(
        help="A .json, .onnx, .keras, .h5, .nc, .mlp, .pt, .zip, .npz or .safetensors file, a folder of arrays, "
        "or a closure."
    ),
]
Import = Annotated[
    list[str] | None,
    typer.Option(
        "--with",
        metavar="KEY=VALUE",
        help=f"What the file does not say: {', '.join(_KEYS)}. For example --with activations=relu,identity "
        "--with 'input_transform[2:]=log(x)'.",
    ),
]


def split_list(text: str | None) -> list[str]:
    return [part.strip() for part in text.split(",")] if text else []


def is_closure(model: str) -> bool:
    return Path(model).suffix.lower() in (".toml", "") and not Path(model).is_dir()


def _options(described: list[str] | None) -> dict[str, Any]:
    """A transform's key may choose columns, as in input_transform[2:5]."""
    options: dict[str, Any] = {}
    for assignment in described or ():
        if not (match := re.fullmatch(r"(?s)\s*([^=\[]*?)\s*(?:\[([^=]*)\])?\s*=(.+)", assignment)):
            raise InputError(f"--with takes KEY=VALUE, not {assignment!r}")
        key, columns, value = match.groups()
        if key not in _KEYS:
            raise unknown("key for --with", key, _KEYS)
        if key in _TRANSFORMS:
            if (columns or ":") in options.setdefault(key, {}):
                raise InputError(f"--with gives two formulas for the same columns of {key}; join them in one")
            options[key][columns or ":"] = value
        elif columns is not None:
            raise InputError(f"only {' and '.join(_TRANSFORMS)} choose columns, and not {key}")
        elif key in ("ignore", "arrays"):
            options[key] = options.get(key, []) + split_list(value)
        elif key == "example":
            options[key] = [int(width) if width.isdecimal() else width for width in split_list(value)]
        else:
            options[key] = split_list(value) if key in _LISTS else value
    return options


def _imported(model: str, described: list[str] | None) -> Imported:
    from surrogate_net.formats.loading import read

    if not is_closure(model):
        return read(model, **_options(described))
    from solver.physics.wall_law import load_closure_or_law

    if (closure := load_closure_or_law(model)).network is None:
        raise InputError(f"the closure {model!r} has no network")
    return read(closure.surrogate or closure.network, **_options(described))


def load_model(model: str, described: list[str] | None) -> AnyNetwork | Surrogate:
    return _imported(model, described).model


def _abridged(words: list[str]) -> str:
    return ", ".join(words if len(words) <= 24 else [*words[:6], "...", words[-1]])


def _account(imported: Imported, network: AnyNetwork) -> list[str]:
    lines = [f"Read a {network!r}" + (f", in the {imported.kind} layout." if imported.kind else ".")]
    if network is not imported.model:
        lines.append("Its surrogate is left out.")
    for key, value in imported.options.items():
        if isinstance(value, dict):
            lines += [f"  {key}[{columns}] = {formula}" for columns, formula in value.items()]
        elif key not in ("inputs", "outputs"):
            lines.append(f"  {key} = {value if isinstance(value, str) else _abridged(value)}")
    return lines


@protecting_inputs()
def import_model(
    model: Model,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Save it, as .json.")] = None,
    described: Import = None,
    points: Annotated[
        list[str] | None,
        typer.Option("--at", metavar="A,B,...", help="Print the outputs at these inputs, an array, or `middle`."),
    ] = None,
    derivatives: Annotated[
        int | None, typer.Option(metavar="1|2", min=1, max=2, help="Add the derivatives up to this order as outputs.")
    ] = None,
    of: Annotated[str | None, typer.Option(metavar="A,B,...", help="The outputs to differentiate.")] = None,
    by: Annotated[str | None, typer.Option(metavar="A,B,...", help="The inputs to differentiate by.")] = None,
) -> None:
    """Read a network from any format, show what was read, and save it as a .json file."""
    from surrogate_net.formats.loading import network_of
    from surrogate_net.formats.transforms import numbers

    if output and output.suffix.lower() != ".json":
        raise InputError(f"{output}: a network is saved as a .json file; `eddyfold export` then writes C or Fortran")
    if (of or by) and not derivatives:
        raise InputError("--of and --by choose among the derivatives, and so need --derivatives 1 or 2")
    imported = _imported(model, described)
    network = network_of(imported.model)
    lines = _account(imported, network)
    if derivatives:
        network = surrogate_net.derivatives(network, derivatives, outputs=split_list(of), inputs=split_list(by))
    lines.append(f"Inputs ({network.inputs}): {_abridged(list(network.input_names))}")
    lines.append(f"Outputs ({network.outputs}): {_abridged(list(network.output_names))}")
    arrays = imported.arrays
    if (ranges := network.input_ranges) is not None:
        lines.append(f"Ranges, by its scaling: {_abridged([f'{low:.6g}:{high:.6g}' for low, high in ranges])}")
        arrays = {"middle": ranges.mean(axis=1)} | arrays
    for point in points or ():
        with naming(f"--at {point}"):
            values = network.predict([numbers(point, arrays, network.inputs)])[0]
        lines += [
            f"At {point}:",
            *(f"  {y} = {value:.9g}" for y, value in zip(network.output_names, values, strict=True)),
        ]
    if output:
        network.save(output)
        lines.append(f"Wrote {output}")
    print(*lines, sep="\n")
