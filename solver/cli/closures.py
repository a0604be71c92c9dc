"""The commands that make a closure, and judge it."""

from pathlib import Path
from typing import Annotated

import typer

import solver
from solver.cli.flows import DeviceName, Folder, Overwrite, Settings, Threads


def train(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or the shipped recipe: network.")],
    settings: Settings = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    out: Folder = None,
    overwrite: Overwrite = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on in --out, or in the latest folder.")] = False,
) -> None:
    """Train a network on filtered fine-grid runs, calibrate it, and write it as a closure with its surrogate."""
    from solver.case.case import parse_settings
    from solver.runs.folders import chosen_folder

    changes = parse_settings(settings or [])
    try:
        with chosen_folder(out, f"{Path(recipe).stem}_closure", resume) as out:
            path = solver.train(
                recipe,
                out,
                settings=changes,
                threads=threads,
                device=device,
                overwrite=overwrite,
                resume=resume,
                progress=True,
            )
    except KeyboardInterrupt:
        typer.echo(f"stopped; go on with --resume --out {out}", err=True)
        raise typer.Exit(130) from None
    print(f"Run it with --closure {path}")


def score(
    closures: Annotated[
        list[str] | None, typer.Argument(metavar="[CLOSURE]...", help="Names or files. By default, network.")
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option(
            "--group", metavar="NAME", help="calibration, validation, test or a case. By default, the first two."
        ),
    ] = None,
    modes: Annotated[
        list[str] | None, typer.Option("--mode", metavar="surrogate|exact|libm", help="Give it twice to see both.")
    ] = None,
    board: Annotated[str, typer.Option(metavar="FILE", help="A scoreboard of your own.")] = "standard",
    fresh: Annotated[bool, typer.Option("--fresh", help="Run every case again, the rivals' too.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Store the rivals' scores beside the board's file.")] = False,
    threads: Threads = None,
    device: DeviceName = "cpu",
    out: Folder = None,
    overwrite: Overwrite = False,
) -> None:
    """Score closures against the classical ones on fixed cases, and plot error against cost."""
    from solver.runs.folders import chosen_folder

    with chosen_folder(out, "scoreboard") as out:
        standings = solver.score(
            closures or ["network"],
            groups=groups or ["calibration", "validation"],
            modes=modes or ["surrogate"],
            board=board,
            fresh=fresh,
            keep=keep,
            threads=threads,
            device=device,
            out=out,
            overwrite=overwrite,
            progress=True,
        )
    print(standings, f"The plot is {out / 'scoreboard.png'}", sep="\n")
