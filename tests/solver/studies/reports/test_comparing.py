import json

import pytest

import solver
from solver.case.files import SHIPPED
from surrogate_net import Network

pytestmark = pytest.mark.slow


def test_compare_writes_a_whole_report(command, tmp_path):
    text = (SHIPPED / "taylor_green.toml").read_text(encoding="utf-8")
    (tmp_path / "case.toml").write_text(f'name = "<b>$x_$"\n{text}', encoding="utf-8")
    status, _ = command("compare", "case.toml", "--set", "grid.cells=[16,14,12]", "--set", "time.end=2", "--out", "c")
    assert status == 0
    summary = json.loads((tmp_path / "c" / "compare.json").read_text())
    assert all(summary["runs"][name]["ns_per_cell_step"] > 0 for name in ("libm", "exact", "surrogate", "smagorinsky"))
    assert 0 < summary["viscosity_error"] < 0.01
    assert 0 < summary["energy_difference"] < 0.005
    page = (tmp_path / "c" / "report.html").read_text(encoding="utf-8")
    assert page.count('src="data:image/png;base64,') == page.count("src=") == 4
    assert 0.01 < summary["runs"]["formula"]["viscosity_error"] < 0.15
    assert "&lt;b&gt;$x_$" in page
    assert "\nc = " in page
    assert (tmp_path / "c" / "runtime.png").read_bytes().startswith(b"\x89PNG")


def test_compare_says_that_the_shipped_closure_is_idle_in_two_dimensions(command):
    status, printed = command("compare", "taylor_green", "--set", "grid.cells=[16,14,1]", "--set", "time.steps=3")
    assert status == 0
    assert "zero in this flow, as the shipped closure's is in any two-dimensional flow" in printed


def test_compare_needs_a_network(command):
    status, printed = command("compare", "taylor_green", "--closure", "smagorinsky")
    assert (status, "has no network" in printed) == (2, True)


def test_compare_fits_and_reports_on_a_stress_closure_between_walls(case, closure_file, tmp_path):
    text = """
        outputs = ["c"]
        inputs.rotation = "vorticity / (vorticity + strain + 1e-20)"
        stress.t1 = "-0.1 * c * delta**2 * strain"
    """
    own = case(closure__name=closure_file(text, Network.random([1, 12, 1])), boundaries__y="wall", initial__noise=1)
    found = solver.compare(own, out=tmp_path / "c")
    assert 0 < found.summary["viscosity_error"] < 0.01
    assert "tau += (-0.1 * c * delta**2 * strain) × t1" in (tmp_path / "c" / "report.html").read_text(encoding="utf-8")
    smagorinsky = solver.run(own, closure="smagorinsky").series["kinetic_energy"]
    assert found.series["smagorinsky"]["kinetic_energy"].tolist() == pytest.approx(smagorinsky.tolist(), rel=1e-3)
