"""The `eddyfold` command."""

from solver.cli.app import main

__all__ = ["main"]
