"""The `eddyfold` command."""

import io
import logging
import sys
from typing import Annotated

import typer

from solver.backends.mpi import launch
from solver.cli import closures, flows, library, loading, models, proving, results
from solver.errors import RunError
from solver.version import __version__
from surrogate_net.errors import InputError

_EXPECTED = InputError, RunError, OSError, MemoryError

app = typer.Typer(
    help="Large-eddy simulation with a learned closure folded into the solver's loop.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_FLOWS = (library.cases, flows.run, flows.compare, flows.validate, results.diff, results.plot, results.dump)
for command in (*_FLOWS, flows.kernel, closures.train, closures.score, models.simplify, models.explain, models.export):
    app.command()(command)
app.command()(proving.prove)
app.command("import")(loading.import_model)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"eddyfold {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version, and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    logging.basicConfig(format="warning: %(message)s")
    logging.getLogger("fontTools").setLevel(logging.ERROR)  # it warns of the dates in Matplotlib's own fonts
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal that lacks × or ± must not cost the results
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with launch.together(arguments or sys.argv[1:], _EXPECTED):
            app(arguments, prog_name="eddyfold")
    except _EXPECTED as error:
        launch.end(f"error: {str(error) or type(error).__name__}\n", 2 if isinstance(error, InputError) else 1)
