"""The product of `simplify`: a guarded stand-in for one particular network."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from numpy.typing import ArrayLike

from surrogate_net.arrays import Array
from surrogate_net.codegen.blocks import BLOCK
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.core.shortcut import Shortcut
from surrogate_net.files import write_text
from surrogate_net.network.network import Network
from surrogate_net.network.saving import FIGURES, model_json
from surrogate_net.symbolic.formula import Formula

_PACKING_COST = 600  # in multiply-adds: to find, vector and unpack one untrusted point


def fallback_cost(network: Network, share: float) -> float:
    """For each point. A block with any untrusted point pays for a whole vector of them."""
    return share * (network.cost + _PACKING_COST) + (1 - (1 - share) ** BLOCK) * 12 * network.cost / BLOCK


@dataclass(frozen=True, eq=False)
class Surrogate:
    """Call it like its network. Outside the trusted region it gives the network's own answer.

    `error`, `max_error` and `fallback_fraction` come from samples that neither fitting nor selection saw.
    If nothing met the tolerance, `shortcut` is None, `method` is "exact" and `description` says why.
    """

    network: Network
    shortcut: Shortcut | None
    method: str
    description: str
    tolerance: float
    error: float = 0.0
    max_error: float = 0.0
    fallback_fraction: float = 0.0
    samples: Array | None = field(default=None, repr=False)  # a few, which `explain` uses
    contest: object = field(default=None, repr=False)  # the simplifier's record of all that it tried; not saved

    def __repr__(self) -> str:
        if self.shortcut is None:
            return f"{self.network!r}, kept exact: {self.description}"
        return (
            f"Surrogate of a {self.network!r}: {self.description}; error {self.error:.2%} "
            f"(largest {self.max_error:.1%}), {self.fallback_fraction:.3%} of samples fall back"
        )

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "contest": None}

    @property
    def cost(self) -> float:
        """The price of one evaluation in multiply-adds, with guard and fall-back."""
        if self.shortcut is None:
            return self.network.cost
        return self.shortcut.body.cost + self.shortcut.guard.cost + fallback_cost(self.network, self.fallback_fraction)

    @property
    def formula(self) -> Formula:
        """What is computed inside the trusted region."""
        body = self.shortcut.body if self.shortcut else self.network
        return body if isinstance(body, Formula) else body.formula

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self.network, self.shortcut)

    def compile(self) -> Compiled:
        return self._compiled

    def __call__(self, x: ArrayLike) -> Array:
        """(n, inputs) → (n, outputs), compiled, in the precision of `x`."""
        return self._compiled(x)

    def to_json(self) -> str:
        figures = {key: getattr(self, key) for key in FIGURES}
        return model_json(self.network, figures, self.samples, self.shortcut)

    def save(self, path: Path | str) -> None:
        write_text(Path(path), self.to_json())
