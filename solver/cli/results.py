"""The commands that work on the results of runs."""

from pathlib import Path
from typing import Annotated

import typer

import solver
from solver.cli.flows import ClosureName, Threads
from solver.cli.models import Output
from surrogate_net.files import protecting_inputs


def diff(
    run_a: Annotated[Path, typer.Argument(help="A run's folder, or a .nc file.")],
    run_b: Annotated[Path, typer.Argument(help="The same for another run.")],
    tolerance: Annotated[
        float | None, typer.Option(metavar="T", help="On a field's largest difference over its RMS; by default 1e-9.")
    ] = None,
    statistics: Annotated[
        bool, typer.Option("--statistics", help="Compare averages. T is then in standard errors: 3, or 4 for profiles.")
    ] = False,
) -> None:
    """Compare the fields of two runs, or their statistics. Exits with 1 past the tolerance."""
    given = () if tolerance is None else (tolerance,)
    difference = solver.diff_statistics(run_a, run_b, *given) if statistics else solver.diff(run_a, run_b, *given)
    print(difference)
    raise typer.Exit(0 if difference.passed else 1)


@protecting_inputs()
def plot(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs' folders.")],
    output: Output,
    references: Annotated[
        list[Path] | None, typer.Option("--reference", metavar="FILE", help="Published curves, or your own.")
    ] = None,
    panels: Annotated[
        list[str] | None, typer.Option("--panel", metavar="NAME", help="Such as u_plus, cf, u@x=1,2 or vorticity@end.")
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="TEXT", help="For runs, then references.")
    ] = None,
) -> None:
    """Overlay runs and reference files in a PDF, SVG or PNG file, with the numbers beside it as CSV."""
    solver.plot(runs, references or (), panels=panels or (), labels=labels or (), out=output)
    print(f"Wrote {output} and {output.with_suffix('.csv')}")


def dump(
    run: Annotated[Path, typer.Argument(help="A run's folder, or a snapshot.")],
    output: Output,
    quantities: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME[=FORMULA]]...", help="Such as strain, or ratio=nu_t/nu.")
    ] = None,
    closure: ClosureName = None,
    nodes: Annotated[int | None, typer.Option(metavar="N", help="So many random cells, and not all.")] = None,
    threads: Threads = None,
) -> None:
    """Write quantities, and the closure's inputs and results, at each cell of a stored flow, as .npz or CSV."""
    columns = solver.dump(run, quantities or (), closure=closure, nodes=nodes, threads=threads, out=output)
    print(f"Wrote {len(columns['nu_t']):,} rows of {', '.join(columns)} to {output}")
