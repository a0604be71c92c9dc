"""Recording planes, and runs with a turbulent inflow on any threads and across a checkpoint."""

import shutil

import numpy as np
import pytest
import xarray

import solver
from surrogate_net.errors import InputError

PLANES = [{"x": 1}, {"y": 2, "start": 0.02, "every": 2}]
INFLOW = {"kind": "inflow", "u": 1, "turbulence": {"intensity": 0.1, "length": 0.5}}


@pytest.fixture
def run(case, tmp_path):
    def of(out, steps, device="numpy", threads=None, resume=False, **settings):
        keys = {"boundaries__x_low": INFLOW, "boundaries__x_high": "outflow", "boundaries__y": "wall"}
        keys |= {"initial__u": 1, "output__planes": PLANES, "output__report": False, "time__steps": steps}
        return solver.run(case(**keys | settings), threads=threads, device=device, out=tmp_path / out, resume=resume)

    return of


def test_a_plane_holds_the_velocity_up_to_the_walls(run):
    result = run("a", 6, precision="float32", time__dt=0.015)
    across, wall = (xarray.load_dataset(result.folder / f"plane_{n}.nc") for n in (0, 1))
    np.testing.assert_array_equal(across["time"], result.series["time"])
    np.testing.assert_array_equal(wall["time"], result.series["time"][2::2])
    np.testing.assert_array_equal(across["u"][-1, :, 1:-1], result.fields["u"].sel(x_face=1))
    assert not across["u"].sel(y=[0, 2]).any()
    assert not across["v"].sel(y_face=[0, 2]).any()
    assert not wall["u"][..., 1:-1].any()
    assert (across.attrs["position"], across["z"].attrs["period"]) == (1, 4)


@pytest.mark.parametrize("source", ["synthetic", "recorded"])
def test_a_killed_run_resumes_to_the_same_bytes(run, tmp_path, source):
    recorded = {"kind": "inflow", "turbulence": {"recorded": str(tmp_path / "first"), "repeat": True}}
    keys = {"boundaries__x_low": recorded} if source == "recorded" and run("first", 5) else {}
    whole, part = run("whole", 9, **keys), run("part", 4, **keys)
    for name in ("plane_0.nc", "plane_1.nc"):  # as if it had gone on past its checkpoint, into the middle of a write
        shutil.copy(whole.folder / name, part.folder)
        with (part.folder / name).open("ab") as file:
            file.write(b"half a record")
    resumed = run("part", 9, resume=True, **keys)
    xarray.testing.assert_equal(resumed.fields, whole.fields)
    for name in ("plane_0.nc", "plane_1.nc"):
        assert (part.folder / name).read_bytes() == (whole.folder / name).read_bytes()


@pytest.mark.slow
def test_threads_and_back_ends_agree(run):
    plain, one, three = run("plain", 5), run("one", 5, "cpu", 1), run("three", 5, "cpu", 3)
    xarray.testing.assert_equal(one.fields, three.fields)
    assert solver.diff(one, plain, 1e-11).passed
    planes = [xarray.load_dataset(result.folder / "plane_0.nc") for result in (plain, three)]
    xarray.testing.assert_allclose(*planes, atol=1e-11)


def test_a_resumed_run_cannot_move_a_plane(run):
    run("a", 2)
    with pytest.raises(InputError, match=r"plane_0\.nc: it holds another plane"):
        run("a", 4, resume=True, output__planes=[{"x": 2}])


def test_a_run_cannot_replace_the_planes_that_it_reads(run, case, tmp_path):
    run("a", 5)
    face = {"kind": "inflow", "turbulence": {"recorded": str(tmp_path / "a")}}
    again = case(boundaries={"x_low": face, "x_high": "outflow", "y": "wall"})
    with pytest.raises(InputError, match="one of the inputs"):
        solver.run(again, device="numpy", out=tmp_path / "a", overwrite=True)


@pytest.mark.parametrize(
    ("plane", "message"), [({}, "give one of"), ({"x": 1, "y": 1}, "one of"), ({"y": 3}, "outside")]
)
def test_a_bad_plane_is_refused(case, plane, message):
    with pytest.raises(InputError, match=message):
        case(output__planes=[plane])
