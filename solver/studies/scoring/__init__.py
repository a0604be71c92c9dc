"""The scoreboard: any closure against the classical ones, on fixed cases with fixed measures."""
