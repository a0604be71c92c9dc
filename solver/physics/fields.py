"""Every field that a flow may have: its place on the cell, its boundary conditions, and where it is saved."""

from typing import NamedTuple

from solver.case.case import Case
from solver.grid.fields import FieldSpec
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.physics.equations import STRESS, UPPER

MAX_NETWORK_OUTPUTS = 1000

PREDICTED = tuple(f"{u}_new" for u in VELOCITY)  # the next stage's velocity, while it is worked out
RATES = tuple(f"{u}_rate" for u in VELOCITY)  # the last stage's acceleration
UNCOVERED = tuple(f"{u}_uncovered" for u in VELOCITY)  # 0 where a body covers the component, and else 1
DIAGONAL = tuple(f"d{u}d{x}" for u, x in zip(VELOCITY, AXIS_NAMES, strict=True))
# Of the dynamic procedure: the velocity at the centres and under the test filter, Δ² |S| S_ij, L_ij M_ij and M_ij M_ij.
CENTRED, TEST_FILTERED = (tuple(f"{u}_{role}" for u in VELOCITY) for role in ("centred", "hat"))
MODEL_STRESS, GERMANO = tuple(f"model_{pair}" for pair in UPPER.values()), ("lm", "mm")
DYNAMIC = (*CENTRED, *TEST_FILTERED, *MODEL_STRESS, *GERMANO, "dynamic_coefficient")
CARRIED = tuple(f"{u}_carried" for u in VELOCITY)  # the fluid's own velocity, where bodies cut cells
INVERSE_APERTURES = tuple(f"{u}_inverse_aperture" for u in VELOCITY)  # of cut cells, and 0 at closed points
# For closures, by the axis and side of a wall whose speed is a formula, and the component.
WALL_VELOCITY = {(a, side, i): f"wall_{a}{side}_{VELOCITY[i]}" for a in AXES for side in (0, 1) for i in AXES}


def network_outputs(count: int) -> list[str]:
    """The fields that hold them before they are smoothed."""
    return [f"output_{column}" for column in range(count)]


def held_outputs(count: int) -> list[str]:
    """The fields that hold them through a step, after any smoothing, if the network is evaluated only once in it."""
    return [f"held_{column}" for column in range(count)]


class ScalarFields(NamedTuple):
    """The names of a scalar's fields. They are numbered, so that none of a user's text is compiled."""

    value: str
    start: str  # as it was at the start of the step
    new: str  # after the next Euler step, while that is worked out
    supply: str  # from bodies
    uptake: str
    wall_diffusivity: str  # on modelled walls, and 0 in the cells

    @classmethod
    def of(cls, number: int) -> ScalarFields:
        return cls(f"scalar_{number}", *(f"scalar_{number}_{role}" for role in cls._fields[1:]))


def _velocity(i: int) -> FieldSpec:
    fixed_on = {"wall": AXES, "inflow": AXES, "slip": [i], "outflow": [i]}
    return FieldSpec(i, fixed_on, is_saved=True, saves_faces=True, long_name=f"velocity along {AXIS_NAMES[i]}")


def _stress(i: int, j: int) -> FieldSpec:
    """No wall or slip face carries a modelled shear stress."""
    fixed_on = {} if i == j else dict.fromkeys(("wall", "slip"), (i, j))
    long_name = f"subgrid stress {UPPER[i, j]}, apart from the eddy viscosity's"
    return FieldSpec(fixed_on=fixed_on, is_saved=True, long_name=long_name)


FIELDS: dict[str, FieldSpec] = {
    **{VELOCITY[i]: _velocity(i) for i in AXES},
    "p": FieldSpec(is_saved=True, long_name="kinematic pressure"),  # stored only where a stage needs the last one's
    "nu_t": FieldSpec(fixed_on={"wall": AXES}, is_saved=True, saves_faces=True, long_name="eddy viscosity"),
    **{name: _stress(*place) for place, name in STRESS.items()},
    "fluid": FieldSpec(),  # 0 in a cell whose centre lies in a body, and else 1
    "kappa_t": FieldSpec(is_saved=True, long_name="eddy diffusivity"),  # only if a closure has a formula for it
    "phi": FieldSpec(),  # the potential that a projection removes
    **{names[i]: FieldSpec(i, halo_of=VELOCITY[i]) for names in (PREDICTED, TEST_FILTERED, CARRIED) for i in AXES},
    **{RATES[i]: FieldSpec(i, has_halo=False) for i in AXES},
    **{UNCOVERED[i]: FieldSpec(i, has_halo=False) for i in AXES},
    **dict.fromkeys(DIAGONAL, FieldSpec(fixed_on={"wall": AXES}, is_saved=True)),  # no fluid is stretched on a wall
    **dict.fromkeys(network_outputs(MAX_NETWORK_OUTPUTS), FieldSpec(is_saved=True)),
    **dict.fromkeys(held_outputs(MAX_NETWORK_OUTPUTS), FieldSpec(has_halo=False, is_saved=True)),
    **dict.fromkeys((*CENTRED, *MODEL_STRESS, *GERMANO, *INVERSE_APERTURES), FieldSpec()),
    "dynamic_coefficient": FieldSpec(has_halo=False, is_saved=True),
    **dict.fromkeys(("body_distance", *WALL_VELOCITY.values()), FieldSpec(has_halo=False)),
}
WRITTEN = tuple(name for name, spec in FIELDS.items() if spec.long_name)


def fields_of(case: Case) -> dict[str, FieldSpec]:
    """With those of its scalars, each of which fixes its own faces."""
    specs = dict(FIELDS)
    for number, name in enumerate(case.scalars):
        own = ScalarFields.of(number)
        specs[own.value] = FieldSpec(is_saved=True, long_name=name)
        specs |= dict.fromkeys((own.start, own.new), FieldSpec(halo_of=own.value))
        specs |= dict.fromkeys((own.supply, own.uptake), FieldSpec(has_halo=False))
        specs[own.wall_diffusivity] = FieldSpec(is_saved=True)
    return specs
