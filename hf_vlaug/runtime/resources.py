"""The cores and the memory that this process may use. In a container, the system reports the host's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_GROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The limit, the use, and the part of that which is a cache and gives way. Version 2 of cgroups comes first.
_MEMORY = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def cores_allowed() -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # No limit is written "max", or -1.
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                counts += [math.ceil(quota / period)] if quota > 0 else []
    return min(counts)


def memory_left() -> int:
    sizes = [psutil.virtual_memory().available]
    for folder in _groups("memory"):
        for limit, used, cache in _MEMORY:
            with suppress(OSError, ValueError):
                sizes.append(int((folder / limit).read_text()) - int((folder / used).read_text()))
                sizes[-1] += int(dict(map(str.split, (folder / "memory.stat").read_text().splitlines())).get(cache, 0))
    return max(min(sizes), 0)


def _groups(controller: str) -> Iterator[Path]:
    """Yield this process's control group and those around it, as the limits of each apply."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (_GROUPS / controllers / group for group in (own, *own.parents))
