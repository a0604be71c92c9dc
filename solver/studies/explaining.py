"""`explain` for a closure: from ν_t down to its network, and a closure file with a formula in the network's place."""

import keyword
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from solver.case.files import locate
from solver.physics.closures.definition import Closure, ClosureFile, load_closure
from solver.physics.closures.formulas import Formulas
from solver.physics.closures.point import point_of_columns
from solver.physics.closures.quantities import at_point
from surrogate_net.errors import InputError
from surrogate_net.files import write_text
from surrogate_net.insight import explanation
from surrogate_net.insight.formulas import ShortFormula, as_text
from surrogate_net.insight.latex import as_latex_text, equations, symbol
from surrogate_net.network.network import AnyNetwork
from surrogate_net.notebook import Shown

# The quantities of docs/closures.md whose names do not say what they are, by pattern.
_GLOSSARY = {
    "delta": "the geometric mean of the cell's sizes",
    "d[xyz]": "the cell's sizes",
    "nu": "the fluid's viscosity",
    "d[uvw]d[xyz]": "the velocity gradient g",
    "s[xyz][xyz]": "the strain rate S, the symmetric part of the velocity gradient",
    "omega_[xyz]": "the vorticity",
    "strain": "sqrt(2 S_ij S_ij), where S is the strain rate",
    "ss": "S_ij S_ij, where S is the strain rate",
    "ww": "W_ij W_ij, where W is the rotation rate",
    "sss": "S_ij S_jk S_ki",
    "wsw": "w_i S_ij w_j, where w is the vorticity",
    "wssw": "the square of S_ij w_j, where w is the vorticity",
    "det": "the determinant of the velocity gradient",
    "sigma[123]": "the singular values of the velocity gradient, largest first",
    "strain[123]": "the eigenvalues of the strain rate, largest first",
    "e[123]_[xyz]": "the eigenvectors of the strain rate",
    "omega[123]": "the vorticity along the eigenvectors of the strain rate",
    r"t\d+(_[xyz][xyz])?": "Pope's basis tensors",
    "y_plus": "the distance to the wall, in wall units",
}
SYMBOLS = {"delta": "Delta", "dx": "Delta_x", "dy": "Delta_y", "dz": "Delta_z"} | {
    f"t{n}": f"T{n}" for n in range(1, 11)
}


def results_of(file: Formulas) -> list[tuple[str, str]]:
    """ν_t, and any stress or diffusivity, each with its formula."""
    stress = " + ".join(f"({text}) * {tensor}" for tensor, text in file.stress.items())
    pairs = ("nu_t", file.viscosity), ("tau", stress), ("kappa_t", file.diffusivity)
    return [(name, text) for name, text in pairs if text]


@dataclass(frozen=True)
class ClosureExplanation(Shown):
    """`network` is the explanation of the closure's network, in the closure's names."""

    closure: Closure
    network: explanation.Explanation

    @property
    def formulas(self) -> list[ShortFormula]:
        return self.network.formulas

    def _sections(self) -> dict[str, list[tuple[str, str]]]:
        file = self.closure.formulas
        sections = {"The closure": results_of(file), "Its definitions": list(file.definitions.items())}
        return {title: pairs for title, pairs in sections.items() if pairs} | {
            "The network's inputs": list(file.inputs.items())
        }

    def _meanings(self) -> list[tuple[list[str], str]]:
        file = self.closure.formulas
        found = []
        for name in file.outputs:
            users = [
                key for key, text in (*results_of(file), *file.definitions.items()) if re.search(rf"\b{name}\b", text)
            ]
            found.append(([name], f"the network's output, which enters {' and '.join(users) or 'nothing'}"))
        found = [
            ([name], f"{text}: {file.meanings[name]}" if name in file.meanings else text) for (name,), text in found
        ]
        found += [([name], text) for name, text in file.meanings.items() if name not in file.outputs]
        texts = " ".join(text for pairs in self._sections().values() for _, text in pairs)
        used = dict.fromkeys(re.findall(r"\b[a-z]\w*", texts))
        for pattern, text in _GLOSSARY.items():
            if names := [
                name for name in used if re.fullmatch(pattern, name) and name not in (*file.definitions, *file.outputs)
            ]:
                found.append((names, text))
        return found

    def __str__(self) -> str:
        lines = []
        for title, pairs in self._sections().items():
            lines += [f"{title}:", *(f"  {name} = {text}" for name, text in pairs)]
        lines += ["What the names mean:", *(f"  {', '.join(names)}: {text}" for names, text in self._meanings())]
        return "\n".join([*lines, "", str(self.network)])

    @property
    def latex(self) -> str:
        parts = [f"{title}:\n{equations(pairs, SYMBOLS)}" for title, pairs in self._sections().items()]
        items = (
            f"  \\item ${', '.join(symbol(SYMBOLS.get(name, name)) for name in names)}$: {as_latex_text(text)}"
            for names, text in self._meanings()
        )
        return "\n\n".join([*parts, "\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]), self.network.latex])

    def figure(self) -> Figure:
        return self.network.figure()

    def save(self, path: Path | str) -> None:
        """Write a closure file that has the chosen formulas in place of the network."""
        file, chosen = self.closure.formulas, self.network.chosen
        require_formula_possible(file, [formula.output for formula in chosen])
        taken = {*at_point(point_of_columns(False)), *file.definitions, *file.outputs, "pi", *keyword.kwlist}
        names: list[str] = []
        for n, name in enumerate(file.inputs):  # whose names, unlike those of definitions, may be anything
            options = (name, f"input_{name}", *(f"input{n}" + "_" * k for k in range(len(taken))))
            names.append(
                next(new for new in options if new.isascii() and new.isidentifier() and new not in {*taken, *names})
            )
        definitions = file.definitions | dict(zip(names, file.inputs.values(), strict=True))
        definitions |= {formula.output: as_text(formula.terms, names) for formula in chosen}
        short, samples = self.network.short, self.network.samples
        record = {"closure_hash": self.closure.hash, "outputs": file.outputs, "numbers": short.numbers}
        ranges = zip(names, samples.min(axis=0), samples.max(axis=0), strict=True)
        record |= {"error": float(f"{short.error:.3g}")}
        record |= {"fitted_on": {name: f"{low:.3g} to {high:.3g}" for name, low, high in ranges}}
        kept = file.model_dump(include=set(Formulas.model_fields) - {"inputs", "outputs"}, exclude_defaults=True)
        about = f"The closure {self.closure.name!r}, with a formula of {short.numbers} numbers in place of its network"
        renamed = dict(zip(file.inputs, names, strict=True))
        meanings = {"meanings": {renamed.get(name, name): text for name, text in file.meanings.items()}}
        keys = {"version": 1, "description": about, **kept, "definitions": definitions}
        keys |= (meanings if file.meanings else {}) | {"training": {"formula": record}}
        Closure(Path(path).stem, ClosureFile.parse(keys))
        write_text(Path(path), tomli_w.dumps(keys))


def require_formula_possible(file: Formulas, outputs: list[str]) -> None:
    if file.smoothing:
        raise InputError("`smoothing` averages a network's outputs over several cells, which no formula can do")
    if missing := [name for name in file.outputs if name not in outputs]:
        raise InputError(f"a closure file needs a formula for each output, and {missing[0]!r} is left out")


def named_network(closure: Closure) -> AnyNetwork:
    if closure.network is None:
        raise InputError(f"the closure {closure.name!r} has no network")
    return closure.network.with_names(list(closure.formulas.inputs), closure.formulas.outputs)


def explain(
    closure: str | Path | Closure, samples: ArrayLike | None = None, tolerance: float | None = None, **options: Any
) -> ClosureExplanation:
    """The options are those of `surrogate_net.explain`. By default the formulas are for every output, and `to_run`."""
    closure = closure if isinstance(closure, Closure) else load_closure(closure)
    named = named_network(closure)
    model = replace(closure.surrogate, network=named) if closure.surrogate else named
    options = {"to_run": True} | options | {"outputs": options.get("outputs") or closure.formulas.outputs}
    return ClosureExplanation(closure, explanation.explain(model, samples, tolerance, **options))


def formula_beside(source: str | Path, closure: Closure) -> Closure | None:
    """The closure in NAME_formula.toml, if that was made from this one, which is in NAME.toml."""
    path = locate("closure", source)
    if not (path := path.with_stem(f"{path.stem}_formula")).is_file():
        return None
    found = load_closure(path)
    record = found.formulas.training.get("formula")
    return found if isinstance(record, dict) and record.get("closure_hash") == closure.hash else None
