"""`explain` beside Operon, on networks that were trained on known laws.

    python -m benchmarks.formulas [development]

A law is found if a formula within 1.5% of its network has at most two numbers more than the law. Each side has 60 s of
CPU time for a law, and stops when it succeeds. Operon's formulas get the same collection of terms, removal of needless
numbers, refit, rounding and counting as ours. The held-out results are kept as they come, so a stopped run goes on.
"""

import json
import math
import random
import sys
from itertools import count
from time import process_time

import numpy as np
from pyoperon.sklearn import SymbolicRegressor
from threadpoolctl import threadpool_limits

import surrogate_net
from benchmarks.common import PLOTS, save
from benchmarks.laws import DEVELOPMENT, HELD_OUT, trained
from surrogate_net.insight.formulas import as_text
from surrogate_net.simplifier.budget import Budget
from surrogate_net.simplifier.regression.fitter import Fitter
from surrogate_net.simplifier.regression.front import rounded
from surrogate_net.simplifier.regression.trees import (
    PLAIN_EXPONENTS,
    UNITS,
    alone,
    applied,
    as_expression,
    collected,
    measures,
    of_input,
    scaled,
)
from surrogate_net.symbolic.formula import Formula

SECONDS, WITHIN, SPARE_NUMBERS = 60, 0.015, 2
OPERON = {
    "allowed_symbols": "add,sub,mul,div,pow,sqrt,square,exp,log,tanh,fmin,fmax,constant,variable",
    "objectives": ["r2", "length"],
    "population_size": 300,
    "optimizer_iterations": 5,
    "max_length": 20,
    "max_evaluations": 1_000_000,
    "generations": 10_000,
    "epsilon": 1e-5,
}
OPERON_ROWS, OPERON_SCALES = 200, True


def ours(network, samples, law):
    """The default search, and then a longer one. Yields each front, with the CPU time so far."""
    start = process_time()
    for seed, budget in enumerate((None, 30)):
        formulas = surrogate_net.explain(network, samples, budget=budget, seed=seed).formulas
        yield [formula.terms for formula in formulas], process_time() - start


def from_operon(tree, columns, scales):
    """Its nodes are in postfix order, with a function's first argument last."""
    stack = []
    for node in tree.Nodes:
        args = [stack.pop() for _ in range(node.Arity)]
        groups = [applied("group", arg) for arg in args]
        match node.Name:
            case _ if node.IsVariable:
                column = columns[node.HashValue]
                found = alone(of_input(column), 1 / scales[column])
            case _ if node.IsLeaf:
                found = alone(())
            case "+" | "-":
                found = args[0] + scaled(args[1], 1 if node.Name == "+" else -1)
            case "*" | "/":
                found = alone(groups[0] + applied("group", args[1], power=1 if node.Name == "*" else -1))
            case "sqrt" | "square":
                found = alone(applied("group", args[0], power=0.5 if node.Name == "sqrt" else 2))
            case "pow" if not any(product for _, product in args[1]):
                found = alone(applied("group", args[0], power=sum(c for c, _ in args[1])))
            case "pow":
                found = alone(applied("exp", alone(applied("log", args[0]) + groups[1])))
            case name:
                found = alone(applied(name.removeprefix("f"), *args))
        stack.append(collected(scaled(found, float(node.Value))))
    return stack.pop()


def shortened(terms, fitter, most):
    """Set one number after another to 0, ±1 or a plain exponent, each time the one that is least missed."""
    while measures(terms)[0] > most:
        options = []
        for n in np.flatnonzero((program := fitter.program(terms)).free):
            now = program.numbers[n]
            for value in {0.0, math.copysign(1, now), round(2 * now) / 2} & {*UNITS, *PLAIN_EXPONENTS}:
                trial = fitter.program(terms)
                trial.numbers[n], trial.free[n] = value, False
                try:
                    error, shorter = fitter.fit(trial, 10), collected(trial.tree())
                except ArithmeticError, ValueError:
                    continue
                if shorter and error < 2 * WITHIN and measures(shorter)[0] < measures(terms)[0]:
                    options.append((error, shorter))
        if not options:
            break
        terms = min(options)[1]
    return terms


def operon(network, samples, law, settings=OPERON, rows=OPERON_ROWS, scale=OPERON_SCALES):
    """Searches afresh, on rows that favour extreme outputs as ours do. Only Operon's own time is counted."""
    y, seconds = network.predict(samples)[:, 0], 0.0
    whole = Fitter(samples, y, np.full(len(y), 1 / (y.std() * len(y) ** 0.5)), Budget()).thinned(2000, random.Random(0))
    scales = np.abs(samples).mean(axis=0) if scale else np.ones(samples.shape[1])
    for seed in count():
        few, start = whole.thinned(rows, random.Random(seed)), process_time()
        search = SymbolicRegressor(**settings, random_state=seed).fit(few.x / scales, few.y / y.std())
        seconds += process_time() - start
        columns, found = {key: int(name[1:]) - 1 for key, name in search.variables_.items()}, []
        for solution in search.pareto_front_:
            try:
                program = few.program(collected(scaled(from_operon(solution["tree"], columns, scales), y.std())), True)
                if few.fit(program, 30) < 2 * WITHIN:
                    found.append(rounded(terms := collected(program.tree()), whole))
                    found.append(rounded(shortened(terms, few, law.numbers + SPARE_NUMBERS), whole))
            except ArithmeticError, ValueError:
                continue
        yield found, seconds


def measure(law, network, search, seconds=SECONDS):
    """The best formula within the allowed count of numbers, by its error on fresh samples."""
    fresh, best = law.samples(20_000, 2), {"found": False, "error": None}
    exact = network.predict(fresh)[:, 0]
    with threadpool_limits(1), np.errstate(all="ignore"):
        for formulas, spent in search(network, law.samples(20_000, 1), law):
            for terms in formulas if spent <= seconds else ():
                predicted = Formula(network.inputs, (as_expression(terms),)).predict(fresh)[:, 0]
                error, numbers = float(np.sqrt(np.mean((predicted - exact) ** 2)) / exact.std()), measures(terms)[0]
                if numbers <= law.numbers + SPARE_NUMBERS and error < (best["error"] or math.inf):
                    text = as_text(terms, list(law.ranges))
                    best = {"found": error <= WITHIN, "error": error, "numbers": numbers, "formula": text}
            if best["found"] or spent >= seconds:
                break
    return best | {"cpu_seconds": round(min(spent, seconds), 1)}


def main():
    is_held_out, stored = sys.argv[1:] != ["development"], PLOTS / "formulas.json"
    results = json.loads(stored.read_bytes())["laws"] if is_held_out and stored.exists() else {}
    for search in (ours, operon):
        for name, law in (HELD_OUT if is_held_out else DEVELOPMENT).items():
            if search.__name__ not in (found := results.setdefault(name, {"numbers": law.numbers})):
                found[search.__name__] = measure(law, trained(law), search)
                print(name, search.__name__, found[search.__name__], flush=True)
                if is_held_out:
                    save("formulas", {"laws": results})
        print(search.__name__, "found", sum(found[search.__name__]["found"] for found in results.values()))


if __name__ == "__main__":
    main()
