"""Each reader gives the same result for a file however it was saved, and only an InputError for a damaged one."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import solver
import surrogate_net
from solver.case.files import SHIPPED
from solver.physics.bodies.sections import naca, read_section
from solver.physics.closures.definition import load_closure
from surrogate_net import InputError, Network
from surrogate_net.symbolic.expr import variable
from surrogate_net.symbolic.parse import parse

quick = settings(derandomize=True, database=None, deadline=None, max_examples=100)
NETWORK = Network.random([3, 2, 1]).with_names(["alpha", "beta", "gamma"])
OUTLINE = naca("2412")[::20].round(5)
READERS = {
    "case.toml": (solver.load_case, (SHIPPED / "square_cylinder.toml").read_bytes()),
    "closure.toml": (load_closure, (SHIPPED / "closures" / "mixed.toml").read_bytes()),
    "model.json": (surrogate_net.load, NETWORK.to_json().encode()),
    "rows.csv": (lambda path: surrogate_net.load_samples(path, NETWORK), b"alpha,beta,gamma\n1,2.5,3\n-4,5e-3,6\n"),
    "foil.dat": (read_section, "\n".join(["NACA 2412", *(f"{x} {y}" for x, y in OUTLINE)]).encode()),
}
PIECES = [
    b"",
    b"\0",
    b"\xff",
    b"\n",
    b"\r",
    b'"',
    b"[",
    b"]",
    b"{",
    b",",
    b";",
    b"=",
    b"-",
    b"0",
    b"1e999",
    b"nan",
    b"true",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("données et modèles")


@st.composite
def savings(draw):
    """What turns rows of cells into a file's bytes, with or without a title."""
    mark = draw(st.sampled_from(".,"))
    separator = draw(st.sampled_from([";", "\t", "  "] + [",", ", "] * (mark == ".")))
    ending, start = (
        draw(st.sampled_from(["\n", "\r\n", "\n\n"])),
        draw(st.sampled_from(["", "\ufeff", "\ufeffRun A\n"])),
    )

    def saved(rows):
        lines = (separator.join(str(cell).replace(".", mark) for cell in row) for row in rows)
        return (start + ending.join(lines) + draw(st.sampled_from(["", ending * 2]))).encode()

    return saved


@quick
@given(st.data(), st.lists(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), min_size=1, max_size=4))
def test_a_table_is_the_same_however_it_is_saved(folder, data, rows):
    order, style = data.draw(st.permutations(range(3))), data.draw(st.sampled_from([str, str.upper, str.title]))
    table = [list(map(style, NETWORK.input_names)), *rows]
    (path := folder / "rows.csv").write_bytes(data.draw(savings())([[row[n] for n in order] for row in table]))
    assert surrogate_net.load_samples(path, NETWORK)[0].tolist() == rows


@quick
@given(st.data())
def test_an_outline_is_the_same_however_it_is_saved(folder, data):
    (path := folder / "foil.dat").write_bytes(data.draw(savings())(OUTLINE.tolist()))
    np.testing.assert_allclose(read_section(path), OUTLINE, atol=1e-12)


@pytest.mark.parametrize("name", READERS)
@quick
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES)), min_size=1, max_size=3))
def test_damage_gives_a_message_that_names_the_file(folder, name, edits):
    read, contents = READERS[name]
    for place, length, piece in edits:
        start = int(place * len(contents))
        contents = contents[:start] + piece + contents[start + length :]
    (folder / name).write_bytes(contents)
    message = name
    try:
        read(folder / name)
    except InputError as error:
        message = str(error)
    assert name in message


@settings(quick, max_examples=400)
@given(
    st.lists(st.sampled_from([*"ab()+-*/,.:[]'\\\n\0 01e_é", "**", "min", "exp", "1e308", "lambda", "if"]), max_size=12)
)
def test_any_text_is_a_formula_or_an_input_error(pieces):
    with contextlib.suppress(InputError):
        assert parse("".join(pieces), {"a": variable(0), "b": variable(1)}).op


def test_letter_case_changes_no_case_or_closure(folder):
    for name in ("square_cylinder", "airfoil"):
        (path := folder / f"{name}.toml").write_text((SHIPPED / path.name).read_text("utf-8").upper(), "utf-8")
        found, expected = (solver.load_case(case).model_dump_json().lower() for case in (path, name.title()))
        assert found == expected
    (path := folder / "own.toml").write_text('Viscosity = "(0.1 * Delta)**2 * SQRT(2 * SS)"')
    found = [solver.load_case("taylor_green", {"Grid.Cells": [6, 4, 8]}, closure=path)]
    found.append(solver.Simulation(found[0]).fields()["nu_t"])
    path.write_text(path.read_text().lower())
    np.testing.assert_array_equal(found[1], solver.Simulation(found[0]).fields()["nu_t"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("viscosity = 0,01", r"in 'viscosity = 0,01'; write a decimal point"),
        ('viscosity = "0,01 * strain"', "write decimals with a point"),
        ("My closure\nviscosity = 1", "in 'My closure'"),
        ("viscosity = 1\nViscosity = 2", "given twice"),
        ('viscosity = "V * strain"', "unknown name 'V'"),
        ("viscocity = 1", "Did you mean 'viscosity'"),
    ],
)
def test_what_is_unclear_gets_its_cause(folder, text, cause):
    (path := folder / "unclear.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_closure(path)


def test_a_weight_that_is_not_a_number_is_named(folder):
    np.savez(folder / "w.npz", w1=np.ones((2, 3)), b1=np.ones(2), w2=[[1, np.nan]], b2=[0])
    with pytest.raises(InputError, match=r"w\.npz: layer 2: .*\[0, 1\] is nan"):
        surrogate_net.load(folder / "w.npz", activations="relu,identity")
