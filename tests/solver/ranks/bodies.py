"""Run under mpiexec: bodies on the blocks of a grid, against the same ones on the whole."""

import numpy as np
from mpi4py import MPI

from solver import InputError
from solver.bodies.immersed import Bodies
from solver.ranks.ranks import ALONE, open_ranks
from solver.ranks.splitting import block_of
from solver.setup.case import Case
from solver.setup.meshing import grid_of

STREAM = {"boundaries": {"x_low": {"kind": "inflow", "u": 1}, "x_high": "outflow", "y": "wall", "z": "slip"}}
BULK = {"boundaries": {"y": "wall", "z": "slip"}, "forcing": {"bulk_velocity": [1, 0, 0]}}


def box(x, y, height):
    return {"shape": "box", "centre": [x, y], "size": [0.6, height]}


def outcome(keys, bodies, ranks):
    """The refusal, or the volume that each body's forces are taken over."""
    grid = {"cells": [13, 17, 11], "size": [3, 2, 4]}
    case = Case.parse(
        {"name": "test", "grid": grid, "fluid": {"viscosity": 1}, "time": {"steps": 1}, "bodies": bodies} | keys
    )
    try:
        found = Bodies(case, block_of(grid_of(case), ranks, False), [])
    except InputError as error:
        return str(error)
    return np.round(ranks.sum([[points.volumes.sum() for points in body] for body in found._points]), 10).tolist()


for split in ((4, 1), (2, 2)):
    with open_ranks(MPI.COMM_WORLD, split) as ranks:
        for keys in (STREAM, BULK):
            for second, blocked in ((box(1.3, 1.4, 1.2), True), (box(2.1, 1.4, 1.2), False), (box(1, 0.9, 1), False)):
                found, expected = (outcome(keys, [box(0.9, 0.6, 1.2), second], some) for some in (ranks, ALONE))
                assert found == expected
                assert isinstance(found, str) == blocked
