"""A comparison as one self-contained page, with its figures beside it as PNG files too."""

import base64
from pathlib import Path

import jinja2

from solver.physics.closures.definition import Closure
from solver.studies.explaining import SYMBOLS, results_of
from solver.studies.reports import figures
from solver.studies.reports.findings import Findings
from solver.studies.reports.timing import labels
from surrogate_net.core.table import Table
from surrogate_net.files import write_figure, write_text


def _equations(closure: Closure, formula: Closure) -> list[tuple[str, str]]:
    """ν_t, then what stands for the network's outputs, and then its inputs."""
    added = [pair for pair in formula.formulas.definitions.items() if pair[0] not in closure.formulas.definitions]
    return results_of(formula.formulas) + sorted(added, key=lambda pair: pair[0] not in closure.formulas.outputs)


def write_report(result: Findings, folder: Path) -> None:
    images = {}
    closure, formula = result.closures["surrogate"], result.closures.get("formula")
    drawn = {draw.__name__: draw(result) for draw in (figures.runtime, figures.history, figures.viscosity)}
    if formula:
        drawn["formula"] = figures.typeset(_equations(closure, formula), SYMBOLS)
    for name, figure in drawn.items():
        write_figure(figure, path := folder / f"{name}.png")
        images[name] = base64.b64encode(path.read_bytes()).decode()
    surrogates = {name: result.closures[name].surrogate for name in ("surrogate", "neuron")}
    names = list(closure.formulas.inputs), closure.formulas.outputs
    lines = {
        name: surrogate.formula.lines(*names, digits=4)
        for name, surrogate in surrogates.items()
        if surrogate and surrogate.approximation and not isinstance(surrogate.approximation.body, Table)
    }
    shown: dict[str, object] = {
        "closure": closure,
        "surrogates": surrogates,
        "lines": lines,
        "images": images,
        "formula": formula,
    }
    shown["labels"] = labels(result.summary["runs"])
    write_page("compare.html", folder / "report.html", result=result, **shown, **result.summary)


def write_page(template: str, path: Path, **values: object) -> None:
    loader = jinja2.PackageLoader(__package__, ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    write_text(path, templates.get_template(template).render(values))
