import os

import pytest

from wxb.machine import granted_cpus, granted_memory


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "9900000 100000"}, 8),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/x",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_the_smaller_of_affinity_and_quota_counts(tmp_path, monkeypatch, cgroup, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroup, **named}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert granted_cpus(tmp_path) == expected


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/pod/box", "pod/memory.max"), ("4:memory:/box", "memory/box/memory.limit_in_bytes")],
)
def test_memory_follows_the_cgroup(tmp_path, line, file):
    assert granted_memory(tmp_path) > 10**8
    for name, text in ("proc/self/cgroup", line), (f"sys/fs/cgroup/{file}", "12345678\n"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert granted_memory(tmp_path) == 12_345_678
