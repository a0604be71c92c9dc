"""Piecewise polynomials: their meaning, every back end, and their files."""

import base64
import json

import numpy as np
import pytest

from surrogate_net import InputError, load
from surrogate_net.core.pieces import slab_planes
from tests.exported import exported
from tests.random_graphs import guarded_by_numpy
from tests.random_pieces import LAYOUTS, piecewise_surrogate, random_pieces


def points(inputs, precision="float64"):
    return np.random.default_rng(1).uniform(-1.1, 1.3, (700, inputs)).astype(precision)


def by_definition(pieces, x):
    """None in a gap."""
    position = (x - pieces.low) / (pieces.high - pieces.low) * pieces.cells
    block = np.ravel_multi_index(tuple(position.astype(int)), pieces.cells)
    for splits in pieces.splits:
        if not splits[block].any():
            return None
        position, first = position % 1 * splits[block], splits[:block].prod(axis=1).sum()
        block = first + np.ravel_multi_index(tuple(position.astype(int)), tuple(splits[block]))
    if not pieces.slabs[block]:
        return None
    u, (w, b) = position % 1, slab_planes(pieces.normals, pieces.slabs)
    slab = int(np.floor(w[block] @ u + b[block]))
    assert 0 <= slab < pieces.slabs[block]
    return np.prod(u ** np.array(pieces.terms), axis=1) @ pieces.coefficients[pieces.slabs[:block].sum() + slab]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_point_gets_the_polynomial_of_its_own_piece(layout):
    pieces = random_pieces(*LAYOUTS[layout])
    x = np.random.default_rng(1).uniform(pieces.low, pieces.high, (200, len(pieces.low)))
    table, wanted = pieces.table(), [by_definition(pieces, row) for row in x]
    assert table.in_range(x).tolist() == [y is not None for y in wanted]
    np.testing.assert_allclose(table.predict(x[table.in_range(x)]), [y for y in wanted if y is not None], atol=1e-9)


def test_no_input_leads_past_the_last_piece_of_its_block():
    normals = np.random.default_rng(0).normal(size=(2000, 3)) * 10.0 ** np.linspace(-44, 37, 2000)[:, None]
    slabs = np.resize([1, 2, 7, 255], 2000)
    w, b = slab_planes(normals, slabs)
    assert np.all(b + np.minimum(w, 0).sum(axis=1) > 0.01)
    assert np.all(b + np.maximum(w, 0).sum(axis=1) < slabs - 0.01)


@pytest.mark.parametrize(
    ("layout", "precision"),
    [pytest.param(layout, "float32", marks=[pytest.mark.slow] * (layout != "blocks and slabs")) for layout in LAYOUTS]
    + [pytest.param("blocks and slabs", "float64", marks=pytest.mark.slow)],
)
def test_compiled_code_agrees_with_numpy_on_any_input(layout, precision):
    surrogate = piecewise_surrogate(layout)
    x = points(surrogate.network.inputs, precision)
    x[:5, 0] = np.nan, np.inf, -np.inf, 1e30, surrogate.approximation.guard.high[0]
    (y, fallen), (wanted, count) = surrogate.compile().run(x), guarded_by_numpy(surrogate, x)
    np.testing.assert_allclose(y, wanted, atol=1000 * np.finfo(precision).eps)
    assert fallen == count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "layout"), [("gcc", "blocks and slabs"), ("gfortran", "blocks and slabs"), ("python", "one input")]
)
def test_exported_code_agrees_with_numpy(tmp_path, build, layout):
    surrogate = piecewise_surrogate(layout)
    x = points(surrogate.network.inputs, "float32")
    wanted, count = guarded_by_numpy(surrogate, x)
    for y, fallen in exported(surrogate, build, x, tmp_path, traps=True):
        np.testing.assert_allclose(y, wanted, atol=1e-4)
        assert fallen == count


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_gives_the_same_values(tmp_path, layout):
    (surrogate := piecewise_surrogate(layout)).save(tmp_path / "fast.json")
    x = points(surrogate.network.inputs)
    np.testing.assert_array_equal(load(tmp_path / "fast.json").formula.predict(x), surrogate.formula.predict(x))


def filled(text, byte):
    return base64.b64encode(bytes([byte]) * len(base64.b64decode(text))).decode()


@pytest.mark.parametrize(
    ("key", "damage", "cause"),
    [
        ("low", lambda low: low[1:], "a low and a high limit"),
        ("low", lambda low: [9.0, *low[1:]], "a low and a high limit"),
        ("high", lambda high: [1e300, *high[1:]], "high"),
        ("splits", lambda levels: [filled(levels[0], 0), levels[1]], "splits"),
        ("splits", lambda levels: [levels[0], filled(levels[1], 255)], "400,000 blocks"),
        ("splits", lambda levels: ["AAEB" + levels[0][4:], levels[1]], "all inputs or none"),
        ("splits", lambda levels: levels * 4, "splits"),
        ("terms", lambda terms: terms[::-1], "constant first"),
        ("slabs", lambda text: filled(text, 0), "slabs"),
        ("slabs", lambda text: filled(text, 9), "coefficients"),
        ("normals", lambda text: filled(text, 255), "normals"),
        ("normals", lambda text: text[16:], "normals"),
        ("coefficients", lambda text: text[16:], "coefficients"),
        ("terms", lambda terms: [terms[0]] * len(terms), "terms"),
        ("terms", lambda terms: [[9, 0, 0], *terms[1:]], "terms"),
        ("terms", lambda terms: [], "terms"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, key, damage, cause):
    file = json.loads(piecewise_surrogate("blocks and slabs").to_json())
    pieces = file["surrogate"]["table"]["pieces"]
    pieces[key] = damage(pieces[key])
    (tmp_path / "fast.json").write_text(json.dumps(file))
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "fast.json")
