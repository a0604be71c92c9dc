"""A recipe: how to make a closure from a fine-grid run. docs/training.md documents each key."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from solver.closures.formulas import ViscosityFormulas
from solver.setup.case import overridden
from solver.setup.files import locate, read_toml, shipped_names
from solver.setup.values import Count, NotNegative, Positive
from surrogate_net.files import reading
from surrogate_net.schema import Schema


class DataKeys(Schema):
    case: str
    settings: dict[str, Any] = {}
    ratios: list[Annotated[Count, Field(ge=2)]] = Field(min_length=1)
    snapshot_every: Positive
    rows: Count = 32_768
    hold_out_every: Annotated[Count, Field(ge=2)] = 4


class FitKeys(Schema):
    hidden: list[list[Annotated[Count, Field(le=1024)]]] = Field(min_length=1)
    steps: Count = 10_000
    batch: Count = 4096
    decay: NotNegative = 0.0


class SurrogateKeys(Schema):
    tolerance: Annotated[Positive, Field(lt=1)] = 0.01
    runs: list[dict[str, Any]] = Field(default=[{}], min_length=1)


class Recipe(Schema):
    version: Literal[1] = 1
    name: str
    description: str = ""
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    data: DataKeys
    closure: ViscosityFormulas
    fit: FitKeys
    surrogate: SurrogateKeys = SurrogateKeys()


def load_recipe(recipe: str | Path, settings: Mapping[str, Any] | None = None) -> Recipe:
    path = locate("recipe", recipe)
    with reading(path):
        data = overridden({"name": path.stem} | read_toml(path), settings or {})
        case = Recipe.parse(data).data.case
        if case not in shipped_names("case"):
            data["data"]["case"] = str(locate("case", case, path.parent))
        return Recipe.parse(data)
