"""The cores and memory that are ours: the machine's, or less under the limits of a container, service or batch job."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cores() -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _groups("cpu"):
        match _read(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us").split():
            case [quota, period] if quota.isdigit():
                counts.append(math.ceil(int(quota) / int(period)))
    return min(counts)


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])


def free_memory() -> int:
    """The least that the machine, the container and `ulimit -v` leave to this process."""
    process = psutil.Process()
    used, limits = process.memory_info(), [psutil.virtual_memory().available]
    for limit, group in _memory_limits():
        # What all its processes hold, Neo4j among them. Cached files do not count, since they give way.
        held = re.search(r"^(?:anon|total_rss) (\d+)", _read(group, "memory.stat"), re.MULTILINE)
        limits.append(limit - (int(held[1]) if held else used.rss))
    if sys.platform == "linux" and (space := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        limits.append(space - used.vms)
    return max(min(limits), 0)


def _memory_limits() -> Iterator[tuple[int, Path]]:
    for group in _groups("memory"):
        if (limit := _read(group, "memory.max", "memory.limit_in_bytes").strip()).isdigit():
            yield int(limit), group


def _groups(controller: str) -> Iterator[Path]:
    """This process's cgroups, of version 1 or 2, and those above them, whose limits bind it too."""
    paths = {_CGROUPS: "", _CGROUPS / controller: ""}
    for line in _read(_MEMBERSHIPS.parent, _MEMBERSHIPS.name).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths[_CGROUPS / controller if controllers else _CGROUPS] = path.lstrip("/")
    for root, path in paths.items():
        yield from (root / part for part in (Path(path), *Path(path).parents))


def _read(folder: Path, *names: str) -> str:
    """The text of those of the files that are there."""
    text = ""
    for name in names:
        with suppress(OSError):
            text += (folder / name).read_text(errors="replace")
    return text
