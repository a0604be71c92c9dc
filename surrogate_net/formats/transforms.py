"""What the user puts around a network: scaling, and formulas on its way in and out. Both may use a file's arrays."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, require_finite
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import naming
from surrogate_net.formats.folding import network_of_graph
from surrogate_net.formats.stack import Stack
from surrogate_net.network.network import AnyNetwork, Network
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import variable
from surrogate_net.symbolic.parse import parse_lines

Scaling = ArrayLike | str | None
Transform = str | Mapping[str, str] | None  # for all columns, or for those that each key names
_INDEX = re.compile(r"-?\d+|(-?\d+)?:(-?\d+)?(:(-?[1-9]\d*)?)?")


def _index(text: str) -> int | slice:
    if not _INDEX.fullmatch(text := "".join(text.split())):
        raise InputError(f"{text!r} is not an index such as 3, or a range such as 2:5")
    return slice(*(int(part) if part else None for part in text.split(":"))) if ":" in text else int(text)


def _references(names: Iterable[str], text: str) -> re.Pattern[str]:
    """Matches a name with any indices. Those that are known may hold marks, as scaler.mean and Y-H2 do."""
    known = sorted((name for name in names if name in text and not re.fullmatch(r"[\d.]*", name)), key=len)
    choices = "|".join([*map(re.escape, reversed(known)), r"[^\W\d][\w.]*"])
    return re.compile(rf"(?<![\w.])({choices})(?![\w.]|\s*\()(?:\[([^][]*)\])?")


def mentioned(names: Iterable[str], options: Iterable[Scaling | Transform]) -> set[str]:
    """The names that these formulas use."""
    text = ";".join(
        formula
        for option in options
        for formula in (option.values() if isinstance(option, Mapping) else [option])
        if isinstance(formula, str)
    )
    return {match[1] for match in _references(names, text).finditer(text)}


def _part(name: str, array: Array, indices: str | None) -> Array:
    """As NumPy indexes it. A lone index or range runs along all the values, whatever the array's shape."""
    if indices is None:
        return array.ravel()
    index = tuple(map(_index, indices.split(",")))
    if len(index) == 1 and isinstance(index[0], int) and array.squeeze().ndim > 1:
        raise InputError(f"{name} is shaped {array.shape}, so give each index, as in {name}[{indices}, :]")
    try:
        return np.ravel((array.ravel() if len(index) == 1 else array)[index])
    except IndexError:
        raise InputError(f"{name}[{indices}] lies outside its shape, {array.shape}") from None


def _operands(text: str, arrays: Mapping[str, Array]) -> tuple[str, dict[str, Array], dict[str, str]]:
    """The formula with a plain name for each array in it; their values; and how each was written."""
    plain, values = dict[str, str](), dict[str, Array]()
    own = {"pi", *re.findall(r"(\w+)\s*=(?!=)", text)}

    def rename(match: re.Match[str]) -> str:
        if match[1] not in arrays:
            if match[1] in own:
                return match[0]
            raise unknown("name", match[1], arrays) if arrays else InputError(f"there is no array {match[1]!r}")
        name = plain.setdefault(match[0], f"_{len(plain)}")
        values[name] = _part(match[1], arrays[match[1]], match[2])
        return name

    return _references(arrays, text).sub(rename, text), values, {name: written for written, name in plain.items()}


def _require_count(values: Array, count: int, what: str) -> None:
    if len(values) not in (1, count):
        raise InputError(f"{what} has {len(values)} values, which do not fit {count} columns")


def numbers(value: ArrayLike | str, arrays: Mapping[str, Array], count: int) -> Array:
    """One for each of `count` columns, from numbers, from text with commas, or from a formula of arrays."""
    if isinstance(value, str):
        try:
            value = [float(number) for number in value.strip("[] ").split(",")]
        except ValueError:
            formula, operands, written = _operands(str(value), arrays)
            for name, operand in operands.items():
                _require_count(operand, count, written[name])
            expression = parse_lines(formula.split(";"), {name: variable(name) for name in operands})
            with np.errstate(all="ignore"):
                (value,) = evaluate([expression], operands.__getitem__)
    found = np.ravel(np.asarray(value, np.float64))
    _require_count(found, count, "it")
    require_finite(found, "its values")
    return np.broadcast_to(found, count)


def scaled(network: AnyNetwork, scalings: Mapping[str, Scaling], arrays: Mapping[str, Array]) -> AnyNetwork:
    """x ↦ output_std · network((x − input_mean) / input_std) + output_mean."""

    def given(key: str, default: float, count: int) -> Array:
        with naming(key):
            value = scalings.get(key)
            return numbers(default if value is None else value, arrays, count)

    mean, deviation = given("input_mean", 0, network.inputs), given("input_std", 1, network.inputs)
    offset, factor = given("output_mean", 0, network.outputs), given("output_std", 1, network.outputs)
    stack = Stack(network.inputs).standardise(mean, deviation)
    if isinstance(network, Network):
        return stack.then(network).scale(factor, offset).network().with_names(network.input_names, network.output_names)
    return network_of_graph(network.with_input_scaling(stack.factor, stack.offset).with_output_scaling(factor, offset))


def _columns(key: str, names: Sequence[str]) -> list[int]:
    """The columns that a key such as "h2o, o3", "0" or "2:5" chooses."""
    found: list[int] = []
    for part in [key] if key in names else map(str.strip, key.split(",")):
        if part in names:
            found.append(names.index(part))
            continue
        if not _INDEX.fullmatch(part):
            raise unknown("column", part, names)
        chosen = _part("the row", np.arange(len(names)), part)
        ends = [abs(int(end)) for end in part.split(":")[:2] if end]
        if not len(chosen) or max(ends, default=0) > len(names):
            raise InputError(f"{part} does not lie within the {len(names)} columns")
        found += chosen.tolist()
    return found


def _apply(
    builder: GraphBuilder, tensor: Array, transform: Transform, own: str, names: Sequence[str], known: dict[str, Array]
) -> Array:
    """`own` is the name of the columns that a formula replaces."""
    results, done = tensor.copy(), set[int]()
    for key, text in ({":": transform} if isinstance(transform, str) else transform or {}).items():
        columns = _columns(str(key), names)
        if twice := done.intersection(columns):
            raise InputError(f"the column {names[min(twice)]} has two formulas; join them in one")
        done.update(columns)
        formula, operands, written = _operands(text, known | {own: tensor[columns]})
        for name, operand in operands.items():
            if len(operand) == len(tensor) and written[name].partition("[")[0] != own:
                operands[name] = operand[columns]
            _require_count(operands[name], len(columns), written[name])
        results[columns] = builder.elementwise(formula, **operands, _shape=tensor[columns])
    return results


def transformed(network: AnyNetwork, before: Transform, after: Transform, arrays: Mapping[str, Array]) -> AnyNetwork:
    """x ↦ after(network(before(x))). Both may use any input, as it was given, by its name."""
    builder = GraphBuilder(network.inputs)
    known = {name: builder.inputs[n : n + 1] for n, name in enumerate(network.input_names)} | dict(arrays)
    with naming("input_transform"):
        tensor = _apply(builder, builder.inputs, before, "x", network.input_names, known)
    tensor = builder.include(network.graph, tensor)
    with naming("output_transform"):
        tensor = _apply(builder, tensor, after, "y", network.output_names, known | {"x": builder.inputs})
    graph = builder.graph(tensor, network.input_names, network.output_names)
    return network_of_graph(replace(graph, input_ranges=None if before else network.input_ranges))
