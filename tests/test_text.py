"""Users' text stays text: in generated code, and in what a notebook shows."""

import re

import numpy as np
import pytest

import solver
import surrogate_net
from solver.physics.closures.definition import Closure, ClosureFile
from surrogate_net import Network

HOSTILE = ['"""\nimport MARK #', "*/ MARK(); /*", "\ncall MARK\n<b>$"]


@pytest.mark.parametrize(("to", "comments"), [("c", r"(?s)/\*.*?\*/"), ("fortran", "!.*"), ("python", '(?s)""".*?"""')])
def test_a_networks_names_stay_in_the_comments_of_an_export(tmp_path, to, comments):
    network = Network.random([2, 3, 1]).with_names(HOSTILE[:2], HOSTILE[2:])
    texts = [path.read_text() for path in surrogate_net.export(network, tmp_path / "own.txt", to, "own")]
    assert "MARK" in "".join(texts)
    assert "MARK" not in re.sub(comments, "", "".join(texts))


def test_no_name_in_a_closure_reaches_a_kernel(case):
    file = {"description": HOSTILE[0], "definitions": {"MARK_a": "strain"}, "inputs": {HOSTILE[0]: "MARK_a"}}
    file = ClosureFile.parse(file | {"outputs": ["MARK_c"], "viscosity": "MARK_c * MARK_a"})
    closure = Closure("MARK", file, Network.random([1, 2, 1]).with_names(HOSTILE[:1], ["MARK_c"]))
    simulation = solver.Simulation(case(closure__mode="exact"), closure=closure)
    sources = (
        simulation.closure.kernels[0].routine.source,
        closure.network.compile("exact").program("float64", True).source,
    )
    assert all("def " in source and "MARK" not in source for source in sources)


def test_results_show_as_escaped_text_and_a_picture(case, tmp_path):
    result = solver.run(case(initial__noise=1, output__report=False), out=tmp_path / "a&b")
    network = Network.random([2, 3, 1]).with_names(["<b>", "$x_$"])
    explanation = surrogate_net.explain(network, np.random.default_rng(0).uniform(size=(300, 2)), tolerance=0.4)
    shown = {"3 steps to t = ": result, "a&amp;b": result, "&lt;b&gt;": explanation}
    for text, value in shown.items():
        assert re.fullmatch(f'<pre>[^<]*{text}[^<]*</pre><img src="data:image/png[^<]*', value._repr_html_())
    assert re.fullmatch("<pre>[^<]*nu_t[^<]*</pre>", solver.diff(result, result)._repr_html_())
