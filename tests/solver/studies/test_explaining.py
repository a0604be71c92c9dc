import json
import re
from pathlib import Path

import numpy as np
import pytest

import solver
from solver.physics.closures.definition import load_closure
from solver.studies.explaining import explain, formula_beside
from surrogate_net import InputError, Network
from surrogate_net.insight.latex import equations
from surrogate_net.symbolic.formula import Formula, input_variables
from surrogate_net.symbolic.parse import parse

ROOT = Path(__file__).parents[3]
RETRAINED = "the shipped closure has changed; docs/formulas.md says how to make and score its formula again"
OWN = """
outputs = ["c", "b"]
viscosity = "0.02 * delta**2 * strain * c"
stress.t2 = "0.01 * delta**2 * b"
inputs = { strain = "strain / (strain + vorticity + 1e-20)", "cell size" = "dx / (dx + 1)" }
meanings.c = "Smagorinsky's coefficient"
"""


@pytest.mark.slow
def test_a_closure_is_explained_from_its_viscosity_and_saved_without_its_network(command, case, closure_file, tmp_path):
    file = closure_file(OWN, Network.from_layers([([[2, -1], [0.5, 1]], [0.1, 0], "sigmoid")]))
    options = ["--range", "0:1", "--budget", "3", "--tolerance", "0.01", "--save", "short.toml"]
    status, printed = command("explain", str(file), *options)
    assert status == 0
    assert re.search(r"The closure:\n  nu_t = 0.02.*inputs:\n  strain = .*enters nu_t: Smagorinsky's", printed, re.S)
    assert load_closure(tmp_path / "short.toml").network is None
    exact, short = (
        solver.Simulation(
            case(closure__name=str(name), closure__mode="exact", initial__noise=1), device="numpy"
        ).fields()
        for name in (file, tmp_path / "short.toml")
    )
    assert np.std(short["nu_t"] - exact["nu_t"]) < 0.01 * exact["nu_t"].mean()
    assert command("export", "short.toml", "--to", "c", "--name", "nut", "-o", "nut.c")[0] == 0
    assert command("explain", str(file), *options, "--of", "c")[0] == 2
    assert command("explain", str(file), "--range", "0:1", "--save", str(file))[0] == 2


def test_a_closure_without_a_network_is_refused():
    with pytest.raises(InputError, match="has no network"):
        explain("smagorinsky")


def test_the_shipped_formula_is_short_and_follows_the_shipped_network():
    closure = load_closure("network")
    short = formula_beside("network", closure)
    assert short, RETRAINED
    text, record = short.formulas.definitions["c"], short.formulas.training["formula"]
    assert sum(number != "1" for number in re.findall(r"(?<!\*\*)(?<![\d.])\d[\d.]*", text)) == record["numbers"] <= 15
    formula = Formula(3, (parse(text, dict(zip(closure.formulas.inputs, input_variables(3), strict=True))),))
    exact = closure.network.predict(x := closure.surrogate.samples)
    assert np.sqrt(np.mean((formula.predict(x) - exact) ** 2)) / exact.std() == pytest.approx(record["error"], rel=0.2)
    anywhere = formula.predict(np.random.default_rng(0).uniform([-1, -0.5, 0], [1, 0.5, 1], (50_000, 3)))
    assert 0 <= anywhere.min() <= anywhere.max() <= 1


MISSED = pytest.mark.xfail(strict=True, reason="the formula scores 0.0351 better, and the sampling error is 0.0344")


@pytest.mark.parametrize("group", ["calibration", pytest.param("validation", marks=MISSED)])
def test_the_shipped_formula_scores_as_the_network_does(group):
    scores = json.loads((ROOT / "plots" / "formula_scoreboard.json").read_bytes())
    assert scores["hashes"] == {name: load_closure(name).hash for name in ("network", "network_formula")}, RETRAINED
    (network, noise), (formula, _) = (scores["closures"][name]["means"][group] for name in scores["hashes"])
    assert abs(formula - network) <= noise


def test_the_readme_shows_the_shipped_formula():
    short = load_closure("network_formula").formulas
    typeset = equations([("c", short.definitions["c"])], {"rotation": "q", "production": "p", "reynolds": "r"})
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert typeset in readme
    assert f"{short.training['formula']['error']:.1%}" in readme
