"""From a network and samples of its inputs to the cheapest guarded formula within a tolerance."""
