"""The cores and the memory that this process may use. Containers, systemd and batch systems limit them by cgroups."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

import numba
import psutil
from threadpoolctl import ThreadpoolController

_PROC = Path("/proc/self")
# A cgroup's limit, its use, and the prefix of the entries of memory.stat that include its descendants.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),  # version 2
    ("memory.high", "memory.current", ""),  # past this, the kernel all but stops a process
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # version 1
)


def _text(path: Path) -> str:
    """Empty where the system has no such file, or hides it."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, whose limits all hold."""
    for membership in _text(_PROC / "cgroup").splitlines():
        _, controllers, group = membership.split(":", 2)
        for mount in _text(_PROC / "mountinfo").splitlines():
            _, _, _, root, mount_point, *_, kind, _, options = mount.split(" ")
            version_1 = kind == "cgroup" and controller in set(controllers.split(",")) & set(options.split(","))
            version_2 = kind == "cgroup2" and not controllers
            if (version_1 or version_2) and Path(group).is_relative_to(root):
                within = Path(group).relative_to(root)
                yield from (mount_point / folder for folder in (within, *within.parents))


def cpu_quota() -> float:
    """The cores' worth of time that the cgroups allow. Infinite if they set no limit."""
    quota = math.inf
    for folder in _cgroups("cpu"):
        words = " ".join(_text(folder / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")).split()
        if words and words[0].isdigit():  # no limit is "max" or -1
            quota = min(quota, int(words[0]) / int(words[1]))
    return quota


def allowed_cores() -> set[int]:
    """By the process's affinity, which reflects a cpuset too."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return math.ceil(min(numba.config.NUMBA_NUM_THREADS, len(allowed_cores()), cpu_quota()))


def free_memory() -> int:
    """In bytes. Cached files count as free, since the kernel drops them when it must."""
    free = psutil.virtual_memory().available
    for folder in _cgroups("memory"):
        entries = dict(line.split() for line in _text(folder / "memory.stat").splitlines())
        for limit_file, use_file, prefix in _MEMORY_FILES:
            if (limit := _text(folder / limit_file).strip()).isdigit():
                cached = sum(int(entries.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
                free = min(free, int(limit) - int(_text(folder / use_file) or 0) + cached)
    return max(free, 0)


def free_address_space() -> float:
    """The bytes that `ulimit -v` leaves. Unlike the memory, each rank has its own."""
    if sys.platform != "linux":
        return math.inf
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    return math.inf if limit == psutil.RLIM_INFINITY else max(limit - process.memory_info().vms, 0)


_thread_pools = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS threads spin long after a product, on the cores that the next steps need."""
    return _thread_pools().limit(limits=1, user_api="blas")
