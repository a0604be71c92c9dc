import ast
import shutil
import subprocess

import numpy as np
import pytest
import sympy

from surrogate_net import InputError, Network, explain, load
from surrogate_net.insight.formulas import as_text
from surrogate_net.insight.latex import equations, lines
from surrogate_net.simplifier.regression.trees import alone, applied, of_input
from surrogate_net.symbolic.formula import Formula

X = np.random.default_rng(0).uniform(0.5, 3, (2000, 3))
LONG = "1/(1 + exp(" + " - ".join(f"{n}.25*rotation**{n}*t1" for n in range(2, 20)) + "))"


def law():
    """0.3 √u / v^0.8, and an input that does not count."""
    chain = Network.from_layers([([[0.5, 0, -0.8]], [np.log(0.3)], "identity")])
    return load(chain, input_transform="log(x)", output_transform="exp(y)").with_names(["u", "idle", "v"], ["drag"])


def test_a_law_is_found_with_its_own_numbers():
    found = explain(law(), X, 0.01, budget=1)
    (best,) = found.chosen
    assert (str(best), best.numbers) == ("drag = 0.3*sqrt(u)/v**0.8", 2)
    assert best.expression == 0.3 * sympy.sqrt(sympy.Symbol("u")) * sympy.Symbol("v") ** -0.8
    assert "It hardly depends on idle.\n  It separates as f1(u) * f2(v)." in str(found)


def test_each_front_is_reproducible_and_its_forms_and_figures_agree():
    network = Network.random([3, 6, 3], seed=1).with_names(["a", "t1", "E"], ["p", "q", "r"])
    found, again = (explain(network, X, budget=1.5, outputs=["r", "p"], numbers=8) for _ in range(2))
    assert found.formulas == again.formulas
    assert list(found.fronts) == [2, 0]
    for column, front in found.fronts.items():
        assert len(front) > 2
        assert np.all(np.diff([f.numbers for f in front]) > 0)
        assert np.all(np.diff([f.error for f in front]) < 0)
        exact = network.predict(X)[:, column]
        for formula in front:
            y = sympy.lambdify(sympy.symbols("a t1 E"), formula.expression)(*X.T)
            assert np.sqrt(np.mean((y - exact) ** 2)) / exact.std() == pytest.approx(formula.error, rel=0.2)
            text = as_text(formula.terms, ["x0", "x1", "x2"])
            np.testing.assert_allclose(Formula.from_lines([f"y0 = {text}"], 3, 1).predict(X)[:, 0], y, atol=1e-9)
            nodes = list(ast.walk(ast.parse(text)))
            plain = [n.right for n in nodes if isinstance(getattr(n, "op", None), ast.Pow)]
            plain = [n for n in plain if isinstance(n, ast.Constant) and 2 * n.value in range(9)]
            shown = [n for n in nodes if isinstance(n, ast.Constant) and n.value not in (0, 1) and n not in plain]
            assert len(shown) == formula.numbers <= 8


def test_a_constant_network_has_a_formula_too():
    found = explain(Network.from_layers([([[0, 0, 0], [0, 0, 0]], [2.5, 0], "identity")]), X, budget=0.2)
    assert [float(formula.expression) for formula in found.formulas] == [2.5, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outputs": "lift"}, "lift"),
        ({"numbers": 500}, "60 numbers"),
        ({"budget": 0}, "budget"),
        ({"tolerance": 5}, "fraction"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        explain(law(), X, **options)


def test_text_is_as_a_paper_has_it():
    power = applied("exp", alone(applied("log", alone(of_input(0))) + of_input(1), -2.0))
    terms = (
        (-1.0, power),
        (1.5e-7, of_input(0, 0.5) + of_input(1, -2) + applied("group", ((1.0, ()), (1.0, of_input(0))), power=-1)),
    )
    assert as_text(alone(of_input(0), 1.00002), ["x"]) == "1.00002*x"
    assert as_text(terms, ["x", "n"]) == "1.5e-7*sqrt(x)/(n**2*(1 + x)) - x**(-2*n)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - (b - c)", r"= a - \left(b - c\right)"),
        ("-(a + b)*c/(2*nu_t)", r"= - \frac{\left(a + b\right) \, c}{2 \, \nu_{t}}"),
        ("(a**2)**b - (-a)**2", r"= \left(a^{2}\right)^{b} - \left(- a\right)^{2}"),
        ("a*-b + a/(b/c)", r"= a \, \left(- b\right) + \frac{a \, c}{b}"),
    ],
)
def test_latex_has_the_brackets_that_it_needs(text, expected):
    assert lines([("y", text)], {}) == [("y", expected)]


def test_a_wide_part_gets_a_free_name_and_its_sum_is_broken():
    found = lines([("A1", LONG)], {})
    assert [left for left, _ in found[:3]] == ["A_{1}", "A_{2}", ""]
    assert sum(right.count("rotation") for _, right in found) == 18


def test_a_call_that_is_wider_than_a_line_is_not_named_for_ever():
    name = "n" * 70
    assert len(lines([("y", f"max({name}, {name})**2"), ("z", f"-exp({name})/{name}")], {})) < 8


def test_shared_values_are_not_named_as_popes_tensors_are():
    assert Formula.from_lines(["y0 = exp(x0)*exp(x0)"], 1, 1).lines(["h1"], ["c"]) == ["h2 = exp(h1)", "c = h2*h2"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_and_fits_the_page(tmp_path):
    network = Network.random([3, 5, 1]).with_names(["Δp_max", "T [°C] ≥ 5%", r"$\x_#"], ["ν_t"])
    body = explain(network, X, budget=1).latex + equations([("c", LONG)], {})
    (tmp_path / "a.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
