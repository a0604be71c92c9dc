"""The neighbours of a formula: those with a part added, taken away or changed, each with numbers to start a fit from.

One sweep gives the result's slope by each part of the formula. With that, a product of matrices estimates what every
feature of the library would gain at that part, and only the most promising are fitted.
"""

import math
import random
from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.simplifier.regression.features import Library, curve_of
from surrogate_net.simplifier.regression.fitter import Fitter, Program, Slopes
from surrogate_net.simplifier.regression.trees import (
    PLAIN_EXPONENTS,
    Product,
    Sum,
    alone,
    applied,
    measures,
    raised,
    scaled,
)

Path = tuple[int, ...]
_DRAWN = 110  # features at a visit, beside the simplest
_NUMBER_PRICE, _SIZE_PRICE = 0.08, 0.015  # what a feature must gain, in the logarithm of the error
_NUDGE = 1.0001  # which turns a coefficient or an exponent of the formula's shape into a number
_VISIT_SECONDS, _MOVE_SECONDS = 5e-4, 8e-5


class Site(NamedTuple):
    """A sum, a term or a factor. `value` is that of `terms`, and `slope` is the weighted result's by it."""

    kind: str
    path: Path
    node: Any
    terms: Sum
    value: Array
    slope: Array
    instruction: int


def _replaced(node: Any, path: Path, new: Any) -> Any:
    return (*node[: path[0]], _replaced(node[path[0]], path[1:], new), *node[path[0] + 1 :]) if path else new


def _sites(program: Program, found: Slopes, x: Array) -> list[Site]:
    sites: list[Site] = []
    count = 0

    def visit(terms: Sum, path: Path) -> None:
        nonlocal count
        for t, term in enumerate(terms):
            before: Any = 1.0
            for f, factor in enumerate(term[1]):
                (function, arguments), power = factor
                if function != "input":
                    for a, argument in enumerate(arguments):
                        visit(argument, (*path, t, 1, f, 0, 1, a))
                    count += function != "group"
                value = (x[:, arguments] if function == "input" else found.values[count - 1]) ** power
                slope = found.slopes[count] * before
                sites.append(Site("factor", (*path, t, 1, f), factor, alone((factor,)), value, slope, count))
                before, count = found.values[count], count + 1
            value = term[0] * before * np.ones(len(x))
            sites.append(Site("term", (*path, t), term, (term,), value, found.slopes[count], count))
            count += 1
        if terms:
            sites.append(Site("sum", path, terms, terms, found.values[last := count - 1], found.slopes[last], last))

    visit(program.terms, ())
    return sites


def _as_term(terms: Sum) -> tuple[float, Product]:
    return terms[0] if len(terms) == 1 else (1.0, applied("group", terms))


class Neighbours:
    def __init__(self, program: Program, found: Slopes, fitter: Fitter, library: Library, rng: random.Random) -> None:
        self._program, self._found, self._fitter, self._rng = program, found, fitter, rng
        self._sites = _sites(program, found, fitter.x)
        self._varying = [site for site in self._sites if _as_term(site.terms)[1]]
        drawn = [*range(library.simplest), *rng.choices(range(len(library.products)), k=_DRAWN)]
        own = rng.sample(self._varying, min(len(self._varying), 6))
        self._features = [library.products[n] for n in drawn] + [_as_term(site.terms)[1] for site in own]
        self._values = np.vstack([library.values[drawn], *(s.value / _as_term(s.terms)[0] for s in own)])
        sizes = np.vstack([library.measures[drawn], *(measures(alone(p)) for p in self._features[len(drawn) :])])
        self._prices = sizes @ (_NUMBER_PRICE, _SIZE_PRICE)
        self._positive = library.positive
        self._squares = self._values**2
        # An orthonormal basis of the changes that refitting the present numbers can make.
        self._norms = np.sqrt(np.einsum("ij,ij->i", found.jacobian, found.jacobian)) + 1e-150
        columns = found.jacobian / self._norms[:, None]
        self._root = np.linalg.inv(np.linalg.cholesky(columns @ columns.T + 1e-9 * np.eye(len(columns))))
        self._basis = self._root @ columns
        fitter.budget.spend(_VISIT_SECONDS)

    def draw(self, count: int) -> Iterator[Sum]:
        moves: dict[Callable[[], Sum | None], float] = {
            self._add_term: 3,
            self._add_factor: 2.5,
            self._exchange: 1.5,
            self._bend: 1,
            self._shift_input: 0.5,
            self._change_power: 2,
            self._drop_number: 4,
            self._drop_part: 1.5,
            self._regroup: 1.2,
            self._cap: 0.6,
            self._vary_power: 0.5,
            self._refit_powers: 2,
        }
        for move in self._rng.choices(list(moves), list(moves.values()), k=count):
            self._fitter.budget.spend(_MOVE_SECONDS)
            if self._varying or move == self._add_term:
                try:
                    if terms := move():
                        yield terms
                except ArithmeticError:
                    continue

    def _with(self, site: Site, terms: Sum) -> Sum:
        """The formula with these terms in the site's place."""
        group = applied("group", terms)
        new = {"sum": terms, "term": _as_term(terms), "factor": group[0]}[site.kind]
        return _replaced(self._program.terms, site.path, new)

    def _choose(self, *kinds: str) -> Site:
        return self._rng.choice([site for site in self._varying if site.kind in kinds] or self._sites)

    def _best_feature(self, slope: Array, target: Array | None = None) -> tuple[Product, Array, float]:
        n, c = self._best_row(self._values, self._squares, slope, target)
        return self._features[n], self._values[n], c

    def _best_row(self, values: Array, squares: Array, slope: Array, target: Array | None) -> tuple[int, float]:
        """The row t of `values`, and the c, for which c · slope · t best meets the target.

        That is by default the residual, with the present numbers free to move as well.
        """
        norms = whole = squares @ slope**2
        if target is None:
            target = self._found.residual
            shared = values @ (self._basis * slope).T
            norms = whole - np.einsum("ij,ij->i", shared, shared)
        overlaps = values @ (slope * target)
        left = 1 - overlaps**2 / ((norms + 1e-7 * whole) * (target @ target))
        scores = self._rng.uniform(0, 2) * self._prices + 0.5 * np.log(np.maximum(left, 1e-6))
        order = np.argsort(scores)
        n = order[min(int(self._rng.expovariate(0.5)), len(order) - 1)]
        return int(n), float(overlaps[n] / whole[n])

    def _matched(self, site: Site, values: Array) -> float:
        """The factor with which these values best stand for the site's."""
        return float((site.slope * values) @ (site.slope * site.value) / np.sum((site.slope * values) ** 2))

    def _add_term(self) -> Sum:
        site = self._choose(*["sum"] if self._rng.random() < 0.75 else ["factor"])
        feature, _, c = self._best_feature(site.slope)
        return self._with(site, site.terms + alone(feature, c))

    def _shift_input(self) -> Sum:
        """Add a term under a power or in a function's place, where no sum stands yet."""
        site = self._choose("factor")
        base, power = site.node
        inner = site.value ** (1 / power) if base[0] != "input" else self._fitter.x[:, base[1]]
        feature, _, c = self._best_feature(np.nan_to_num(site.slope * power * site.value / inner))
        return self._with(site, alone(applied("group", alone(((base, 1.0),)) + alone(feature, c), power=power)))

    def _add_factor(self) -> Sum:
        """Any of the factors that are 1 + c · t to first order."""
        site = self._choose("term", "sum")
        feature, values, c = self._best_feature(site.slope * site.value)
        coefficient, product = _as_term(site.terms)
        if not feature:
            factor, coefficient = feature, coefficient * _NUDGE
        elif len(feature) == 1 and feature[0][0][0] == "log" and feature[0][1] == 1:
            factor = applied("group", feature[0][0][1][0], power=c)
        elif (power := self._rng.choice((0, 0, 1, 1, -1, -1, -1, 0.5, -0.5))) == 0:
            factor = applied("exp", alone(feature, c))
        else:
            c /= power * max(1, -2 * float((c / power * values).min()))
            factor = applied("group", ((1.0, ()), (c, feature)), power=power)
        return self._with(site, alone(product + factor, coefficient))

    def _exchange(self) -> Sum:
        """Put a feature in a part's place, or multiply the part by it."""
        site = self._choose("term", "factor", "sum")
        target = self._found.residual + site.slope * site.value
        coefficient, kept = _as_term(site.terms) if self._rng.random() < 0.6 else (1.0, ())
        feature, _, c = self._best_feature(site.slope * site.value if kept else site.slope, target)
        return self._with(site, alone(kept + feature, coefficient * c))

    def _rescaled(self, site: Site, product: Product) -> Sum | None:
        values = self._fitter.values(alone(product))
        return None if values is None else self._with(site, alone(product, self._matched(site, values)))

    def _bend(self) -> Sum | None:
        """Put a part through a function."""
        site = self._choose("term", "factor", "sum")
        coefficient, product = _as_term(site.terms)
        curve = curve_of(product, site.value / coefficient, self._rng)
        if self._rng.random() < 0.6 or (values := self._fitter.values(alone(curve))) is None:
            return self._rescaled(site, curve)
        shares = site.slope**2 / (site.slope @ site.slope)
        c = self._matched(site, values - shares @ values)
        return self._with(site, ((float(shares @ (site.value - c * values)), ()), (c, curve)))

    def _change_power(self) -> Sum | None:
        site = self._choose("factor")
        if site.kind != "factor" or self._rng.random() < 0.15:
            site = self._choose("term", "sum")
            coefficient, product = _as_term(site.terms)
            sign = math.copysign(1, site.value[0] / coefficient)
            return self._with(site, alone(applied("group", alone(product, sign), power=_NUDGE), sign * coefficient))
        base, power = site.node
        if power in PLAIN_EXPONENTS and self._rng.random() < 0.5:
            return _replaced(self._program.terms, site.path, (base, power * _NUDGE))
        return self._rescaled(site, ((base, round(2 * power) / 2 + self._rng.choice((-1, -0.5, 0, 0.5, 1))),))

    def _vary_power(self) -> Sum | None:
        """Let an exponent depend on a feature."""
        site = self._choose("factor")
        if site.kind != "factor" or not site.value.min() > 0:
            return None
        base, power = site.node
        feature, _, c = self._best_feature(site.slope * site.value * np.log(site.value) / power)
        logarithm = applied("log", alone(((base, 1.0),)))
        exponent = applied("group", ((power, ()), (c, feature)))
        return self._with(site, alone(applied("exp", alone(logarithm + exponent))))

    def _cap(self) -> Sum | None:
        """Let a part T give way to c · T · t, wherever that is smaller, or wherever it is larger."""
        site, is_min = self._choose("term", "sum"), self._rng.random() < 0.5
        knees = self._values[:, self._rng.randrange(len(site.value))]
        changes = (np.minimum if is_min else np.maximum)(self._values / knees[:, None] - 1, 0)
        slope, target = site.slope * site.value, None
        if self._rng.random() < 0.5:
            changes, target = changes + 1, self._found.residual + slope
        n, _ = self._best_row(changes, changes**2, slope, target)
        product = _as_term(site.terms)[1]
        other = alone(product + self._features[n], 1 / float(knees[n]))
        return self._rescaled(site, applied("min" if is_min else "max", alone(product), other))

    def _refit_powers(self) -> Sum | None:
        """Fit an exponent in a term for every input, and then round most of them."""
        site, rng = self._choose("term"), self._rng
        if site.kind != "term":
            return None
        coefficient, product = site.node
        powers = dict.fromkeys(rng.sample(self._positive, min(len(self._positive), 5)), 0.0) | dict(product)
        loose = tuple((base, p + 1e-4 * (base in self._positive)) for base, p in powers.items())
        program = self._fitter.program(_replaced(self._program.terms, site.path, (coefficient * _NUDGE, loose)), True)
        if self._fitter.fit(program, 8) == math.inf:
            return None
        terms: Any = program.tree()
        coefficient, product = reduce(getitem, site.path, terms)
        step, kept = rng.choice((0.5, 0.5, 1)), rng.choice((0, 0, 0.3))
        shares, factors = (site.slope * site.value) ** 2, []
        for base, power in product:
            if base in self._positive and (abs(power) < 0.1 or rng.random() >= kept):
                change = step * round(power / step) - power
                coefficient /= math.exp(change * (shares @ np.log(self._fitter.x[:, base[1]])) / shares.sum())
                power = step * round(power / step)
            factors.append((base, power))
        return _replaced(terms, site.path, (coefficient, tuple(factors)))

    def _drop_number(self) -> Sum | None:
        """Set a number to a value that does not count. The likeliest is the one that the others best make up for."""
        free, options = np.flatnonzero(self._program.free).tolist(), []
        stiffness = dict(zip(free, (self._norms / np.linalg.norm(self._root, axis=0)).tolist(), strict=True))
        for site in self._sites:
            if site.kind != "sum" and site.instruction in stiffness:
                now = site.node[site.kind == "factor"]
                for new in (round(2 * now) / 2,) if site.kind == "factor" else (0.0, math.copysign(1, now)):
                    options.append((abs(new - now) * stiffness[site.instruction], new, site))
        if not options:
            return None
        options.sort(key=lambda option: option[0])
        _, new, site = options[int(self._rng.expovariate(0.4)) % len(options)]
        if site.kind == "term":
            return self._with(site, alone(site.node[1], new))
        if abs(new - site.node[1]) < 0.05:
            return _replaced(self._program.terms, site.path, (site.node[0], new))
        return self._rescaled(site, ((site.node[0], new),))

    def _drop_part(self) -> Sum | None:
        """Take away a term, a factor, or a function but not its argument."""
        site = self._rng.choice(self._sites)
        if site.kind == "term":
            return self._with(site, alone((), 0.0))
        if site.kind == "sum":
            return self._rescaled(site, self._rng.choice(site.terms)[1])
        (function, arguments), power = site.node
        if function == "input" or self._rng.random() < 0.4:
            return self._rescaled(site, ())
        other = self._rng.choice(("group", "group", "group", "exp", "log", "tanh"))
        return self._rescaled(site, applied(other, self._rng.choice(arguments), power=power))

    def _regroup(self) -> Sum | None:
        """Write a part in another way that is equal or close, from which other moves are open."""
        site, rng = self._choose("sum", "term"), self._rng
        if len(site.terms) == 1:
            coefficient, product = site.terms[0]
            if not (groups := [factor for factor in product if factor[0][0] == "group"]):
                return None
            (_, (inner,)), power = chosen = rng.choice(groups)
            rest = tuple(f for f in product if f is not chosen and (power == 1 or rng.random() < 0.7))
            spread = tuple((c, part + raised(rest, 1 / power)) for c, part in inner)
            kept = tuple(f for f in product if f is not chosen and f not in rest)
            return self._with(site, alone(kept + applied("group", spread, power=power), coefficient))
        first, second, *others = rng.sample(site.terms, len(site.terms))
        if rng.random() < 0.6 and first[1]:
            common = first[1] if rng.random() < 0.4 else (rng.choice(first[1]),)
            inside = (first, second, *others) if rng.random() < 0.5 else (first, second)
            divided = tuple((c, part + raised(common, -1)) for c, part in inside)
            outside = tuple(others) if len(inside) == 2 else ()
            return self._with(site, outside + alone(common + applied("group", divided)))
        sign, power = math.copysign(1, first[0]), rng.choice((2, -1, 0.5, 1.01, 0, 0))
        if power:
            inner = tuple((math.copysign(abs(c) ** power, sign * c), raised(p, power)) for c, p in (first, second))
            joined = applied("group", inner, power=1 / power)
        else:
            joined = applied(rng.choice(("max", "max", "min")), scaled((first,), sign), scaled((second,), sign))
        return self._rescaled(site, applied("group", (*others, (sign, joined))))
