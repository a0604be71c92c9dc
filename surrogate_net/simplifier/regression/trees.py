"""Formulas as a paper writes them: sums of terms, each a coefficient times a product of powers.

They are nested tuples, since the search makes thousands a second. A coefficient of ±1, and an exponent that is a small
multiple of ½, belong to the formula's shape. Every other value is one of its *numbers*, which are fitted and counted.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from surrogate_net.symbolic.expr import Expr, call, variable

# ("input", column), or a function's name and a tuple of sums. The function "group" is a pair of brackets.
Base = tuple[str, Any]
Factor = tuple[Base, float]
Product = tuple[Factor, ...]
Term = tuple[float, Product]
Sum = tuple[Term, ...]

PLAIN_EXPONENTS = frozenset(n / 2 for n in range(-8, 9))
UNITS = (1.0, -1.0)
_POWER_LENGTHS = {1.0: 1, 2.0: 1.3, 0.5: 1.5, 3.0: 1.6}
_SCALING = ("group", "min", "max")  # a positive factor can be taken out of these


def of_input(column: int, power: float = 1.0) -> Product:
    return ((("input", column), power),)


def applied(function: str, *arguments: Sum, power: float = 1.0) -> Product:
    return (((function, arguments), power),)


def alone(product: Product, coefficient: float = 1.0) -> Sum:
    return ((coefficient, product),)


def raised(product: Product, power: float) -> Product:
    return tuple((base, own * power) for base, own in product)


def scaled(terms: Sum, factor: float) -> Sum:
    return tuple((coefficient * factor, product) for coefficient, product in terms)


def sums_in(terms: Sum) -> Iterator[Sum]:
    """The sum itself, and each within it."""
    yield terms
    for _, product in terms:
        for (function, arguments), _ in product:
            if function != "input":
                for argument in arguments:
                    yield from sums_in(argument)


def _counts(terms: Sum) -> tuple[int, float, int, int]:
    """Its numbers, its length, its pairs of brackets, and how deep its functions are nested."""
    numbers, length, brackets, depth = 0, 0.0, 0, 0
    for coefficient, product in terms:
        numbers += coefficient not in UNITS
        length += 0.5
        for (function, arguments), power in product:
            numbers += power not in PLAIN_EXPONENTS
            length += _POWER_LENGTHS.get(abs(power), 2 if power in PLAIN_EXPONENTS else 1.5)
            if function != "input":
                length, brackets = length + (function != "group"), brackets + 1
                for argument in arguments:
                    inner = _counts(argument)
                    numbers, length, brackets = numbers + inner[0], length + inner[1], brackets + inner[2]
                    depth = max(depth, inner[3] + (function not in _SCALING))
    return numbers, length, brackets, depth


def measures(terms: Sum) -> tuple[int, float]:
    """How many numbers it has, and a size that grows with all else that a reader must take in."""
    numbers, length, brackets, depth = _counts(terms)
    return numbers, length * (1 + 0.12 * brackets) * (1 + 0.1 * depth**2)


def vectorises(terms: Sum) -> bool:
    """Whether it is free of logarithms and fitted exponents, for which compiled code calls a library at each row."""
    factors = (factor for inner in sums_in(terms) for _, product in inner for factor in product)
    return all(base[0] != "log" and power in PLAIN_EXPONENTS for base, power in factors)


def collected(terms: Sum) -> Sum:
    """With like terms and factors merged, and without numbers that only repeat another's scale.

    Raises ArithmeticError or ValueError if a constant part has no finite value.
    """
    found: dict[Product, float] = {}
    for term in terms:
        coefficient, product = _collected_term(*term)
        if len(product) == 1 and product[0][1] == 1 and product[0][0][0] == "group":
            (inner,) = product[0][0][1]
            if coefficient in UNITS or sum(own in UNITS for own, _ in inner) < 2:
                for own, part in inner:
                    found[part] = found.get(part, 0.0) + coefficient * own
                continue
        found[product] = found.get(product, 0.0) + coefficient
    return tuple((found[product], product) for product in sorted(found) if found[product])


def _collected_term(coefficient: float, product: Product) -> Term:
    powers: dict[Base, float] = {}
    exponent: Sum = ()
    for base, power in product:
        function, arguments = base
        if function == "exp":
            exponent += scaled(arguments[0], power)
            continue
        if function != "input":
            arguments = tuple(map(collected, arguments))
            if not any(part for argument in arguments for _, part in argument):
                values = [sum(own for own, _ in argument) for argument in arguments]
                coefficient *= math.pow(_ON_NUMBERS[function](*values), power)
                continue
            if function in _SCALING and (scale := _common_scale(arguments)) != 1:
                arguments = tuple(tuple((own / scale, part) for own, part in argument) for argument in arguments)
                coefficient *= scale**power
            base = function, arguments
            if function == "group" and len(arguments[0]) == 1:
                ((sign, inner),) = arguments[0]
                if power % 1 == 0 or (sign > 0 and len(inner) == 1 and inner[0][1] in UNITS):
                    sign, inner = _collected_term(sign**power, raised(inner, power))
                    coefficient *= sign
                    for part, own in inner:
                        powers[part] = powers.get(part, 0.0) + own
                    continue
        powers[base] = powers.get(base, 0.0) + power
    if exponent := collected(exponent) if exponent else ():
        if not exponent[0][1]:
            coefficient, exponent = coefficient * math.exp(exponent[0][0]), exponent[1:]
        if exponent:
            powers["exp", (exponent,)] = 1.0
    return coefficient, tuple(sorted(factor for factor in powers.items() if factor[1]))


_ON_NUMBERS: dict[str, Callable[..., float]] = {
    "group": float,
    "log": math.log,
    "tanh": math.tanh,
    "min": min,
    "max": max,
}


def _common_scale(arguments: Sequence[Sum]) -> float:
    """What to divide by so that one coefficient is ±1, if none is."""
    coefficients = [abs(coefficient) for argument in arguments for coefficient, _ in argument]
    return 1.0 if 1 in coefficients else coefficients[0]


def renumbered(terms: Sum, values: Iterator[float]) -> Sum:
    """With the next values for its exponents and coefficients, each after those of what it applies to."""
    found = []
    for _, product in terms:
        factors = []
        for base, _ in product:
            if base[0] != "input":
                base = base[0], tuple([renumbered(argument, values) for argument in base[1]])
            factors.append((base, next(values)))
        found.append((next(values), tuple(factors)))
    return tuple(found)


def built(terms: Sum, leaf: Callable[[int], Any], apply: Callable[..., Any], number: Callable[[float], Any]) -> Any:
    """In any algebra whose values add, multiply and have powers."""
    total = number(0)
    for coefficient, product in terms:
        above, below = number(1), number(1)
        for (function, arguments), power in product:
            if function == "input":
                value = leaf(arguments)
            else:
                inner = [built(argument, leaf, apply, number) for argument in arguments]
                value = inner[0] if function == "group" else apply(function, *inner)
            if power < 0 and power in PLAIN_EXPONENTS:
                below = below * value ** number(-power)
            else:
                above = above * value ** number(power)
        total = total + apply("multiply", number(coefficient), above / below)
    return total


def as_expression(terms: Sum) -> Expr:
    return built(terms, variable, call, lambda value: Expr("constant", value=float(value)))
