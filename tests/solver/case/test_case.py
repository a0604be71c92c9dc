import pytest

from solver import load_case
from solver.case.case import parse_settings
from solver.case.files import SHIPPED

TEXT = (SHIPPED / "taylor_green.toml").read_text(encoding="utf-8")


def test_settings_are_read_as_toml_or_else_as_text():
    given = [
        "grid.cells=[8, 9, 10]",
        "precision=float32",
        "fluid.viscosity = 1/200",
        "initial.w=sin(x)",
        "time.dt=1e-2",
    ]
    case = load_case("taylor_green", parse_settings(given))
    assert (case.grid.cells, case.precision, case.fluid.viscosity) == ((8, 9, 10), "float32", 0.005)
    assert (case.initial.w, case.time.dt) == ("sin(x)", 0.01)


def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path):
    (path := tmp_path / "taylor_green.toml").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    assert load_case(path) == load_case("taylor_green")


def test_a_closure_path_starts_from_the_case_file(tmp_path):
    (path := tmp_path / "case.toml").write_text(TEXT.replace('"network"', '"mine.toml"'), encoding="utf-8")
    assert load_case(path).closure.name == str(tmp_path.resolve() / "mine.toml")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("viscosity =", "viscocity =", "fluid: unknown key 'viscocity'. Did you mean 'viscosity'?"),
        ('"1/1600"', "-0.001", "fluid.viscosity: should be greater than or equal to 0, not -0.001"),
        ('"1/1600"', "nan", "fluid.viscosity: should be a finite number"),
        ('"1/1600"', "true", "fluid.viscosity: should be a valid number"),
        ("[64, 64, 64]", "[64, 1, 1]", "grid: at most one axis"),
        ("[64, 64, 64]", "[64, 64]", "grid.cells.2: is missing"),
        ("end = 20", "", "time: give `end` or `steps`"),
        ("sin(x)", "sin(t)", "initial.u: unknown name 't'"),
        ("[fluid]", "[fluid", "not valid TOML"),
        ('"network"', '"smagorinski"', "unknown closure 'smagorinski'. Did you mean 'smagorinsky'?"),
    ],
)
def test_a_bad_case_gets_status_2_and_one_message(command, tmp_path, old, new, cause):
    (tmp_path / "bad.toml").write_text(TEXT.replace(old, new), encoding="utf-8")
    status, printed = command("run", "bad.toml")
    assert status == 2
    assert printed.startswith(f"error: bad.toml: {cause}")
    assert printed.count("\n") == 1
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["taylor_gren"], "Did you mean 'taylor_green'"),
        (["absent.toml"], "absent.toml: No such file"),
        (["taylor_green", "--set", "time.end"], "KEY=VALUE"),
        (["taylor_green", "--set", "grid.cells=[9000,9000,9000]"], "GB of memory"),
        (["taylor_green", "--set", "initial.u=log(x - 1)"], "initial.u is not finite"),
        (["taylor_green", "--mode", "fast"], "'surrogate', 'exact' or 'libm'"),
        (["taylor_green", "--threads", "0"], "threads must be from 1"),
    ],
)
def test_bad_arguments_get_status_2(command, arguments, cause):
    status, printed = command("run", *arguments)
    assert status == 2
    assert cause in printed


def test_a_broken_network_file_gets_status_2_and_one_message(command, tmp_path):
    closure = SHIPPED / "closures" / "network.toml"
    (tmp_path / "mine.toml").write_bytes(closure.read_bytes())
    (tmp_path / "network.json").write_bytes(closure.with_suffix(".json").read_bytes()[:900])
    status, printed = command("run", "taylor_green", "--closure", "mine.toml")
    assert status == 2
    assert printed.startswith("error: mine.toml: network.json: not a whole JSON file")
    assert printed.count("\n") == 1
