"""How many CPUs this process may really use."""

import math
import os
from contextlib import suppress
from pathlib import Path


def granted_cpus(root: Path = Path("/")) -> int:
    """The smaller of the CPU affinity and the cgroup quota, rounded up.

    `os.cpu_count()` counts the host's cores, which in a container can be 64 for a quota of one.
    """
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([visible or 1, *(math.ceil(quota) for quota in _quotas(root))])


def _quotas(root: Path) -> list[float]:
    """The quota, in CPUs, of our cgroup and of each of its ancestors that has one."""
    mount = root / "sys/fs/cgroup"
    quotas = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                if not controllers:
                    quotas += _quota(mount / group, "cpu.max")
                elif "cpu" in controllers.split(","):
                    quotas += _quota(mount / "cpu" / group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return quotas


def _quota(group: Path, *files: str) -> list[float]:
    try:
        quota, period = map(int, " ".join((group / name).read_text() for name in files).split())
    except (OSError, ValueError):  # No such group, or version 2's "max".
        return []
    return [quota / period] if quota > 0 else []
