"""Rational stand-ins for tanh, the sigmoid and erf within a network, at about half the cost, and right to 3e-4."""

from dataclasses import replace

from surrogate_net.codegen.elementary import written_out
from surrogate_net.core.activations import Activation
from surrogate_net.core.graph import Graph
from surrogate_net.core.steps import Dense
from surrogate_net.symbolic.expr import Expr, clip, horner

# Minimax fits x P(x²)/Q(x²) that reach 1 at a limit, beyond which x is held: the limit, P, and Q.
_TANH = 5.2, (0.999769672, 0.101103536, 6.37252669e-4), (1, 0.433783582, 0.0124570554)
_ERF = 2.6, (1.1265644, 0.61258838, 0.03477741), (1, 0.86491522, 0.24029988)


def _rational(x: Expr, limit: float, above: tuple[float, ...], below: tuple[float, ...], shrink: float = 1) -> Expr:
    """The fit at shrink · x, times shrink. Q is scaled to lead with 1, which spares a product."""
    held, lead = clip(x, -limit / shrink, limit / shrink), below[-1] * shrink**4
    p, q = ([c * shrink ** (2 * k) / lead for k, c in enumerate(series)] for series in (above, below))
    return held * horner(held * held, [shrink**2 * c for c in p]) / horner(held * held, q)


_FUNCTIONS = {
    "tanh": lambda x, _: _rational(x, *_TANH),
    "sigmoid": lambda x, _: 0.5 + _rational(x, *_TANH, shrink=0.5),
    "erf": lambda x, _: _rational(x, *_ERF),
}


def with_rational_activations(graph: Graph) -> Graph:
    """A layer that gives outputs keeps its activation, whose small values may matter."""

    def cheaper(step: Dense) -> Dense:
        old = step.layer.activation
        new = Activation.of(lambda s: written_out([old.formula(s)], _FUNCTIONS, "")[0])
        return Dense(step.sources, step.layer._replace(activation=new)) if new.cost < old.cost else step

    steps = [
        cheaper(step) if isinstance(step, Dense) and start not in graph.results else step
        for step, start in zip(graph.steps, graph.starts, strict=False)
    ]
    return replace(graph, steps=tuple(steps))
