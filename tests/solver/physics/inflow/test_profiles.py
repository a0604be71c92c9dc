import numpy as np
import pytest

import solver
from surrogate_net.errors import InputError

TABLE = "y,u,uu,vv,ww,uv,length\n0,0,0.01,0.01,0.02,0,0.3\n1,2,0.03,0.02,0.02,-0.01,0.4\n2,3,0.05,0.03,0.02,-0.02,0.5\n"
STRESSES = {"uu": "0.01 + 0.02 * y", "vv": "0.01 + 0.01 * y", "ww": 0.02, "uv": "-0.01 * y"}
MEAN = "min(2 * y, 1 + y)"


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "inlet.csv").write_text(text)
        return {"profiles": str(tmp_path / "inlet.csv")}

    return write


def on_face(simulation):
    return np.array([u.boundary.get(0, 0) for u in simulation.velocity])


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace("y,u,uu,vv,ww,uv", "Y [m],U [m/s],<u'u'>,v′v′,R_ww,u'v' (m2/s2)"),
        "\n".join([TABLE.split()[0], *TABLE.split()[:0:-1]]),
    ],
)
def test_a_table_gives_what_its_formulas_do(inflow, table, text):
    expected = inflow({"stresses": STRESSES, "length": "0.3 + 0.1 * y"}, u=MEAN)
    np.testing.assert_allclose(on_face(inflow(table(text), u=0)), on_face(expected), atol=1e-9)


def test_formulas_take_the_place_of_columns(inflow, table):
    found = inflow(table(TABLE) | {"length": 0.25}, u=1)
    np.testing.assert_allclose(on_face(found), on_face(inflow({"stresses": STRESSES, "length": 0.25})), atol=1e-9)


@pytest.mark.parametrize("text", ["y k\n5 0.015\n7 0.015", "y u_rms v_rms w_rms\n5 .1 .1 .1\n7 .1 .1 .1"])
def test_energy_or_rms_values_may_be_given_and_moved(inflow, table, text):
    found = inflow(table(text) | {"length": 0.3, "shift": [0, -5, 0]})
    np.testing.assert_allclose(on_face(found), on_face(inflow({"intensity": 0.1, "length": 0.3})), atol=1e-9)


def test_a_runs_statistics_serve_on_a_finer_grid(case, inflow, tmp_path):
    channel = {"boundaries__y": "wall", "initial__u": "y * (2 - y)", "initial__noise": 0.05}
    channel |= {"statistics__start": 0, "statistics__every": 1, "output__report": False}
    mean = solver.run(case(**channel), device="numpy", out=tmp_path).statistics["u"]
    simulation = inflow({"profiles": str(tmp_path), "length": 0.3}, u=0)
    found = simulation.boundaries.prescribed.at((0, 0, 0), 0.0)[0, 0, :, 0]
    np.testing.assert_allclose(found[1:-1], mean.interp(y=simulation.grid.centres(1)[1:-1]))
    assert 0 < found[0] < found[1]


def test_a_case_finds_its_table_beside_it_and_resumes_only_with_the_same(tmp_path, table):
    (tmp_path / "case.toml").write_text(
        "grid = { cells = [4, 8, 6], size = [1, 2, 1] }\nfluid.viscosity = 0.01\ntime.steps = 1\n"
        'output.report = false\n[boundaries]\ny = "slip"\nx_high = "outflow"\n'
        'x_low = { kind = "inflow", turbulence = { profiles = "inlet.csv" } }'
    )
    table(TABLE)
    solver.run(tmp_path / "case.toml", device="numpy", out=tmp_path / "run")
    table(TABLE.replace("0.05", "0.06"))
    with pytest.raises(InputError, match=r"inlet\.csv has changed"):
        solver.run(tmp_path / "case.toml", device="numpy", out=tmp_path / "run", resume=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join(TABLE.split()[:3]), "covers y = 0 to 1, and the inflow needs 0.05 to 1.95"),
        (TABLE.replace("y,", "x,"), "one coordinate"),
        (TABLE.replace("vv", "p"), "no column vv"),
        (TABLE.replace("uv", "-uv+"), "looks like a shear stress"),
        (TABLE.replace("ww", "uu"), "several columns"),
        (TABLE.replace("0.05", "nan"), "uu is not finite"),
        (TABLE.replace("\n1,", "\n2,"), "none repeated"),
        (TABLE.replace("length", "note"), "give `length`"),
        (TABLE.replace("y,u,", "y,speed,"), "must enter the box"),
    ],
)
def test_a_bad_table_is_refused(inflow, table, text, message):
    with pytest.raises(InputError, match=message):
        inflow(table(text), u=0)


def test_a_tables_mean_needs_a_way_out(inflow, table):
    dam = {"shape": "box", "size": [0.4, 2], "centre": [1, 1]}
    with pytest.raises(InputError, match="no way out"):
        inflow(table(TABLE), u=0, bodies=[dam], grid__size=[2, 2, 3], grid__cells=[10, 20, 4])
