"""Element-wise functions that frameworks have in common, as formulas in a, b and c. A truth value is 0 or 1."""

FORMULAS = {name: f"{name}(a)" for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "sigmoid", "softplus")}
FORMULAS |= {
    "erf": "erf(a)",
    "erfc": "1 - erf(a)",
    "add": "a + b",
    "reciprocal": "1/a",
    "sign": "select(a > 0, 1, select(a < 0, -1, 0))",
    "tan": "sin(a)/cos(a)",
    "sinh": "tanh(a)*(exp(a) + exp(-a))/2",  # which keeps its digits near 0
    "cosh": "(exp(a) + exp(-a))/2",
    "asinh": "m = abs(a); y = log(m + sqrt(m*m + 1)); select(m < 0.05, a - a**3/6 + 0.075*a**5, select(a < 0, -y, y))",
    "acosh": "log(a + sqrt((a - 1)*(a + 1)))",
    "atanh": "select(abs(a) < 0.03, a + a**3/3 + a**5/5, log((1 + a)/(1 - a))/2)",
    "less": "select(a < b, 1, 0)",
    "greater": "select(a > b, 1, 0)",
    "less_equal": "select(a <= b, 1, 0)",
    "greater_equal": "select(a >= b, 1, 0)",
    "equal": "select(a == b, 1, 0)",
    "where": "select(a > 0, b, c)",
}
