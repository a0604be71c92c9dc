"""The name of a panel that asks for a quantity at some place and time, such as "u@x=2,4" or "cf@body_0@end"."""

import math
import re
from dataclasses import dataclass, field

from surrogate_net.errors import InputError

_WHEN = ("mean", "end", "history")


@dataclass
class Request:
    name: str  # of the quantity, which is also its column in a reference file
    formula: str
    when: str | None = None
    walls: list[str] = field(default_factory=list)
    places: dict[str, list[float]] = field(default_factory=dict)  # by coordinate: "x", "y", "z" or "time"
    views: dict[str, list[float]] = field(default_factory=dict)  # likewise, and "range" for the quantity itself
    has_streamlines: bool = False

    @classmethod
    def parse(cls, text: str) -> Request:
        quantity, *parts = (part.strip() for part in text.split("@"))
        named = re.fullmatch(r"(\w+)\s*=(?!=)\s*(.*)", quantity)
        request = cls(named[1], named[2]) if named else cls(quantity, quantity)
        for part in map(str.lower, parts):
            request._take(part)
        if sum(len(values) > 1 for values in request.places.values()) > 1:
            raise InputError("only one coordinate may have several values")
        return request

    def _take(self, part: str) -> None:
        if match := re.fullmatch(r"(x|y|z|t|time|range)\s*=(.*)", part):
            name, is_range = "time" if match[1] == "t" else match[1], ":" in match[2] or match[1] == "range"
            try:
                numbers = list(map(float, match[2].split(":" if is_range else ",")))
            except ValueError:
                numbers = [math.nan]
            if not all(map(math.isfinite, numbers)) or (
                is_range and not (len(numbers) == 2 and numbers[0] < numbers[1])
            ):
                raise InputError(f"@{part}: give places as in {match[1]}=1,2.5, or a range as in {match[1]}=0:8")
            (self.views if is_range else self.places)[name] = numbers
        elif part in _WHEN:
            self.when = part
        elif part == "streamlines":
            self.has_streamlines = True
        elif re.fullmatch(r"((^|\s*,\s*)([xyz]_(low|high)|body_\d+))+", part):
            self.walls += re.findall(r"\w+", part)
        else:
            raise InputError(
                f"@{part} is none of: a place such as x=2, a time such as t=5, a wall such as y_low or body_0, "
                f"{', '.join(_WHEN)} and streamlines"
            )

    @property
    def across(self) -> str:
        """The coordinate that tells its stations apart, if it has any."""
        return max(self.places, key=lambda name: len(self.places[name]), default="")

    @property
    def stations(self) -> list[dict[str, float]]:
        first = {name: values[0] for name, values in self.places.items()}
        return [first | {self.across: value} for value in self.places[self.across]] if first else [{}]
