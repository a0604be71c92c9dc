"""The command that lists the shipped cases and closures, and copies one to edit."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from solver.case.files import locate, read_toml, shipped_names
from surrogate_net.errors import InputError, unknown

_KINDS = ("case", "closure", "wall law")


def _about(kind: str, name: str) -> str:
    path = locate(kind, name)
    return read_toml(path).get("description") or path.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def cases(
    name: Annotated[str | None, typer.Argument(help="A shipped case or closure to copy.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="By default, NAME.toml.")
    ] = None,
) -> None:
    """List the shipped cases and closures, or copy one to edit."""
    kinds = {known: kind for kind in _KINDS for known in shipped_names(kind)}
    if name is None:
        width = max(map(len, kinds))
        for kind in _KINDS:
            print(
                f"{kind.capitalize()}s:", *(f"  {n:<{width}}  {_about(kind, n)}" for n in shipped_names(kind)), sep="\n"
            )
        return
    if name.lower() not in kinds:
        raise unknown("case or closure", name, kinds)
    source = locate(kinds[name.lower()], name.lower())
    copies = {(output := output or Path(source.name)): source}
    if network := read_toml(source).get("network"):
        copies[output.parent / network] = source.parent / network
    if there := [path for path in copies if path.exists()]:
        raise InputError(f"{there[0]} is there already; choose another place with -o")
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, original in copies.items():
        shutil.copyfile(original, path)
    print(f"Wrote {' and '.join(map(str, copies))}")
