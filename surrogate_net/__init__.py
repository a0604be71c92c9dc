"""Small feed-forward networks, and a compiler that folds them into short, guarded formulas."""

from typing import TYPE_CHECKING

from surrogate_net.errors import InputError
from surrogate_net.lazy import lazy_names

if TYPE_CHECKING:
    from surrogate_net.exporting.export import export
    from surrogate_net.formats.loading import load
    from surrogate_net.insight.explanation import explain
    from surrogate_net.insight.survey import pick, survey
    from surrogate_net.network.network import Network
    from surrogate_net.network.surrogate import Surrogate
    from surrogate_net.network.training import train
    from surrogate_net.samples import load_samples, uniform_samples
    from surrogate_net.simplifier.search import simplify

__all__ = [
    "InputError",
    "Network",
    "Surrogate",
    "explain",
    "export",
    "load",
    "load_samples",
    "pick",
    "simplify",
    "survey",
    "train",
    "uniform_samples",
]
__getattr__ = lazy_names(
    __name__,
    {
        "Network": "network.network",
        "Surrogate": "network.surrogate",
        "explain": "insight.explanation",
        "export": "exporting.export",
        "load": "formats.loading",
        "load_samples": "samples",
        "pick": "insight.survey",
        "simplify": "simplifier.search",
        "survey": "insight.survey",
        "train": "network.training",
        "uniform_samples": "samples",
    },
)
