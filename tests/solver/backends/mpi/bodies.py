"""Run under mpiexec: bodies on the blocks of a grid, against the same ones on the whole."""

import numpy as np
from mpi4py import MPI

from solver import InputError
from solver.backends.mpi.splitting import block_of
from solver.case.case import Case
from solver.grid.meshing import grid_of
from solver.grid.ranks import ALONE
from solver.grid.stencil import Stencils
from solver.physics.bodies.immersed import Bodies
from solver.physics.fields import FIELDS
from solver.runs.devices import open_device, open_ranks

STREAM = {"boundaries": {"x_low": {"kind": "inflow", "u": 1}, "x_high": "outflow", "y": "wall", "z": "slip"}}
BULK = {"boundaries": {"y": "wall", "z": "slip"}, "forcing": {"bulk_velocity": [1, 0, 0]}}


def box(x, y, height):
    return {"shape": "box", "centre": [x, y], "size": [0.6, height]}


def outcome(keys, bodies, ranks):
    """The refusal, or the forces and a measure of the velocity that the bodies leave."""
    grid = {"cells": [13, 17, 11], "size": [3, 2, 4]}
    case = Case.parse(
        {"name": "test", "grid": grid, "fluid": {"viscosity": 1}, "time": {"steps": 1}, "bodies": bodies} | keys
    )
    block = block_of(grid_of(case), ranks, False)
    backend = open_device("cpu").backend(Stencils(block, 1), FIELDS, case.boundaries.bounded_faces, 1)
    velocity = backend.fields.each("uvw")
    x, y, _ = np.ix_(*block.positions(None))
    for side in (0, 1) if keys is STREAM else ():
        velocity[0].halo.set(0, side, y ** (1 + side))
    for field in velocity:
        field.put(x + y)
    try:
        found = Bodies(case, backend)
    except InputError as error:
        return str(error)
    found.hold(0.1, 0.1)
    return np.round([*found.forces.ravel(), ranks.sum(np.sum(block.view(velocity[0], (1, 0, 0)) ** 2))], 8).tolist()


for split in ((4, 1), (2, 2)):
    with open_ranks(MPI.COMM_WORLD, split) as ranks:
        for keys in (STREAM, BULK):
            for second, blocked in (
                (box(1.3, 1.4, 1.2), True),
                (box(2.7 if keys is STREAM else 2.1, 1.4, 1.2), False),
                (box(1, 0.9, 1), False),
            ):
                found, expected = (outcome(keys, [box(0.9, 0.6, 1.2), second], some) for some in (ranks, ALONE))
                assert found == expected
                assert isinstance(found, str) == blocked
