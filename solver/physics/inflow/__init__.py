"""Turbulence on an inflow face: synthetic, or recorded from another run."""
