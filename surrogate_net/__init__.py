"""Small feed-forward networks, and a compiler that folds them into short, guarded formulas."""

from typing import TYPE_CHECKING

from surrogate_net.errors import InputError
from surrogate_net.lazy import lazy_names

if TYPE_CHECKING:
    from surrogate_net.formats.loading import load
    from surrogate_net.network.network import Network
    from surrogate_net.network.training import train
    from surrogate_net.simplifier.search import simplify
    from surrogate_net.simplifier.surrogate import Surrogate

__all__ = ["InputError", "Network", "Surrogate", "load", "simplify", "train"]
__getattr__ = lazy_names(
    __name__,
    {
        "load": "formats.loading",
        "Network": "network.network",
        "train": "network.training",
        "simplify": "simplifier.search",
        "Surrogate": "simplifier.surrogate",
    },
)
