"""`score`: run closures through a board's cases, and set them beside its rivals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from solver.case.case import Case
from solver.case.fingerprints import file_hashes
from solver.physics.closures.definition import Closure, load_closure
from solver.physics.pressure import NotFiniteError
from solver.runs import folders, output
from solver.runs.march import March
from solver.runs.progress import Bars
from solver.runs.simulation import Simulation
from solver.runs.surrogates import ready_closure
from solver.studies.reports.timing import Start, time_steps, timed_from
from solver.studies.scoring.batch import Job, misfits
from solver.studies.scoring.board import GROUPS, Entry, load_board
from solver.studies.scoring.misfit import score_of
from solver.studies.scoring.references import filtered_energy
from solver.studies.scoring.resources import Resources
from solver.studies.scoring.standings import Standings
from solver.studies.scoring.store import (
    FORMAT_VERSION,
    Store,
    closure_contents,
    closure_contents_of,
    key_of,
    key_of_run,
)
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import protecting_inputs, write_figure
from surrogate_net.timing import spread

_STEPS_BEFORE_TIMING = 100


@dataclass(frozen=True)
class Contender:
    source: str
    closure: Closure
    mode: str

    def case(self, entry: Entry) -> Case:
        mode = self.mode if self.closure.network else "surrogate"
        return entry.case.with_settings({"closure.name": self.source, "closure.mode": mode})

    @cached_property
    def _contents(self) -> list[object]:
        return closure_contents(self.closure, self.mode)

    def key(self, entry: Entry) -> str:
        measures = entry.flow.model_dump(include={"seeds", "figures", "profile", "fine"})
        reference = []
        if entry.flow.fine is not None:
            reference = [*file_hashes(entry.fine_case).values(), *closure_contents_of(entry.fine_case)]
        return key_of(self.case(entry), measures, *self._contents, *reference)


def _reference_key(entry: Entry) -> str:
    return key_of_run(entry.fine_case, entry.case.grid.model_dump(exclude_defaults=True))


def _require_unchanged(entry: Entry, key_before: str, key_after: str) -> None:
    if key_before != key_after:
        raise InputError(f"{entry.name}: one of its files changed while it ran; score it again")


def energies(entries: Sequence[Entry], store: Store, resources: Resources) -> dict[str, list[float]]:
    """Each entry's reference history, if it has one. Those that share a fine case share its run."""
    wanted = [entry for entry in entries if entry.flow.fine is not None]
    while missing := [entry for entry in wanted if not store.current(_reference_key(entry))]:
        same = [entry for entry in missing if entry.fine_case == missing[0].fine_case]
        keys = list(map(_reference_key, same))
        found = filtered_energy(same[0].fine_case, [entry.case for entry in same], resources)
        for entry, key, reference in zip(same, keys, found, strict=True):
            _require_unchanged(entry, key, _reference_key(entry))
            store.put(key, {"reference_of": entry.name} | reference)
    return {e.name: store.get(_reference_key(e))["filtered"] if e in wanted else [] for e in entries}


def run_wanted(wanted: Sequence[tuple[Contender, Entry]], store: Store, resources: Resources) -> None:
    keys = [contender.key(entry) for contender, entry in wanted]
    energy, jobs = energies(list(dict.fromkeys(entry for _, entry in wanted)), store, resources), []
    for contender, entry in wanted:
        ready = ready_closure(case := contender.case(entry), resources.threads, resources.bars)
        seeds = range(case.seed, case.seed + entry.flow.seeds)
        jobs += [Job(entry, case.with_settings({"seed": seed}), ready, energy[entry.name]) for seed in seeds]
    found = misfits("Running the cases", jobs, resources)
    for (contender, entry), key in zip(wanted, keys, strict=True):
        about = {"closure": contender.closure.name, "case": entry.name, "device": resources.device}
        result = score_of(list(islice(found, entry.flow.seeds)))
        _require_unchanged(entry, key, contender.key(entry))
        store.put(key, about | result)
    next(found, None)  # which finishes the bar


def _can_be_timed(start: Start) -> bool:
    """Whether it takes a round of steps without blowing up, and so can be timed."""
    try:
        timed_from(start)
    except NotFiniteError:
        return False
    return True


def _costs(contenders: Mapping[str, Contender], entry: Entry, bars: Bars) -> dict[str, dict[str, float]]:
    """The time of a step over that with no closure, in interleaved rounds on one thread, from one early flow."""
    plain = Simulation(entry.case, 1)
    for _ in islice(March(plain), _STEPS_BEFORE_TIMING):
        pass
    simulations = {"": plain}
    for name, contender in contenders.items():
        simulations[name] = Simulation(case := contender.case(entry), 1, ready_closure(case, 1, bars))
    flow = plain.copy_state()
    starts = {name: (s, s.copy_state() | flow, s.closure) for name, s in simulations.items()}
    times = time_steps({name: start for name, start in starts.items() if _can_be_timed(start)}, bars)
    return {name: spread(times[name]["total"] / times[""]["total"]) for name in contenders if name in times}


def contenders_of(rivals: Sequence[str], closures: Sequence[str], modes: Sequence[str]) -> dict[str, Contender]:
    loaded = {source: load_closure(source) for source in (*rivals, *closures)}
    names, found = [closure.name for closure in loaded.values()], {}
    for source, closure in loaded.items():
        label = source if names.count(closure.name) > 1 else closure.name
        for mode in modes if closure.network and source not in rivals else ["surrogate"]:
            found[label + f" ({mode})" * (mode != "surrogate")] = Contender(source, closure, mode)
    return found


@protecting_inputs()
def score(
    closures: Sequence[str | Path] = ("network",),
    *,
    groups: Sequence[str] = GROUPS[:2],
    modes: Sequence[str] = ("surrogate",),
    board: str | Path = "standard",
    fresh: bool = False,
    keep: bool = False,
    threads: int | None = None,
    device: str = "cpu",
    out: Path | str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Standings:
    """Score closures on some groups of a board, or on single cases named in `groups`.

    Scores that are known are not run again, unless `fresh`. `keep` stores the rivals' scores beside the board.
    """
    (path, rivals, every), resources = load_board(board), Resources.checked(threads, device, progress)
    for name in groups:
        if name not in (known := [*GROUPS, *(entry.name for entry in every)]):
            raise unknown("group or case", name, known)
    if not (entries := [entry for entry in every if {entry.group, entry.name} & set(groups)]):
        raise InputError(f"{path}: it has no case in {' or '.join(groups)}")
    contenders = contenders_of(
        rivals, [str(closures)] if isinstance(closures, str | Path) else [*map(str, closures)], modes
    )
    store, pairs = Store(path), [(contender, entry) for entry in entries for contender in contenders.values()]
    wanted = [(contender, entry) for contender, entry in pairs if not store.current(contender.key(entry)) or fresh]
    with folders.claimed(out):
        if out:
            if Path(out, "scoreboard.json").resolve() == store.file.resolve():
                raise InputError(f"{store.file}: the board keeps its rivals' scores here; choose another folder")
            folders.earlier_results(Path(out), r"scoreboard\.(json|png)", overwrite)
            folders.clear_folder(Path(out), [])
        if wanted:
            run_wanted(wanted, store, resources)
        labels = [label for label, contender in contenders.items() if contender.source in rivals]
        if keep:
            references = [_reference_key(entry) for entry in every if entry.flow.fine is not None]
            store.keep(references + [contenders[label].key(entry) for entry in every for label in labels])
        scores: dict[str, Any] = {
            label: {entry.name: store.get(contender.key(entry)) for entry in entries}
            for label, contender in contenders.items()
        }
        timed = next((entry for entry in every if entry.flow.fine is not None), every[0])
        standings = Standings(entries, labels, scores, _costs(contenders, timed, resources.bars))
        if out:
            output.write_json(standings.summary | output.provenance(), Path(out, "scoreboard.json"), FORMAT_VERSION)
            write_figure(standings.figure(), Path(out, "scoreboard.png"))
    return standings
