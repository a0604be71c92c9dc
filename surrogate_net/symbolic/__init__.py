"""Expression graphs: the one form that formulas, networks and stencils take on their way to code."""
