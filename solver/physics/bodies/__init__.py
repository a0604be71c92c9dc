"""Solid bodies in the flow: their shapes, and the forcing that stands for them on the grid."""
