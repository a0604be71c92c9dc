"""The commands that run flows."""

import re
from pathlib import Path
from typing import Annotated

import typer

import solver
from solver.backends.mpi import launch
from surrogate_net.files import protecting_inputs

CaseName = Annotated[str, typer.Argument(metavar="CASE", help="A case file, or a shipped case such as taylor_green.")]
ClosureName = Annotated[str | None, typer.Option(metavar="NAME|FILE", help="A shipped closure, or a closure file.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Replace a value, as in time.end=5.")
]
Mode = Annotated[str | None, typer.Option(metavar="surrogate|exact|libm", help="How the network runs.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="By default, all the cores that the grid can use.")]
DeviceName = Annotated[str, typer.Option(metavar="cpu|cuda|numpy", help="Where the steps run.")]
Folder = Annotated[Path | None, typer.Option(metavar="DIR", help="By default, a new folder in runs/.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in the folder.")]


Resume = Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in --out, or in the latest folder.")]


@protecting_inputs()
def run(
    case: CaseName,
    mode: Mode = None,
    closure: ClosureName = None,
    settings: Settings = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    out: Folder = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    split: Annotated[
        str | None, typer.Option(metavar="PxQ", help="Under mpiexec: blocks of planes, and of rows.")
    ] = None,
) -> None:
    """Run a case, and write its fields, time series, statistics and report."""
    from solver.case.case import parse_settings
    from solver.runs.devices import open_ranks
    from solver.runs.folders import chosen_folder

    if not (counts := re.fullmatch(r"(\d+)[xX×](\d+)", split or "1x1")):
        raise solver.InputError(f"--split takes two numbers, as in 2x2, and not {split!r}")
    loaded, comm = solver.load_case(case, parse_settings(settings or []), closure=closure, mode=mode), launch.world()
    try:
        with open_ranks(comm, None) as ranks, chosen_folder(out, loaded.name, resume, ranks) as folder:
            result = solver.run(
                loaded,
                threads=threads,
                device=device,
                out=folder,
                overwrite=overwrite,
                resume=resume,
                progress=True,
                comm=comm,
                split=(int(counts[1]), int(counts[2])) if split else None,
            )
    except KeyboardInterrupt as interruption:
        typer.echo(str(interruption), err=True)
        raise typer.Exit(130) from None
    print(result)


@protecting_inputs()
def compare(
    case: CaseName,
    closure: ClosureName = None,
    settings: Settings = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    out: Folder = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure the surrogate against the exact network and Smagorinsky, and write a report."""
    from solver.case.case import parse_settings
    from solver.runs.folders import chosen_folder

    loaded = solver.load_case(case, parse_settings(settings or []), closure=closure)
    with chosen_folder(out, f"{loaded.name}_compare") as out:
        print(solver.compare(loaded, threads=threads, device=device, out=out, overwrite=overwrite, progress=True))
    print(f"The report is {out / 'report.html'}")


def kernel(case: CaseName, mode: Mode = None, closure: ClosureName = None, settings: Settings = None) -> None:
    """Print the closure's loop as it is compiled, and then the network that it calls."""
    from solver.case.case import parse_settings

    print(solver.kernel(case, mode, closure=closure, settings=parse_settings(settings or []), progress=True))


def validate(
    cases: Annotated[
        list[str] | None, typer.Argument(metavar="[CASE]...", help="By default, all but the long.")
    ] = None,
    reference: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder of published data.")] = None,
    threads: Threads = None,
    device: DeviceName = "cpu",
    out: Folder = None,
    overwrite: Overwrite = False,
    resume: Resume = False,
    long: Annotated[bool, typer.Option("--all", help="The long cases too.")] = False,
) -> None:
    """Run shipped cases, and print our figures beside the published ones. Exits with 1 outside a tolerance."""
    from solver.runs.folders import chosen_folder

    with chosen_folder(out, "validation", resume) as out:
        found = solver.validate(
            cases or (),
            reference,
            threads=threads,
            device=device,
            out=out,
            overwrite=overwrite,
            resume=resume,
            progress=True,
            long=long,
        )
    print(found, f"The plots and each run's report are in {out}", sep="\n")
    raise typer.Exit(0 if found.passed else 1)
