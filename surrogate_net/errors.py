"""The error that bad input raises, and the wording shared by its messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The user's input cannot be used. The message names the cause."""


def missing_extra(need: str, extra: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(f"{need}, and the extra that pip install '.[{extra}]' adds in a clone ({cause})")


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a name that is not among `known`, with the nearest one and the full list."""
    names = list(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Known: {', '.join(names)}")
