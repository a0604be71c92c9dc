"""The shipped formula on the scoreboard, beside the network's scores in plots/scoreboard.json.

    python -m benchmarks.formula_scoreboard [GROUP]...

By default it runs the calibration and validation groups. Scores are cached, so a stopped run goes on.
"""

import json
import sys

from benchmarks.common import PLOTS, save
from solver.physics.closures.definition import load_closure
from solver.studies.scoring.board import GROUPS, load_board
from solver.studies.scoring.resources import Resources
from solver.studies.scoring.scoring import contenders_of, run_wanted
from solver.studies.scoring.standings import Standings
from solver.studies.scoring.store import Store

NAMES = ("network", "network_formula")


def main():
    path, rivals, every = load_board("standard")
    entries, store = [entry for entry in every if entry.group in (sys.argv[1:] or GROUPS[:2])], Store(path)
    contenders = contenders_of(rivals, NAMES[1:], ["surrogate"])
    formula = contenders[NAMES[1]]
    if wanted := [(formula, entry) for entry in entries if not store.current(formula.key(entry))]:
        run_wanted(wanted, store, Resources.checked(None, "cpu", True))
    scores = {name: {e.name: store.get(contender.key(e)) for e in entries} for name, contender in contenders.items()}
    stored = json.loads((PLOTS / "scoreboard.json").read_bytes())["closures"]["network"]["cases"]
    standings = Standings(entries, list(rivals), scores | {"network": {e.name: stored[e.name] for e in entries}}, {})
    print(standings)
    closures = {name: standings.summary["closures"][name] for name in NAMES}
    save("formula_scoreboard", {"hashes": {name: load_closure(name).hash for name in NAMES}, "closures": closures})


if __name__ == "__main__":
    main()
