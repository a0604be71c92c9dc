"""Eddy-viscosity closures: their files, their kernel and the audit of their surrogates."""
