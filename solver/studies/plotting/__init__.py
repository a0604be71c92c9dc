"""Figures for publication: several runs and published curves together."""
