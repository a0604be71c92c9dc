import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surrogate_net import InputError
from surrogate_net.symbolic.evaluate import differentiate, evaluate
from surrogate_net.symbolic.formula import Formula, input_variables
from surrogate_net.symbolic.operations import FUNCTIONS
from surrogate_net.symbolic.parse import parse

X = input_variables(2)
NAMES = {"a": X[0], "b": X[1]}
POINTS = np.random.default_rng(0).uniform(0.5, 2, (20, 2))

texts = st.recursive(
    st.sampled_from(["a", "b", "2.5", "-0.75", "-a"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*"), inner).map(lambda t: f"({t[0]} {t[1]} {t[2]})"),
        st.tuples(inner, inner).map(lambda t: f"{t[0]} / (1 + abs({t[1]}))"),
        inner.map(lambda t: f"-({t})**2"),
    ),
    max_leaves=10,
)


@pytest.mark.slow
@given(texts)
@settings(derandomize=True, database=None, deadline=None)
def test_a_formula_means_what_python_means_and_survives_printing(text):
    formula = Formula(2, (parse(text, NAMES),))
    expected = eval(text, {"a": POINTS[:, 0], "b": POINTS[:, 1]})
    np.testing.assert_allclose(formula.predict(POINTS)[:, 0], expected, rtol=1e-9, atol=1e-9)
    again = Formula.from_lines(formula.lines(), 2, 1)
    np.testing.assert_allclose(again.predict(POINTS), formula.predict(POINTS), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os')", "unknown function"),
        ("a.real", "not allowed"),
        ("[a][0]", "not allowed"),
        ("a ^ 2", r"\*\*"),
        ("aa + 1", "Did you mean 'a'"),
        ("a +", "cannot read"),
        ("min(a)", "takes 2"),
        ("1/0", "not a finite"),
        ("9**9**9", "not a finite"),
        ("-" * 500 + "a", "deep|cannot read"),
        ("a+" * 6000 + "a", "at most"),
    ],
    ids=lambda value: value[:16],
)
def test_anything_else_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text, NAMES)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_derivative_equals_finite_differences(name):
    expression = parse(f"{name}({'a * b' if FUNCTIONS[name].arity == 1 else 'a, b'}) / b", NAMES)
    slopes = differentiate(expression, POINTS.T.__getitem__, X)
    for slope, step in zip(slopes, 1e-6 * np.eye(2), strict=True):
        above, below = (evaluate([expression], (POINTS + s).T.__getitem__)[0] for s in (step, -step))
        np.testing.assert_allclose(slope, (above - below) / 2e-6, atol=1e-6)
