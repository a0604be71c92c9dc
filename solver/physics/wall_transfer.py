"""The flux of a scalar that a modelled wall holds at a value c_w: u_τ (c_w − c) / c⁺, with c at the matching height.

c⁺ is Kader's (1981) law, which spans the conductive sublayer and the log layer at any Prandtl number. Over a rough
wall it is the log law with the wall's own roughness length. Neither knows of stratification.
"""

import numpy as np

from solver.grid.interpolation import Interpolation, trilinear
from solver.physics.scalars import Scalar
from solver.physics.wall_model import SLOWEST_FIRST
from solver.physics.walls import Walls
from surrogate_net.arrays import Array

_LOG_SLOPE = 2.12  # the turbulent Prandtl number over Kármán's constant


def kader(y_plus: Array, prandtl: float) -> Array:
    blend = 0.01 * (prandtl * y_plus) ** 4 / (1 + 5 * prandtl**3 * y_plus)
    offset = (3.85 * prandtl ** (1 / 3) - 1.3) ** 2 + _LOG_SLOPE * np.log(prandtl)
    return prandtl * y_plus * np.exp(-blend) + (_LOG_SLOPE * np.log1p(y_plus) + offset) * np.exp(-1 / blend)


def transfer_velocity(u_tau: Array, heights: Array, roughness: Array, viscosity: float, diffusivity: float) -> Array:
    """u_τ / c⁺. Without diffusion, a smooth wall passes nothing."""
    found, u_tau = np.zeros(len(heights)), np.maximum(u_tau, 1e-15)
    if (rough := roughness > 0).any():
        found[rough] = u_tau[rough] / (_LOG_SLOPE * np.log1p(heights[rough] / roughness[rough]))
    if diffusivity and (smooth := ~rough).any():
        found[smooth] = u_tau[smooth] / kader((u_tau * heights)[smooth] / viscosity, viscosity / diffusivity)
    return found


class WallTransfer:
    """Gives each such face the diffusivity with which it carries that flux from the first cell.

    That is never negative, so the wall can only draw the cell towards its own value.
    """

    def __init__(self, scalar: Scalar, walls: Walls, viscosity: float) -> None:
        assert walls.law
        self._scalar, self._walls, self._law, self._viscosity = scalar, walls, walls.law, viscosity
        weights = trilinear(scalar.field.grid, None, self._law.elements.matched)
        self._matched = Interpolation([scalar.field], [(0, weights)], max(self._law.count, 1))

    def update(self, time: float) -> None:
        """After the wall model. All ranks must call it."""
        scalar, law, (matched,) = self._scalar, self._law, self._matched()
        elements, diffusivity = law.elements, scalar.keys.diffusivity
        for axis, side in (face for face in scalar.modelled if scalar.field.grid.has_face(*face)):
            rows, wall = self._walls.rows[axis, side], scalar.given_on((axis, side), time)
            first = wall - scalar.field.layer(axis, -side)
            speed = transfer_velocity(
                law.friction_velocities[rows],
                elements.heights[rows],
                elements.roughness[rows],
                self._viscosity,
                diffusivity,
            )
            with np.errstate(all="ignore"):
                ratio = np.nan_to_num((wall - matched[rows].reshape(first.shape)) / first, nan=1.0)
            conductance = speed.reshape(first.shape) * np.clip(ratio, 0, 1 / SLOWEST_FIRST)
            extra = np.maximum(conductance * self._walls.first_heights[axis, side] - diffusivity, 0)
            scalar.wall_diffusivity.boundary.set(axis, side, extra)
        scalar.wall_diffusivity.fill_halo()
