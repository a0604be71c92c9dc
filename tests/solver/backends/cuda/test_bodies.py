import numpy as np

from solver.grid.meshing import grid_of
from solver.physics.bodies.immersed import Bodies


def test_bodies_that_overlap_and_cover_an_outflow_act_as_on_the_cpu(gpu, case, backend):
    boxes = [{"shape": "box", "size": [1.2, 0.8], "centre": centre} for centre in ([2.4, 0.7], [1.8, 1.1])]
    keys = {"boundaries__x_low": {"kind": "inflow", "u": 1}, "boundaries__x_high": "outflow"}
    flow, results = case(grid__cells=[7, 6, 2], bodies=boxes, **keys), []
    for device in (gpu, "cpu"):
        own = backend(grid := grid_of(flow), device, faces=flow.boundaries.bounded_faces)
        velocity = own.fields.each("uvw")
        for side in (0, 1):
            velocity[0].halo.set(0, side, 1.0)
        for field, values in zip(velocity, np.random.default_rng(0).normal(size=(3, *grid.cells)), strict=True):
            field.put(values)
        bodies = Bodies(flow, own)
        bodies.hold(0.1, 0.3)
        results.append([bodies.forces, grid.view(velocity[0], (1, 0, 0)), *map(grid.view, velocity)])
    assert np.ptp(results[0][1][-1]) > 1
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-13)
