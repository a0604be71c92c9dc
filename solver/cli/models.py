"""The commands that work on a network by itself."""

import fnmatch
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import solver
import surrogate_net
from solver.cli.flows import ClosureName, Settings, Threads
from solver.cli.loading import Import, Model, is_closure, load_model, split_list
from surrogate_net.errors import InputError
from surrogate_net.files import protecting_inputs, write_figure, write_text

if TYPE_CHECKING:
    from surrogate_net.arrays import Array
    from surrogate_net.network.network import AnyNetwork

Samples = Annotated[Path | None, typer.Option(metavar="FILE", help="Rows of inputs: .npy, .npz or CSV.")]
Columns = Annotated[str | None, typer.Option(metavar="A,B,...", help="The samples' columns, by name or from 0.")]
Ranges = Annotated[
    list[str] | None, typer.Option("--range", metavar="[NAME=]LOW:HIGH", help="One for all inputs, or one for each.")
]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE")]


def _rows(
    network: AnyNetwork, file: Path | None, columns: str | None, ranges: list[str] | None
) -> tuple[Array, AnyNetwork]:
    if file:
        return surrogate_net.load_samples(file, network, split_list(columns))
    named = []
    for text in ranges or ():
        try:
            name, low, high = re.fullmatch(r"(?:(.*)=)?(.*):(.*)", text).groups()  # type: ignore[union-attr]
            named.append((name, (float(low), float(high))))
        except AttributeError, ValueError:
            raise InputError(f"--range takes LOW:HIGH or NAME=LOW:HIGH, not {text!r}") from None
    if not any(name for name, _ in named):
        return surrogate_net.uniform_samples(network, [limits for _, limits in named]), network
    if not all(name for name, _ in named) or len(dict(named)) < len(named):
        raise InputError("give each --range a name of its own, or none of them a name")
    if not network.has_input_names and not set(dict(named)) & set(network.input_names):
        network = network.with_names(list(dict(named)))
    return surrogate_net.uniform_samples(network, dict(named)), network


def _by_output(network: AnyNetwork, texts: list[str] | None, option: str) -> dict[str, Any]:
    """From NAME or NAME=NUMBER. A name may be `all`, or a pattern such as `flux_*`."""
    found: dict[str, float | None] = {}
    for text in texts or ():
        name, _, number = (text, "", "") if text in network.output_names or "=" not in text else text.rpartition("=")
        matches = fnmatch.filter(network.output_names, "*" if name == "all" else name)
        try:
            value = float(number) if number or option == "--weight" else None
        except ValueError:
            raise InputError(f"{option} takes OUTPUT=NUMBER, not {text!r}") from None
        found |= dict.fromkeys([name] if name in network.output_names or not matches else matches, value)
    return found


@protecting_inputs()
def simplify(
    model: Model,
    output: Output,
    samples: Samples = None,
    columns: Columns = None,
    ranges: Ranges = None,
    case: Annotated[str | None, typer.Option("--case", metavar="CASE", help="Sample a short run of a case.")] = None,
    closure: ClosureName = None,
    settings: Settings = None,
    threads: Threads = None,
    tolerance: Annotated[float, typer.Option(help="On the RMS error over the output's spread.")] = 0.01,
    method: Annotated[str, typer.Option(help="Or one form, such as table, integer or formula.")] = "auto",
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="For the search. More finds faster forms.")] = 100,
    prove: Annotated[
        bool | None, typer.Option(help="Trust only where the bound is proved. The default for up to four inputs.")
    ] = None,
    proof_budget: Annotated[float, typer.Option(metavar="SECONDS", help="For the proof.")] = 200,
    weight: Annotated[list[str] | None, typer.Option(metavar="OUTPUT=W", help="Multiplies an output's error.")] = None,
    relative: Annotated[
        list[str] | None,
        typer.Option(metavar="OUTPUT[=FLOOR]", help="Measure its error against its own size. 'all' names each."),
    ] = None,
    pick: Annotated[int | None, typer.Option(metavar="N", help="Take this candidate, not the best.")] = None,
    measure: Annotated[int, typer.Option(metavar="N", min=0, help="Other candidates to compile and time.")] = 4,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    described: Import = None,
) -> None:
    """Find a fast, guarded formula for a network. A table and a plot of the candidates go beside it."""
    from solver.runs.folders import require_replaceable
    from solver.runs.progress import Bars
    from surrogate_net.formats.loading import network_of

    if sum(map(bool, (samples, ranges, case))) != 1:
        raise InputError("give one of --samples FILE, --range LOW:HIGH and --case CASE")
    if case and (weight or relative):
        raise InputError("with --case the tolerance applies to nu_t, so --weight and --relative do not")
    if output.suffix.lower() != ".json":
        raise InputError(f"{output}: a surrogate is saved as a .json file; `eddyfold export` then writes C or Fortran")
    table, plot = (output.with_name(f"{output.stem}_candidates{suffix}") for suffix in (".csv", ".png"))
    network, bars = network_of(load_model(model, described)), Bars(True)
    limits: dict[str, Any] = {"budget": budget, "prove": prove, "proof_budget": proof_budget}
    if case:
        from solver.case.case import load_case, parse_settings
        from solver.physics.closures.definition import load_closure
        from solver.physics.wall_law import is_wall_law
        from solver.runs.surrogates import fit_to_case

        changes = parse_settings(settings or [])
        if is_closure(model):
            changes["closure.wall_law" if is_wall_law(model) else "closure.name"] = model
        flow = load_case(case, changes, closure=None if changes.get("closure.name") == model else closure)
        load_closure(closure or flow.closure.name)  # so that its files are known as inputs before the run
        require_replaceable(output, table, plot)
        surrogate = fit_to_case(network, flow, tolerance, method, seed, threads, bars, **limits)
    else:
        rows, network = _rows(network, samples, columns, ranges)
        require_replaceable(output, table, plot)
        weights, floors = _by_output(network, weight, "--weight"), _by_output(network, relative, "--relative")
        surrogate = surrogate_net.simplify(
            network, rows, tolerance, method, seed=seed, weights=weights, relative=floors, **limits
        )
    if pick is not None:
        surrogate = surrogate_net.pick(surrogate, pick)
    surrogate.save(output)
    with bars.working("Compiling and timing"):
        survey = surrogate_net.survey(surrogate, measure)
        survey.save(table, plot)
    print(survey, "", surrogate, sep="\n")
    if surrogate.approximation:
        print("It runs {median:.2f}x as fast as the exact network ({low:.2f} to {high:.2f}).".format(**survey.gain))
    print(f"Wrote {output}. All the candidates are in {table} and {plot}; --pick N takes another.")


@protecting_inputs()
def explain(
    file: Model,
    samples: Samples = None,
    columns: Columns = None,
    ranges: Ranges = None,
    tolerance: Annotated[float | None, typer.Option(help="For the chosen formula. By default, 0.05.")] = None,
    numbers: Annotated[int, typer.Option(metavar="N", help="The most that a formula may have.")] = 30,
    budget: Annotated[float | None, typer.Option(metavar="SECONDS", help="For the search. By default, 10.")] = None,
    of: Annotated[str | None, typer.Option(metavar="A,B,...", help="The outputs. By default, the first six.")] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="A closure with the chosen formula for its network.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the plot and the LaTeX.")] = Path(),
    described: Import = None,
) -> None:
    """Find short formulas for a network or a closure, and show what matters in it, and its response curves."""
    from solver.physics.closures.definition import load_closure
    from solver.physics.wall_law import is_wall_law
    from solver.runs.folders import require_replaceable
    from solver.runs.progress import Bars
    from solver.studies import explaining
    from surrogate_net.formats.loading import network_of

    model, rows = load_model(file, described), None
    closure = load_closure(file) if is_closure(file) and not is_wall_law(file) else None
    if closure and described:
        raise InputError("--with describes a model file; a closure has a `load` table for that")
    if save and not (closure and save.suffix.lower() == ".toml"):
        raise InputError(
            "--save takes a closure, and writes a .toml file; `simplify --method formula` is for a network"
        )
    if closure and save:
        explaining.require_formula_possible(closure.formulas, split_list(of) or closure.formulas.outputs)
    if samples or ranges:
        rows, named = _rows(
            explaining.named_network(closure) if closure else network_of(model), samples, columns, ranges
        )
        model = model if isinstance(model, surrogate_net.Surrogate) else named
    tex, plot = (out / f"{Path(file).stem}_{ending}" for ending in ("formula.tex", "responses.png"))
    require_replaceable(tex, plot, *filter(None, [save]))
    options: dict[str, Any] = {"numbers": numbers, "budget": budget, "outputs": split_list(of), "seed": seed}
    with Bars(True).working("Searching for formulas"):
        of_closure = closure and explaining.explain(closure, rows, tolerance, **options)
        explanation = of_closure or surrogate_net.explain(model, rows, tolerance, **options)
    write_text(tex, explanation.latex)
    write_figure(explanation.figure(), plot)
    print(explanation, "", f"The formulas are in {tex} as LaTeX, and the response curves in {plot}.", sep="\n")
    if of_closure and save:
        of_closure.save(save)
        print(f"Run the chosen formula with --closure {save}. It has no guard, so it holds only where it was fitted.")


@protecting_inputs()
def export(
    file: Model,
    to: Annotated[str, typer.Option(metavar="c|fortran|fortran+c|python|openfoam")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Of the function, or of the OpenFOAM model.")],
    output: Output,
    precision: Annotated[str, typer.Option(metavar="float64|float32")] = "float64",
    exact: Annotated[bool, typer.Option("--exact", help="The network itself, and no surrogate.")] = False,
    case: Annotated[str | None, typer.Option("--case", metavar="CASE", help="To fit a closure's surrogate on.")] = None,
    settings: Settings = None,
    threads: Threads = None,
    described: Import = None,
) -> None:
    """Write a network, a guarded surrogate or a whole closure as source code that depends on nothing."""
    from solver.case.case import parse_settings
    from surrogate_net.formats.loading import network_of

    if is_closure(file):
        if described:
            raise InputError("--with describes a model file; a closure has a `load` table for that")
        keys: dict[str, Any] = {"exact": exact, "case": case, "settings": parse_settings(settings or [])}
        paths = solver.export(file, output, to.lower(), name, precision, **keys, threads=threads, progress=True)
    elif case or to.lower() == "openfoam":
        raise InputError("--case and --to openfoam need a closure file, which says how the network gives nu_t")
    else:
        model = load_model(file, described)
        paths = surrogate_net.export(network_of(model) if exact else model, output, to.lower(), name, precision)
    print(f"Wrote {', '.join(map(str, paths))}")
