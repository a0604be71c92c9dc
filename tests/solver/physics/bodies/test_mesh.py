"""However an STL file is put together, the body is the union of its parts."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import trimesh

from solver import InputError
from solver.case.bodies import BodyKeys
from solver.physics.bodies.shapes import shape_of

POINTS = np.random.default_rng(1).uniform(-0.2, 1.2, (3000, 3))


def block(low=(0, 0, 0), high=(1, 1, 1)):
    return trimesh.creation.box(bounds=[low, high]).triangles


def within(low=(0, 0, 0), high=(1, 1, 1)):
    return np.all((low <= POINTS) & (high >= POINTS), axis=1)


def flipped(triangles, share=1.0):
    chosen = np.random.default_rng(2).random(len(triangles)) < share
    return np.where(chosen[:, None, None], triangles[:, ::-1], triangles)


def refined(triangles):
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles))
    return mesh.subdivide().subdivide().triangles


def as_text(solids, name="part"):
    lines = []
    for triangles in solids:
        lines.append(f"solid {name}")
        for corners in triangles:
            lines += ["facet normal 0 0 0", " outer loop", *(f"  vertex {x} {y} {z}" for x, y, z in corners)]
            lines += [" endloop", "endfacet"]
        lines.append(f"endsolid {name}")
    return "\n".join(lines) + "\n"


@pytest.fixture
def load(tmp_path):
    def shape(contents):
        (path := tmp_path / "body.stl").write_bytes(
            contents if isinstance(contents, bytes) else as_text(contents).encode()
        )
        return shape_of(BodyKeys(shape="stl", file=str(path)))

    return shape


CUBE, HALF, CORE = block(), block(high=(0.5, 1, 1)), ((0.3,) * 3, (0.7,) * 3)
OTHER_HALF, ROD = block(low=(0.5, 0, 0)), block((0.2, 0.4, 0), (0.9, 0.6, 0.8))
CELLS = [block(np.array(low) / 3, np.add(low, 1) / 3) for low in itertools.product(range(3), repeat=3)]
CUBES = {
    "overlapping": [block(high=(0.7, 1, 1)), block(low=(0.3, 0, 0))],
    "overlapping, one inside out": [block(high=(0.7, 1, 1)), flipped(block(low=(0.4, 0, 0)))],
    "touching": [HALF, OTHER_HALF],
    "touching, with flipped faces": [flipped(HALF, 0.5), flipped(OTHER_HALF, 0.3)],
    "a mirrored half, and a part across both": [HALF, HALF * [-1, 1, 1] + [1, 0, 0], ROD],
    "thin slices": [block((n / 20, 0, 0), ((n + 1) / 20, 1, 1)) for n in range(20)],
    "cells": CELLS,
    "cells, with flipped faces": [flipped(np.vstack(CELLS), 0.4)],
    "one partition": [HALF, OTHER_HALF[np.any(OTHER_HALF[:, :, 0] > 0.5, axis=1)]],
    "nested": [CUBE, block(*CORE)],
    "repeated": [CUBE, CUBE],
    "a repeated face": [CUBE, CUBE[:1]],
    "two-sided": [CUBE, flipped(CUBE)],
    "inside out": [flipped(CUBE)],
    "flipped faces": [flipped(refined(CUBE), 0.5)],
    "patches": np.split(CUBE, 4),
    "patches that are rounded differently": [CUBE[:5], flipped(CUBE[5:]) * (1 + 1e-5)],
    "patches that are meshed differently": [CUBE[:5], refined(CUBE[5:])],
    "stray faces with no area": [CUBE, np.array([[[0, 0, 0], [0.4, 0, 0], [1, 0, 0]], [[1, 1, 1]] * 3])],
}


@pytest.mark.parametrize("name", CUBES)
def test_parts_make_their_union(load, name):
    shape = load(CUBES[name])
    np.testing.assert_array_equal(shape.contains(POINTS), within())
    assert shape.area == pytest.approx(1, rel=1e-4)


def test_a_surface_between_parts_is_no_part_of_the_body_s_surface(load):
    surface = load(CUBES["overlapping"]).surface()
    np.testing.assert_allclose(np.abs(surface - 0.5).max(axis=1), 0.5, atol=1e-5)


@pytest.mark.parametrize("turn", [np.asarray, flipped, lambda triangles: flipped(triangles, 0.2)])
def test_a_cavity_stays_empty(load, turn):
    island = (0.4,) * 3, (0.6,) * 3
    shape = load([turn(refined(np.vstack([CUBE, flipped(block(*CORE)), block(*island)])))])
    np.testing.assert_array_equal(shape.contains(POINTS), within() & ~within(*CORE) | within(*island))


def test_an_inside_out_part_with_both_ends_buried_is_no_cavity(load):
    boxes = [((0, 0, 0), (0.3, 1, 1)), ((0.7, 0, 0), (1, 1, 1)), ((0.1, 0.3, 0.3), (0.9, 0.7, 0.7))]
    shape = load([block(*boxes[0]), block(*boxes[1]), flipped(block(*boxes[2]))])
    np.testing.assert_array_equal(shape.contains(POINTS), np.any([within(*ends) for ends in boxes], axis=0))
    assert shape.area == pytest.approx(1)


def test_points_on_the_surface_are_inside_whichever_way_it_faces(load):
    shape = load([block(high=(1, 0.5, 1)), block(high=(0.25, 1, 1)), block(low=(0.75, 0, 0))])
    points = np.array(list(itertools.product(np.arange(-1, 6) / 4, repeat=3)))
    in_slot = (points[:, 0] == 0.5) & (points[:, 1] > 0.5)
    np.testing.assert_array_equal(shape.contains(points), np.all(np.abs(points - 0.5) <= 0.5, axis=1) & ~in_slot)


def test_the_area_is_that_of_the_shadow_along_x(load):
    ring = trimesh.creation.annulus(0.3, 0.5, 0.2, sections=200).triangles
    assert load([ring]).area == pytest.approx(0.2, rel=1e-3)
    assert load([np.roll(ring, 1, axis=2)]).area == pytest.approx(0.16 * np.pi, rel=1e-3)


@pytest.mark.parametrize(
    "saved",
    [
        as_text([CUBE], "Körper").encode("latin-1"),
        as_text(np.split(CUBE, 2), "solid vertex 1").encode("utf-8-sig"),
        as_text([CUBE]).upper().replace("\n", "\r\n\r\n").encode(),
        as_text([CUBE]).replace("\n", "\r").encode() + b"\x1a",
        "solid Körper".encode("latin-1").ljust(80)
        + trimesh.creation.box(bounds=[[0] * 3, [1] * 3]).export(file_type="stl")[80:],
    ],
    ids=["latin-1", "keywords in names", "capitals", "carriage returns", "binary that starts as text does"],
)
def test_a_file_is_the_same_however_it_is_saved(load, saved):
    np.testing.assert_array_equal(load(saved).contains(POINTS), within())


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ([CUBE, block(*CORE)[1:]], r"not closed near \(0\.[3-7]"),
        ([HALF, OTHER_HALF[:-1]], "not closed"),
        ([CUBE[1:], CUBE[1:]], "not closed"),
        ([CUBE[:1], flipped(CUBE[:1])], "not closed"),
        ([CUBE * [1, 1, 0]], "not closed|no volume"),
        ([CUBE * 0], "no area"),
        ([CUBE * [1, np.nan, 1]], "not finite"),
        (as_text([CUBE, ROD]).encode()[:-400], "not a whole STL"),
        (b"", "not a whole STL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_encloses_nothing_for_certain_is_refused(load, contents, cause):
    with pytest.raises(InputError, match=f"body.stl: .*({cause})"):
        load(contents)


def test_a_fine_sphere_is_found_at_many_points(load):
    shape = load(trimesh.creation.icosphere(6, 0.5).export(file_type="stl"))
    radii = np.linalg.norm(points := np.random.default_rng(0).uniform(-0.5, 0.5, (30_000, 3)), axis=1)
    clear = np.abs(radii - 0.5) > 1e-4
    np.testing.assert_array_equal(shape.contains(points)[clear], radii[clear] < 0.5)
    assert shape.area == pytest.approx(np.pi / 4, rel=1e-3)


def test_sections_need_no_mesh_library():
    code = (
        "import sys; from solver.physics.bodies import immersed, shapes; from solver.case.bodies import BodyKeys;"
        "shapes.shape_of(BodyKeys(shape='box', size=[1, 2])); print({'manifold3d', 'trimesh'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
