"""The routines and the data of an exported file, while it is written."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from surrogate_net.arrays import Array
from surrogate_net.codegen.elementary import IN_LAYERS, VECTOR, limits, written_out
from surrogate_net.exporting.language import Language, Lines, Routine
from surrogate_net.symbolic.expr import Expr, variables, walk


class Writer:
    """Writes the statements of one routine, and declares what they use."""

    def __init__(self, lang: Language, *arguments: str, for_point: bool = False) -> None:
        self.lang, self.routine = lang, Routine("", arguments, for_point=for_point)
        self.printer = lang if for_point else lang.vectors  # of statements on whole slots

    def loop(self, index: str, count: str | int, body: Lines, step: str | int = 1, first: str | int = 0) -> Lines:
        self.routine.scalars[index] = "index"
        return self.lang.loop(index, count, body, step, first)

    def index(self, name: str, value: str) -> str:
        self.routine.scalars[name] = "index"
        return self.lang.assign(name, value)

    def points(self, body: Lines) -> Lines:
        """Statements for each point m."""
        return body if self.routine.for_point else self.loop("m", self.lang.lanes, body)

    def vectors(self, body: Lines) -> Lines:
        """Statements for each vector of points, from m on."""
        return body if self.routine.for_point else self.loop("m", self.lang.lanes, body, self.printer.step)

    def _place(self, slot: str | int) -> str:
        return (
            str(slot)
            if self.routine.for_point
            else f"{self.lang.lanes}*{self.lang.group(str(slot)) if ' ' in str(slot) else slot} + m"
        )

    def number(self, slot: str | int) -> str:
        """What a slot holds at point m."""
        return self.lang.item("a", self._place(slot))

    def load(self, slot: str | int) -> str:
        return self.printer.load("a", self._place(slot))

    def store(self, slot: str | int, value: str) -> str:
        return self.printer.store("a", self._place(slot), value)

    def compute(
        self,
        lang: Language,
        roots: Sequence[Expr],
        source: Callable[[int], str],
        *,
        keep_nan: bool = True,
        in_layers: bool = False,
        at_once: str = "",
    ) -> tuple[Lines, list[str]]:
        """The lines that must come first, and the text of each root. A surrogate needs no `keep_nan`.

        With a number `at_once`, each operation has a line of its own, which is for item r of arrays of that size.
        """
        plain = written_out(roots, IN_LAYERS if in_layers else {}, lang.precision)
        plain = written_out(plain, VECTOR, lang.precision)  # since a compiler vectorises no call of exp or tanh
        plain = written_out(plain, limits(keep_nan and not lang.keeps_first_nan, keep_nan), lang.precision)
        stem = "v" if lang.kind == "vector" else "t"
        item = lang.item("", "r") if at_once else ""
        labels = {node: f"{stem}{n}{item}" for n, node in enumerate(walk(plain))} if at_once else None
        names = (f"{stem}{n}" for n in count(1))
        steps, values = lang.statements(plain, f"{stem}x{{}}{item}".format, names, labels=labels)
        steps = [(f"{stem}x{c}{item}", source(c)) for c in variables(plain)] + steps
        if at_once:
            self.routine.arrays |= {name.removesuffix(item): (lang.kind, at_once) for name, _ in steps}
        else:
            self.routine.scalars |= {name: lang.kind for name, _ in steps}
        return [lang.assign(*step) for step in steps], values


class Code:
    """Equal routines and equal data are kept once, as those of a derivative or an ensemble are."""

    def __init__(self, lang: Language) -> None:
        self.lang = lang
        self.data: dict[str, Array] = {}
        self.routines: list[Routine] = []
        self._stems = Counter[str]()
        self._data_names: dict[tuple[str, bytes], str] = {}
        self._routines: dict[tuple[str, ...], Routine] = {}

    def _name(self, stem: str) -> str:
        self._stems[stem] += 1
        return f"{self.lang.name}_{stem}{self._stems[stem]}"

    def keep(self, stem: str, values: Array) -> str:
        """The name of these constants, which are real or int32."""
        if (key := (values.dtype.kind, values.tobytes())) not in self._data_names:
            self._data_names[key] = name = self._name(stem)
            self.data[name] = values.ravel()
        return self._data_names[key]

    def define(self, stem: str, writer: Writer, body: Lines) -> str:
        """The name of a routine. Fortran allows a stem of up to 13 characters."""
        routine = writer.routine
        if (key := (*routine.arguments, *body)) not in self._routines:
            routine.name, routine.body = self._name(stem), body
            self.routines.append(routine)
        known = self._routines.setdefault(key, routine)
        known.for_point |= routine.for_point
        return known.name
