import re
from pathlib import Path

import numpy as np

import solver
from surrogate_net import Network

SMALL = ["--set", "grid.cells=[12,10,14]"]


def without_vector_width(line):
    """Lanes, and the distance that is fetched ahead, depend on the processor."""
    return re.sub(r", (2|4|8|16)\)", ", lanes)", line.strip())


def test_the_architecture_page_shows_the_loop_as_it_is_compiled(command):
    page = (Path(__file__).parents[3] / "docs" / "architecture.md").read_text(encoding="utf-8")
    shown = page.split("<!-- eddyfold kernel taylor_green -->\n```python\n")[1].split("```")[0].splitlines()
    status, printed = command("kernel", "taylor_green", *SMALL)
    lines = map(without_vector_width, printed.splitlines())
    assert status == 0
    assert all(without_vector_width(line) in lines for line in shown if line.strip() != "...")  # in their order
    assert all(f" {name} = " in printed for name in ("dudx", "rotation"))


def test_names_that_the_kernel_uses_itself_change_nothing(case, closure_file):
    def viscosity(*names):
        first, second, third, fourth, fifth, sixth = names
        text = f"""
            outputs = ["c"]
            viscosity = "c * {fifth} * {sixth}"
            [definitions]
            {first} = "1 + strain"
            {second} = "tanh({first} * dudy)"
            {third} = "{second} * {second} + ww"
            {fifth} = "0.01 * {third} / {first}"
            {sixth} = "1 + sqrt({third})"
            [inputs]
            {fourth} = "tanh({third})"
        """
        closure = {"name": closure_file(text, Network.random([1, 3, 1])), "mode": "exact"}
        return solver.Simulation(case(initial__noise=1, closure=closure)).fields()["nu_t"]

    expected = viscosity("first_", "second_", "third_", "fourth_", "fifth_", "sixth_")
    assert expected.any()
    np.testing.assert_allclose(viscosity("n", "load", "c0", "inputs", "pitch", "u_p00"), expected, rtol=1e-13)


def test_a_case_without_a_closure_has_no_loop_to_print(command):
    status, printed = command("kernel", "taylor_green", *SMALL, "--closure", "none")
    assert (status, "--closure" in printed) == (2, True)


def test_the_version_is_printed(command):
    assert command("--version") == (0, f"eddyfold {solver.__version__}\n")
