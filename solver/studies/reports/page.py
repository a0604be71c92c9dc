"""A comparison as one self-contained page, with its figures beside it as PNG files too."""

import base64
from pathlib import Path

import jinja2

from solver.studies.reports import figures
from solver.studies.reports.findings import Findings
from solver.studies.reports.timing import LABELS
from surrogate_net.core.table import Table
from surrogate_net.files import write_figure, write_text


def write_report(result: Findings, folder: Path) -> None:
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
        if surrogate and surrogate.approximation and not isinstance(surrogate.approximation.body, Table)
    }
    shown = {"closure": closure, "surrogates": surrogates, "lines": lines, "images": images, "labels": LABELS}
    write_page("compare.html", folder / "report.html", result=result, **shown, **result.summary)


def write_page(template: str, path: Path, **values: object) -> None:
    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    write_text(path, templates.get_template(template).render(values))
