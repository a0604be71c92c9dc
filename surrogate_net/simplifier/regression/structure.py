"""What can be learnt of a function's form by asking it for values, as Udrescu and Tegmark's AI Feynman does.

Each test moves some inputs of a sample to those of another, and compares the change with the output's spread.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from surrogate_net.arrays import Array
from surrogate_net.simplifier.regression.trees import Product, applied, of_input

Oracle = Callable[[Array], Array]  # rows of inputs → one output
_ROWS, _MOST_INPUTS, _MOST_PAIRED = 500, 24, 8
# Over the spread, or for a combination over the effect of one of its inputs. A trained network has errors of this size.
_IDLE, _SEPARATE, _SYMMETRIC, _COMBINED = 0.006, 0.012, 0.015, 0.06


@dataclass(frozen=True)
class Structure:
    active: list[int]  # the inputs that the search uses, most important first
    idle: list[int]
    joined_by: str  # "sum" or "product", if the function is one of functions of the `groups` of inputs
    groups: list[list[int]]
    combinations: list[tuple[tuple[int, int], Product]]  # pairs of inputs that count only through this function of them
    exchangeable: list[tuple[int, int]]


def _rms(values: Array) -> float:
    """NaN, which passes no test, if any value is."""
    return float(np.sqrt(np.mean(values**2)))


def _tidy(value: float) -> float:
    nearest = round(2 * value) / 2
    return nearest if abs(value - nearest) < 0.03 * abs(value) else float(f"{value:.3g}")


def _combination(oracle: Oracle, x: Array, y: Array, donors: Array, i: int, j: int) -> Product | None:
    """x_i + a · x_j or x_i · x_j ** a, if the function stays the same wherever that does."""
    for is_product in (False, True)[: 1 + bool(x[:, [i, j]].min() > 0)]:
        warp, unwarp = (np.log, np.exp) if is_product else (np.positive, np.positive)
        (u, v), slopes = warp(x[:, [i, j]]).T, []
        for column, own in ((i, u), (j, v)):
            moved, step = x.copy(), 0.03 * own.std() * np.where(own < own.mean(), 1, -1)
            moved[:, column] = unwarp(own + step)
            slopes.append((oracle(moved) - y) / step)
        a = float(np.sign(slopes[0] @ slopes[1]) * np.linalg.norm(slopes[1]) / np.linalg.norm(slopes[0]))
        if not (np.isfinite(a) and a):
            continue
        a, reach = _tidy(a), min(1, u.std() / abs(a * v.std()))
        change, moved = reach * (warp(donors[:, j]) - v), x.copy()
        inside = (u.min() <= u - a * change) & (u - a * change <= u.max())
        moved[:, j] = unwarp(v + change)
        effect = _rms((oracle(moved) - y)[inside]) if inside.mean() > 0.2 else 0
        moved[:, i] = unwarp(u - a * change * inside)
        if effect and _rms((oracle(moved) - y)[inside]) < _COMBINED * effect:
            return (
                of_input(i) + of_input(j, a) if is_product else applied("group", ((1.0, of_input(i)), (a, of_input(j))))
            )
    return None


def structure_of(oracle: Oracle, samples: Array) -> Structure:
    """The samples must be in random order."""
    x = samples[:_ROWS]
    y, donors = oracle(x), np.roll(x, 1, axis=0)
    spread = float(y.std()) or np.inf

    def moved(*columns: int) -> Array:
        return oracle(np.where(np.isin(range(x.shape[1]), columns), donors, x))

    with np.errstate(all="ignore"):
        single = [moved(column) for column in range(x.shape[1])]
        effects = np.nan_to_num([_rms(found - y) / spread / 2**0.5 for found in single], nan=np.inf)
        order = np.argsort(-effects, kind="stable").tolist()
        active, idle = [n for n in order if effects[n] > _IDLE], sorted(n for n in order if effects[n] <= _IDLE)
        paired = sorted(active) if len(active) <= _MOST_PAIRED else []
        links = {kind: np.zeros((len(paired),) * 2, bool) for kind in ("sum", "product")}
        combined, exchangeable = [], []
        for (a, i), (b, j) in combinations(enumerate(paired), 2):
            both, corners = moved(i, j), (y, single[i], single[j])
            links["sum"][a, b] = not _rms(both + y - single[i] - single[j]) / 2 < _SEPARATE * spread
            size = np.sqrt(sum(value**2 for value in (both, *corners))) + 1e-300
            links["product"][a, b] = not _rms((both * y - single[i] * single[j]) / size) < _SEPARATE * spread
            if product := _combination(oracle, x, y, donors, i, j):
                combined.append(((i, j), product))
            swapped = x.copy()
            swapped[:, [i, j]] = x[:, [j, i]]
            inside = np.all((x.min(axis=0) <= swapped) & (swapped <= x.max(axis=0)), axis=1)
            if inside.mean() > 0.5 and _rms(oracle(swapped[inside]) - y[inside]) < _SYMMETRIC * spread:
                exchangeable.append((i, j))
    joined_by, groups = "", [sorted(active)]
    for kind, linked in links.items() if paired else ():
        count, labels = connected_components(linked, directed=False)
        if count > len(groups):
            joined_by, groups = kind, [np.array(paired)[labels == n].tolist() for n in range(count)]
    return Structure(active[:_MOST_INPUTS], idle, joined_by, groups, combined, exchangeable)
