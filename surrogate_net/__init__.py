"""Small feed-forward networks, and a compiler that folds them into short, guarded formulas."""

from typing import TYPE_CHECKING

from surrogate_net.errors import InputError
from surrogate_net.lazy import lazy_names

if TYPE_CHECKING:
    from surrogate_net.core.builder import GraphBuilder as GraphBuilder
    from surrogate_net.exporting.export import export as export
    from surrogate_net.formats.loading import load as load
    from surrogate_net.insight.explanation import explain as explain
    from surrogate_net.insight.survey import pick as pick
    from surrogate_net.insight.survey import survey as survey
    from surrogate_net.network.derivatives import derivatives as derivatives
    from surrogate_net.network.network import GraphNetwork as GraphNetwork
    from surrogate_net.network.network import Network as Network
    from surrogate_net.network.surrogate import Surrogate as Surrogate
    from surrogate_net.network.training import train as train
    from surrogate_net.samples import load_samples as load_samples
    from surrogate_net.samples import uniform_samples as uniform_samples
    from surrogate_net.simplifier.proving import prove as prove
    from surrogate_net.simplifier.search import simplify as simplify

_MODULES = {
    "GraphBuilder": "core.builder",
    "GraphNetwork": "network.network",
    "Network": "network.network",
    "Surrogate": "network.surrogate",
    "derivatives": "network.derivatives",
    "explain": "insight.explanation",
    "export": "exporting.export",
    "load": "formats.loading",
    "load_samples": "samples",
    "pick": "insight.survey",
    "prove": "simplifier.proving",
    "simplify": "simplifier.search",
    "survey": "insight.survey",
    "train": "network.training",
    "uniform_samples": "samples",
}
__all__ = ["InputError", *_MODULES]
__getattr__ = lazy_names(__name__, _MODULES)
