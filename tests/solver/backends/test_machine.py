"""Limits by cgroups, on a mock of /proc and /sys."""

import os
from types import SimpleNamespace

import pytest

import solver
from solver.backends import machine
from solver.backends.cpu.thread_pool import ThreadPool

MB = 10**6
MEMORY_2 = {"memory.max": 90 * MB, "memory.current": 50 * MB, "memory.stat": "anon 7\ninactive_file 20000000"}
MEMORY_1 = {"memory.limit_in_bytes": 90 * MB, "memory.usage_in_bytes": 50 * MB}
MEMORY_1 |= {"memory.stat": "active_file 0\ntotal_active_file 5000000\ntotal_inactive_file 15000000"}
CPU_1 = {"cpu.cfs_quota_us": 125_000, "cpu.cfs_period_us": 50_000}
NONE_1 = {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100_000, "memory.limit_in_bytes": 2**63 - 4096}
NONE_2 = {"cpu.max": "max 100000", "memory.max": "max", "memory.high": "max", "memory.current": 1}
LIMITS_2 = MEMORY_2 | {"cpu.max": "250000 100000"}
# /proc/self/cgroup; each mount's root, folder, type and options; and the files. All allow 2.5 cores and 60 MB more.
SYSTEMS = {
    "container, version 2": ("0::/", [("/", "all", "cgroup2", "rw")], {"all": LIMITS_2}),
    "batch job, version 2": (
        "0::/job:7/step/task",
        [("/", "all", "cgroup2", "rw")],
        {"all/job:7": LIMITS_2, "all/job:7/step": {"cpu.max": "700000 100000"}, "all/job:7/step/task": NONE_2},
    ),
    "container, version 1": (
        "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a",
        [("/docker/a", "cpu", "cgroup", "rw,cpu,cpuacct"), ("/docker/a", "memory", "cgroup", "rw,memory")],
        {"cpu": CPU_1, "memory": MEMORY_1},
    ),
    "batch job, both versions": (
        "4:memory:/job/step\n3:cpuset:/other\n2:cpu:/job\n0::/",
        [("/", "cpu", "cgroup", "rw,cpu"), ("/", "memory", "cgroup", "rw,memory"), ("/", "all", "cgroup2", "rw")],
        {"cpu": NONE_1, "cpu/job": CPU_1, "cpu/other": CPU_1 | {"cpu.cfs_quota_us": 1000}}
        | {"memory/job": MEMORY_1, "memory/job/step": NONE_1},
    ),
}


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lay out cgroups on a machine of 64 cores and 1 GB."""
    monkeypatch.setattr(machine, "_PROC", tmp_path)
    monkeypatch.setattr(machine, "allowed_cores", lambda: set(range(64)))
    monkeypatch.setattr(machine.numba.config, "NUMBA_NUM_THREADS", 64)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: SimpleNamespace(available=1000 * MB))

    def lay_out(groups, mounts, folders):
        (tmp_path / "cgroup").write_text(groups + "\n")
        lines = [
            f"9 1 0:9 {root} {tmp_path / name} rw shared:4 - {kind} none {more}\n" for root, name, kind, more in mounts
        ]
        (tmp_path / "mountinfo").write_text("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n" + "".join(lines))
        for folder, files in folders.items():
            (tmp_path / folder).mkdir(parents=True)
            for name, text in files.items():
                (tmp_path / folder / name).write_text(f"{text}\n")

    return lay_out


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_tightest_cgroup_sets_the_threads_and_the_memory(system, flow, name):
    system(*SYSTEMS[name])
    assert (ThreadPool(None, 10**8).size, machine.free_memory()) == (3, 60 * MB)
    with pytest.raises(solver.InputError, match="GB of memory"):
        flow((96, 96, 96))


def test_without_limits_the_machine_is_free(system):
    assert (machine.usable_cores(), machine.free_memory()) == (64, 1000 * MB)
    system("0::/", [("/", "all", "cgroup2", "rw")], {"all": NONE_2})
    assert (machine.usable_cores(), machine.free_memory()) == (64, 1000 * MB)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs affinity")
def test_the_threads_follow_an_affinity_that_is_set_after_the_imports():
    cores = machine.allowed_cores()
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert ThreadPool(None, 10**8).size == 1
    finally:
        os.sched_setaffinity(0, cores)
