"""`load`: a model from a file."""

from __future__ import annotations

from pathlib import Path

from surrogate_net.files import reading
from surrogate_net.formats import native
from surrogate_net.network.network import Network
from surrogate_net.simplifier.surrogate import Surrogate


def load(path: Path | str) -> Network | Surrogate:
    """Read a network, or a surrogate with its network. Nothing in the file is ever run."""
    with reading(path):
        return native.load(Path(path))
