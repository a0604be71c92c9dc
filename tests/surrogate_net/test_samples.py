import numpy as np
import pytest

from surrogate_net import InputError, Network, load_samples, uniform_samples

PLAIN = Network.random([2, 3, 1])
NAMED = PLAIN.with_names(["a", "b"])
ROWS = [[1.5, -2e-3], [3.0, 4.25]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2e-3\n3,4.25",
        "a,b\r\n1.5,-2e-3\r\n\r\n3,4.25\r\n,\r\n",
        "\ufeffRun 7\n\nB;A\n-0,002;1,5\n4,25;3\n",
        "# a b\n  1.5   -2.0E-03\n3 4.25\n",
        ",b,note,a\n0,-0.002,first,1.5\n1,4.25,second,3\n",
        ",0,1\n0,1.5,-0.002\n1,3,4.25\n",
        '"a"\t"b"\n"1.5"\t"-0.002"\n"3"\t"4.25"\n',
        "Run 7,,\na,gap,b\n-,-,-\n1.5,,-0.002\n3,,4.25\n",
        "1.5,-0.002,\n3,4.25,\n",
        "# b,a\n-0.002 1.5\n4.25 3\n",
        "# b a\n-0.002,1.5\n4.25,3\n",
        "% b a\n% ----\n-0.002 1.5\n4.25 3\n",
        "b [Pa] a [m / s]\n-0.002 1.5\n4.25 3\n",
        "b (Pa);a(K)\n-0,002;1,500\n4,250;3\n",
        "b\t\ta\nPa\t\tK\n-0,002\t\t1,500\n4,25\t\t3\n",
        'TITLE = "a b"\nVARIABLES = "b", "a"\nZONE I=2, F=POINT\n-0.002 1.5\nZONE T="more"\n4.25 3\n',
        'variables="b [Pa]"\n"a"\nZONE T="one"\n I=2, J=1\n-0.002 1.5\n4.25 3\n',
        "My samples\nRun 7\nb a\nPa K\n-0.002 1.5\n4.25 3\n",
        "b,512,a\n-0.002,7,1.5\n4.25,7,3\n",
        "1.5D+00 -2.0D-03\n3 4.25\n",
        "# a, and then b, from run 7\n1.5 -0.002\n3 4.25\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (path := tmp_path / "rows.csv").write_bytes(text.encode())
    assert load_samples(path, NAMED)[0].tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "network", "cause"),
    [
        ("a,c\n1,2\n", NAMED, "unknown column 'b'"),
        ("1,2,3\n", PLAIN, "3 columns for 2 inputs"),
        ("1,2\n3\n4,5\n", PLAIN, "line 2 has 1 values"),
        ("1,2\n3,\n4,5\n", PLAIN, "line 2: '' is not a plain number"),
        ('1,"1,234"\n', PLAIN, "'1,234' is not a plain number"),
        ("a,b\n1,2\n3,nan\n", NAMED, "row 2 has nan for b"),
        ("1,2\n#N/A,3\n4,5\n", PLAIN, "line 2: '#N/A'"),
        ("", PLAIN, "no rows"),
        ("101,325\t1.5\n", PLAIN, "line 1: '101,325' .* may group thousands"),
        ("101,325\t2\n", PLAIN, "may group thousands"),
        ("101.325;1,5\n", PLAIN, "'101.325' .* may group thousands"),
        ("1.0-100 2.0-100\n3 4\n", PLAIN, "line 1: '1.0-100'"),
        ("a b\n**** ****\n3 4\n", NAMED, "line 2"),
        ("a,b\n1 K,2\n3,4\n", NAMED, "line 2: '1 K'"),
        ("a,b\nNA,NA\n3,4\n", NAMED, "line 2: 'NA'"),
        ("# a b\n# b a\n1 2\n", NAMED, "could be its header"),
        ("# column 1: b\n# column 2: a\n1 2\n", NAMED, "in another order"),
        ('VARIABLES = "a" "b"\nZONE I=2, DATAPACKING=BLOCK\n1 2\n3 4\n', NAMED, "BLOCK order"),
    ],
)
def test_an_unclear_table_is_named_with_the_cause(tmp_path, text, network, cause):
    (path := tmp_path / "rows.csv").write_text(text)
    with pytest.raises(InputError, match=f"rows.csv: .*{cause}"):
        load_samples(path, network)


def test_a_network_without_names_takes_the_headers_and_not_the_title_or_units(tmp_path):
    (path := tmp_path / "rows.txt").write_text("My samples\nspeed depth\nm/s m\n1 2\n")
    assert load_samples(path, PLAIN)[1].input_names == ("speed", "depth")


def test_arrays_and_the_names_that_they_give(tmp_path):
    rows = np.array(ROWS)
    np.save(tmp_path / "x.npy", rows[None])
    np.savez(tmp_path / "table.npz", x=rows, y=rows[:, 0])
    np.savez(tmp_path / "columns.npz", b=rows[:, 1], other=np.ones(5), a=rows[:, 0])
    for name in ("x.npy", "table.npz", "columns.npz"):
        assert load_samples(tmp_path / name, NAMED)[0].tolist() == ROWS
    found, network = load_samples(tmp_path / "columns.npz", PLAIN, ["b", "a"])
    assert (found[:, ::-1].tolist(), network.input_names) == (ROWS, ("b", "a"))
    np.savez(tmp_path / "two.npz", x=rows, y=rows)
    with pytest.raises(InputError, match="any of x, y"):
        load_samples(tmp_path / "two.npz", PLAIN)


def test_ranges_by_name():
    x = uniform_samples(NAMED, {"b": (5, 6), "a": (-1, 0)})
    np.testing.assert_allclose([x.min(axis=0), x.max(axis=0)], [[-1, 5], [0, 6]], atol=1e-3)
    with pytest.raises(InputError, match="no range for b"):
        uniform_samples(NAMED, {"a": (0, 1)})
