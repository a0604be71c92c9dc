"""Comparisons of the modes of a closure, as figures and a page."""
