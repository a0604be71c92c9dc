"""Weights in netCDF, HDF5 and folders of text, and the layouts that are recognised."""

import h5py
import numpy as np
import pytest
import xarray as xr

from surrogate_net import InputError, load

RNG = np.random.default_rng(0)
X, W1, B1, W2, B2 = (RNG.uniform(0.1, 1, shape) for shape in ((20, 3), (3, 5), 5, (5, 8), 8))
B1 -= 1.2
MEAN, STD, OFFSET, SCALE = (RNG.uniform(0.2, 1, size) for size in (3, 3, 8, 8))
RELU = {"activations": "relu,identity"}
ENGINES = pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])


def bare(x):
    return np.maximum(x @ W1 + B1, 0) @ W2 + B2


def netcdf(path, engine, encoding=None, **arrays):
    variables = {name: ([f"n{size}" for size in np.shape(array)], array) for name, array in arrays.items()}
    xr.Dataset(variables, {"n3": np.arange(3, dtype="i4")}).to_netcdf(path, engine=engine, encoding=encoding)
    return path


@ENGINES
def test_netcdf_with_coordinates_and_packed_numbers(tmp_path, engine):
    packed = {"w1": {"dtype": "i4", "scale_factor": 1e-9, "add_offset": 0.5, "_FillValue": -(2**31) + 1}}
    path = netcdf(tmp_path / "m.nc", engine, packed, w1=W1, b1=B1, w2=W2, b2=B2, mu=MEAN)
    np.testing.assert_allclose(load(path, **RELU, input_mean="mu").predict(X), bare(X - MEAN), rtol=1e-7)
    with pytest.raises(InputError, match="mu: neither"):
        load(path, **RELU)
    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="not a whole HDF5 or netCDF"):
        load(tmp_path / "cut.nc", **RELU)


@ENGINES
def test_mom6_is_scaled_and_held_to_its_own_test(tmp_path, engine, caplog):
    expected = bare((X - MEAN) / STD) * SCALE
    arrays = {"num_layers": np.int32([3]), "layer_sizes": np.int32([3, 5, 8]), "A0": W1, "b0": B1, "A1": W2, "b1": B2}
    arrays |= {"input_means": MEAN, "input_norms": STD, "output_norms": SCALE, "x_test": X[0], "y_test": expected[0]}
    path = netcdf(tmp_path / "m.nc", engine, **arrays)
    np.testing.assert_allclose(load(path).predict(X), expected)
    with pytest.raises(InputError, match="test inputs should give"):
        load(path, activations="tanh,identity")
    np.testing.assert_allclose(load(path, output_std=1).predict(X), expected / SCALE)
    assert "output_std replaces the MOM6 layout's output_norms" in caplog.text


def test_cam_scales_each_profile(tmp_path):
    scaling = {"fscale_mean": MEAN, "fscale_stnd": STD, "oscale_mean": OFFSET[:5], "oscale_stnd": SCALE[:5]}
    path = netcdf(tmp_path / "m.nc", "scipy", w1=W1.T, b1=B1, w2=W2.T, b2=B2, **scaling)
    profile = [0, 0, 1, 2, 3, 3, 4, 4]
    np.testing.assert_allclose(load(path).predict(X), bare((X - MEAN) / STD) * SCALE[profile] + OFFSET[profile])


@ENGINES
@pytest.mark.parametrize("cross_sections", [0, 4, 8])
def test_rrtmgp_has_its_roots_and_powers(tmp_path, engine, cross_sections):
    scaled = np.arange(8) < cross_sections
    arrays = {"nn_weights_1": W1, "nn_bias_1": B1, "nn_weights_2": W2, "nn_bias_2": B2, "nn_dimsize": np.int32([5, 8])}
    arrays |= {"nn_input_coeffs_min": -MEAN, "nn_input_coeffs_max": STD}
    arrays |= {
        "nn_inputs_char": np.bytes_(["tlay", "play", "h2o "]),
        "nn_activation_char": np.bytes_(["relu", "linear"]),
    }
    if cross_sections:
        for name, values in {"mean": OFFSET, "std": SCALE}.items():
            arrays[f"nn_output_coeffs_{name}"] = np.float32(np.where(scaled, values, 9.969209968386869e36))
    network = load(netcdf(tmp_path / "m.nc", engine, **arrays))
    y = bare((np.column_stack([X[:, 0], np.log(X[:, 1]), X[:, 2] ** 0.25]) + MEAN) / (STD + MEAN))
    np.testing.assert_allclose(network.predict(X), np.where(scaled, (y * SCALE + OFFSET) ** 8, y**2), rtol=1e-6)
    assert network.input_names == ("tlay", "play", "h2o")


@pytest.mark.parametrize(
    "names",
    [
        ("layer1/W", "layer1/b", "layer2/W", "layer2/b"),
        ("layers/dense/vars/0", "layers/dense/vars/1", "layers/dense_1/vars/0", "layers/dense_1/vars/1"),
        ("dense/dense/kernel:0", "dense/dense/bias:0", "dense_1/dense_1/kernel:0", "dense_1/dense_1/bias:0"),
    ],
)
def test_hdf5_groups_and_keras_weights(tmp_path, names):
    with h5py.File(path := tmp_path / "m.h5", "w") as file:
        file.update(zip(names, (W1, B1, W2, B2), strict=True))
        file["optimizer/vars/0"], file["note"], file["scaler/mean"] = W1, "words", MEAN
    np.testing.assert_allclose(load(path, **RELU, input_mean="scaler/mean").predict(X), bare(X - MEAN))


def test_an_activation_may_be_a_formula_with_commas():
    network = load({"w1": W1, "b1": B1, "w2": W2, "b2": B2}, activations="max(0, min(s, 0.1)), identity")
    np.testing.assert_allclose(network.predict(X), np.clip(X @ W1 + B1, 0, 0.1) @ W2 + B2)


def test_hdf5_reads_no_other_file(tmp_path):
    W1.tofile(tmp_path / "raw")
    with h5py.File(path := tmp_path / "m.h5", "w") as file:
        file.create_dataset("w1", W1.shape, "f8", external=[(str(tmp_path / "raw"), 0, W1.nbytes)])
    with pytest.raises(InputError, match="stored in another file"):
        load(path, activations="relu")


def test_a_folder_of_tables(tmp_path):
    np.savetxt(tmp_path / "W1.csv", W1, delimiter=",", header="a,b,c,d,e", comments="")
    np.savetxt(tmp_path / "b1.txt", B1[None], header="biases")
    np.save(tmp_path / "W2.npy", W2)
    np.savetxt(tmp_path / "b2.dat", B2)
    (tmp_path / "README.txt").write_text("Trained in 2020")
    (tmp_path / "notes.txt").write_text("no numbers")
    with pytest.raises(InputError, match=r"notes\.txt: it holds no rows"):
        load(tmp_path, **RELU)
    np.testing.assert_allclose(load(tmp_path, **RELU, ignore="note*").predict(X), bare(X))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Means,,\n,,\n1.5,2,3\n", [1.5, 2, 3]),
        ("0,1,2\n1.5,2,3\n", [1.5, 2, 3]),
        (",0,1,2\n0,1.5,2,3\n", [1.5, 2, 3]),
        (",a,b,c\n0,1.5,2,3\n", [1.5, 2, 3]),
        ("1,5;2;3\n", [1.5, 2, 3]),
        ("3\n1.5D0\n2\n3\n", [1.5, 2, 3]),
        ("3(1.5 2 3)", [1.5, 2, 3]),
        ("0\n1.5\n2\n", [0, 1.5, 2]),
        ("0,1,2\n", [0, 1, 2]),
    ],
)
def test_titles_and_labels_are_told_from_values(tmp_path, text, expected):
    (tmp_path / "mean.csv").write_text(text)
    network = load({"w1": W1, "b1": B1, "w2": W2, "b2": B2}, **RELU, arrays=tmp_path / "mean.csv", input_mean="mean")
    np.testing.assert_allclose(network.predict(X), bare(X - expected))


def test_a_folder_whose_network_has_one_input_and_one_output(tmp_path):
    for name, array in {"w1": W1[:1], "b1": B1, "w2": W2[:, :1], "b2": B2[:1]}.items():
        np.savetxt(tmp_path / f"{name}.txt", array)
    found = load(tmp_path, **RELU, layout="in_out").predict(X[:, :1])
    np.testing.assert_allclose(found, bare(X * [1, 0, 0])[:, :1])


def test_flat_matrices_under_a_line_with_their_size_need_a_layout(tmp_path):
    for name, array in {"w1": W1, "b1": B1, "w2": W2, "b2": B2}.items():
        np.savetxt(tmp_path / f"{name}.dat", array.ravel(), header=f"{array.size} 1", comments="")
    with pytest.raises(InputError, match="either way round"):
        load(tmp_path, **RELU)
    np.testing.assert_allclose(load(tmp_path, **RELU, layout="in_out").predict(X), bare(X))
    np.savetxt(tmp_path / "w1.dat", W1.ravel()[:10], header="15 1", comments="")
    with pytest.raises(InputError, match=r"w1\.dat: .*\(15, 1\), but 10 numbers"):
        load(tmp_path, **RELU, layout="in_out")


def test_scaling_from_an_openfoam_list_in_another_file(tmp_path):
    np.savez(path := tmp_path / "m.npz", W1=W1, b1=B1, W2=W2, b2=B2)
    (tmp_path / "means").write_text("// means\n2 3\n(\n(0.1 0.2 0.3)\n(1 2e0 4)\n);\n")
    options = {**RELU, "arrays": tmp_path / "means", "input_std": "means[1, :]"}
    found = load(path, **options, input_mean="means[0, :]").predict(X)
    np.testing.assert_allclose(found, bare((X - [0.1, 0.2, 0.3]) / [1, 2, 4]))
    with pytest.raises(InputError, match=r"give each index, as in means\[0, :\]"):
        load(path, **options, input_mean="means[0]")
