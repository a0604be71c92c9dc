import ast
import re
from pathlib import Path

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


def test_a_name_that_the_loop_uses_itself_or_that_is_no_identifier_is_not_printed_as_it_is(case, closure_file):
    text = """
        outputs = ["c"]
        viscosity = "c * pitch"
        definitions.pitch = "0.01 * strain"
        inputs."2 + 2" = "tanh(pitch)"
    """
    source = solver.kernel(case(), "exact", closure=closure_file(text, Network.random([1, 3, 1])))
    assert (source.count(" pitch = "), source.count(" pitch_ = "), "2 + 2" in source) == (1, 1, False)
    ast.parse(source)


def test_a_case_without_a_closure_has_no_loop_to_print(command):
    status, printed = command("kernel", "taylor_green", *SMALL, "--closure", "none")
    assert (status, "--closure" in printed) == (2, True)


def test_the_version_is_printed(command):
    assert command("--version") == (0, f"eddyfold {solver.__version__}\n")
