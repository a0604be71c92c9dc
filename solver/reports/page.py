"""A comparison as one self-contained page, with its figures beside it as PNG files too."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from solver.reports import figures
from solver.reports.timing import LABELS
from surrogate_net.files import write_figure, write_text
from surrogate_net.simplifier.table import Table

if TYPE_CHECKING:
    from solver.reports.comparing import Comparison


def write_report(result: Comparison, folder: Path) -> None:
    images = {}
    for draw in (figures.runtime, figures.history, figures.viscosity):
        write_figure(draw(result), path := folder / f"{draw.__name__}.png")
        images[draw.__name__] = base64.b64encode(path.read_bytes()).decode()
    closure = result.closures["surrogate"]
    surrogates = {name: result.closures[name].surrogate for name in ("surrogate", "neuron")}
    names = list(closure.formulas.inputs), closure.formulas.outputs
    lines = {
        name: surrogate.formula.lines(*names, digits=4)
        for name, surrogate in surrogates.items()
        if surrogate and surrogate.shortcut and not isinstance(surrogate.shortcut.body, Table)
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template("compare.html").render(
        result=result,
        closure=closure,
        surrogates=surrogates,
        lines=lines,
        images=images,
        labels=LABELS,
        **result.summary,
    )
    write_text(folder / "report.html", page)
