"""`validate`: run shipped cases, and print our figures beside the published ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

from solver.case.case import Case, dotted, load_case
from solver.case.files import locate, read_toml, shipped_names
from solver.runs import folders, output
from solver.runs.stored import Result
from solver.studies.plotting.panels import panels
from solver.studies.running import run
from solver.studies.validation.checks import Check, Plan, Verdict, judge
from surrogate_net.errors import unknown
from surrogate_net.files import protecting_inputs, write_figure
from surrogate_net.notebook import Shown

_Curve = tuple[str, Check, Case, Result]


@dataclass(frozen=True)
class Validation(Shown):
    verdicts: list[Verdict]

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    def __str__(self) -> str:
        rows = [["case", "run", "quantity", "ours", "published", "within", ""]]
        for v in self.verdicts:
            ours, published, tolerance = ("" if x is None else f"{x:.4g}" for x in (v.ours, v.published, v.tolerance))
            ours = (ours or "none") + (f" ± {v.sampling_error:.2g}" if v.sampling_error else "")
            rows.append([*v[:3], ours, published, tolerance, "FAILED" if not v.passed else "ok" if tolerance else ""])
        return output.aligned(rows)


def _figure(source: str, curves: list[_Curve], reference: Path | None) -> Figure:
    groups: dict[str, list[_Curve]] = defaultdict(list)
    for curve in curves:
        _, check, case, _ = curve
        when = f" at t = {case.statistics.stations[check.station].time:g}" if check.along == "k" else ""
        groups[check.quantity.replace("_", " ") + when].append(curve)
    figure = panels(*groups)
    for axes, group in zip(figure.axes, groups.values(), strict=True):
        for number, (label, check, case, result) in enumerate(group):
            style = "-" if number < len(rcParams["axes.prop_cycle"]) else "--"  # once the colours repeat
            axes.plot(*check.curve(case, result), style, linewidth=1.3, label=label if axes is figure.axes[0] else None)
            at, published = check.points(case)
            near = at <= 2 * check.curve(case, result)[0].max()
            axes.plot(at[near], published[near], "ko", markersize=3.5)
            if reference and check.table:
                axes.plot(*check.table.read(reference), "k:")
        axes.set_xlabel(str(check.along).replace("_plus", "⁺"))
        if check.along == "k" or check.quantity == "u_plus":
            axes.set(xscale="log", yscale="log" if check.along == "k" else "linear")
            axes.set_xlim(left=0.7 * check.curve(case, result)[0][0])
    figure.suptitle(f"Black: {source}", fontsize=9)
    figure.legend(loc="outside right center", frameon=False)
    return figure


@protecting_inputs()
def validate(
    cases: Sequence[str] = (),
    reference: Path | str | None = None,
    *,
    threads: int | None = None,
    device: str = "cpu",
    out: Path | str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
) -> Validation:
    """All the shipped cases, if none is named. With a `reference` folder, the plots show the full published curves."""
    plans, data = {}, None if reference is None else Path(reference)
    for name in cases or shipped_names("validation"):
        if name not in shipped_names("validation"):
            raise unknown("shipped case", name, shipped_names("validation"))
        plans[name] = plan = Plan.parse(read_toml(locate("validation", name)))
        for check in (*plan.checks, *(check for entry in plan.runs for check in entry.checks)):
            if data and check.table:
                check.table.read(data)  # so that a missing file is found before the runs
    verdicts = []
    with folders.claimed(out):
        if out:
            folders.earlier_results(Path(out), rf"({'|'.join(plans)})\.(json|png)", overwrite or resume)
        for name, plan in plans.items():
            curves: list[_Curve] = []
            for entry in plan.runs:
                case = load_case(name, dotted(entry.settings))
                folder = Path(out, folders.safe_name(f"{name}_{entry.label}")) if out else None
                result = run(
                    case,
                    threads=threads,
                    device=device,
                    out=folder,
                    overwrite=overwrite,
                    resume=resume,
                    progress=progress,
                )
                for check in plan.checks + entry.checks:
                    verdicts += [judge(check, case, entry.label, result)] if check.at or not check.along else []
                    curves += [(entry.label, check, case, result)] if check.along else []
            if out:
                own = [verdict._asdict() | {"passed": verdict.passed} for verdict in verdicts if verdict.case == name]
                output.write_json(
                    {"source": plan.source, "checks": own} | output.provenance(), Path(out, f"{name}.json")
                )
                if curves:
                    write_figure(_figure(plan.source, curves, data), Path(out, f"{name}.png"))
    return Validation(verdicts)
