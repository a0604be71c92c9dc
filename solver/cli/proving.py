"""The command that checks a stored surrogate's bound."""

from typing import Annotated

import typer

import surrogate_net
from solver.cli.loading import Model, load_model
from solver.runs.progress import Bars


def prove(
    file: Model,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="The most work to spend.")] = 1000,
) -> None:
    """Prove a stored surrogate's bound afresh. The exit code is 1 unless that succeeds."""
    model = load_model(file, None)
    with Bars(True).working("Proving the bound"):
        verdict = surrogate_net.prove(model, budget)
    print(verdict)
    raise typer.Exit(0 if verdict.proven else 1)
