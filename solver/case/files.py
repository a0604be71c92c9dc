"""Finding and reading the TOML files that users write, and those that come with the package."""

import re
import tomllib
from pathlib import Path
from typing import Any

from surrogate_net.errors import InputError, unknown
from surrogate_net.files import lower_keys, read_text

MAX_BYTES = 1_000_000
_PACKAGE = Path(__file__).parents[1]
# The wheel holds the folder inside the package, and a checkout beside it.
SHIPPED = _PACKAGE / "cases" if (_PACKAGE / "cases").is_dir() else _PACKAGE.parent / "cases"
_FOLDERS = {"case": SHIPPED, "closure": SHIPPED / "closures", "recipe": SHIPPED / "recipes"}
_FOLDERS |= {
    "validation": SHIPPED / "published",
    "scoreboard": SHIPPED / "scoreboards",
    "wall law": SHIPPED / "wall_laws",
}


def shipped_names(kind: str) -> list[str]:
    return sorted(path.stem for path in _FOLDERS[kind].glob("*.toml"))


def locate(kind: str, name: str | Path, folder: Path = Path()) -> Path:
    """The shipped case, closure or recipe of this name, or else the file at this path from `folder`."""
    if str(name).lower() in shipped_names(kind):
        return _FOLDERS[kind] / f"{str(name).lower()}.toml"
    path = folder / name
    if not path.is_file() and not path.suffix and len(Path(name).parts) <= 1:
        raise unknown(kind, str(name), shipped_names(kind))
    return path


def anchored(kind: str, name: str, folder: Path) -> str:
    """A name that a file in `folder` gives, as it can be used from anywhere."""
    return name.lower() if name.lower() in shipped_names(kind) else str(locate(kind, name, folder).resolve())


def read_toml(path: Path) -> dict[str, Any]:
    """With the keys at the top in lower case."""
    text = read_text(path, MAX_BYTES)
    try:
        return lower_keys(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rpartition("\n")[2]
        hint = "; write a decimal point, not a comma" * bool(re.search(r"=\s*[-+]?\d+,\d", line))
        raise InputError(f"not valid TOML: {error}, in {line.strip()[:80]!r}{hint}") from None
