import os
import subprocess
import sys
from pathlib import Path

import pytest

import surrogate_net
from surrogate_net.codegen import cache

SCRIPT = "import surrogate_net; print(surrogate_net.Network.random([2, 3, 1])([[0.1, 0.2]]).item())"


def start(folder):
    environment = os.environ | {
        "EDDYFOLD_CACHE": str(folder),
        "PYTHONPATH": str(Path(surrogate_net.__file__).parents[1]),
    }
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


@pytest.mark.slow
def test_two_start_at_once_on_an_empty_cache_and_damaged_entries_are_made_again(tmp_path):
    expected = surrogate_net.Network.random([2, 3, 1]).predict([[0.1, 0.2]]).item()

    def assert_right(*processes):
        assert all(abs(float(process.communicate()[0]) - expected) < 1e-12 for process in processes)

    assert_right(start(tmp_path), start(tmp_path))
    (code,), (source,) = tmp_path.glob("code/*.bin"), tmp_path.glob("kernels/*.py")
    half = len(whole := code.read_bytes()) // 2
    code.write_bytes(damaged := whole[: half - 500] + bytes(1000) + whole[half + 500 :])
    source.write_text("raise SystemExit")
    assert_right(start(tmp_path))
    assert code.read_bytes() != damaged
    written = code.stat().st_mtime_ns
    os.utime(source, (0, 0))
    assert_right(start(tmp_path))
    assert code.stat().st_mtime_ns == written


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    assert b"set EDDYFOLD_CACHE to another folder" in start(tmp_path / "file" / "cache").communicate()[0]


def test_the_least_recently_used_code_goes_when_the_cache_is_full(tmp_path, monkeypatch):
    monkeypatch.setenv("EDDYFOLD_CACHE", str(tmp_path))
    used, oldest, newer, latest = (tmp_path / "code" / f"f_{cache.digest(bytes(n))}.bin" for n in range(4))
    surrogate, foreign = tmp_path / "surrogates" / used.name, tmp_path / "code" / "notes.bin"
    for date, path in enumerate([surrogate, foreign, used, oldest, newer]):
        cache.write_checked(path, bytes(1000))
        for file in (path, path.with_suffix(".sum")):
            os.utime(file, (date, date))
    assert cache.read_checked(used)
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    cache._evict.cache_clear()
    cache.write_checked(latest, bytes(1000))
    assert not list(oldest.parent.glob(f"{oldest.stem}.*"))
    assert all(cache.read_checked(path) for path in (used, newer, latest, surrogate, foreign))
