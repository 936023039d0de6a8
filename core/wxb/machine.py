"""How many CPUs, and how much memory, this process may really use."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def granted_cpus(root: Path = Path("/")) -> int:
    """The smaller of the CPU affinity and the cgroup quota, rounded up.

    `os.cpu_count()` counts the host's cores, which in a container can be 64 for a quota of one.
    """
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = _limits(root, "cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min([visible or 1, *(math.ceil(quota / period) for quota, period in limits)])


def granted_memory(root: Path = Path("/")) -> int:
    """In bytes: the least of the machine's, the cgroup's and the process's own limit."""
    limits = _limits(root, "memory", ["memory.max"], ["memory.limit_in_bytes"])
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    own = resource.getrlimit(resource.RLIMIT_AS)[0]
    return min([physical, *(limit for [limit] in limits), *[own] * (own > 0)])


def _limits(root: Path, controller: str, files: list[str], older: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for our cgroup and each ancestor that sets a limit.

    `files` are version 2's, and `older` version 1's.
    """
    mount, lines = root / "sys/fs/cgroup", []
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers and controller not in controllers.split(","):
            continue
        top, names = (mount / controller, older) if controllers else (mount, files)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # No such group, or version 2's "max".
                text = " ".join((top / group / name).read_text() for name in names)
                if (numbers := [*map(int, text.split())]) and numbers[0] > 0:
                    yield numbers
