"""How much of the machine this process may use, as Linux reports it under /proc and /sys."""

import math
import os
import re
from collections.abc import Iterator

from fastcls import _core

# A line of /proc/self/mountinfo: root, mount point, file system type, and that system's options.
_CGROUP_MOUNT = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"


def usable_cpus() -> set[int]:
    """Return the logical CPUs on which the kernels' threads may run."""
    # If OpenMP binds threads, it has pinned this one already, so its affinity is only one place.
    if bound := _core._bound_cpus():
        return set(bound)
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """Return how many physical cores this process may use, within the CPU quotas of its cgroups."""
    # The hyper-threads of one core all list the same siblings.
    cores = {
        _read(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or cpu
        for cpu in usable_cpus()
    }
    return min([len(cores), *_cpu_quotas()])


def memory_limit() -> float:
    """Return the lowest memory limit of this process's cgroups in bytes, or infinity."""
    limits = [
        _read(f"{folder}/{name}")
        for folder in _cgroup_folders("memory")
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
    ]
    return min((int(limit) for limit in limits if limit.isdecimal()), default=math.inf)


def _cpu_quotas() -> Iterator[int]:
    """Yield the quota of each cgroup that has one, in cores, rounded up."""
    for folder in _cgroup_folders("cpu"):
        quota, period = _read(f"{folder}/cpu.max").split() or (
            _read(f"{folder}/cpu.cfs_quota_us"),
            _read(f"{folder}/cpu.cfs_period_us"),
        )
        if quota.isdecimal():  # no quota is "max" in version 2, and -1 in version 1
            yield math.ceil(int(quota) / int(period))


def _cgroup_folders(controller: str) -> Iterator[str]:
    """Yield the folders of this process's cgroup and its ancestors, whose limits all apply."""
    # Version 1 has a hierarchy for each list of controllers. Version 2 has one, with an empty list.
    cgroups = {}
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        cgroups.update(dict.fromkeys(controllers.split(","), path))

    for root, folder, kind, options in re.findall(_CGROUP_MOUNT, _read("/proc/self/mountinfo")):
        if kind == "cgroup" and controller not in options.split(","):
            continue
        cgroup = cgroups.get(controller if kind == "cgroup" else "")
        # A container mounts only part of the hierarchy: the cgroup `root` and those below it.
        root, folder = _unescape(root).rstrip("/") + "/", _unescape(folder)
        if cgroup is None or not (cgroup + "/").startswith(root):
            continue
        yield folder
        for name in filter(None, cgroup[len(root) :].split("/")):
            folder += "/" + name
            yield folder


def _unescape(field: str) -> str:
    """Decode a path in mountinfo, where a space is written as a backslash and 040."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _read(path: str) -> str:
    """Return a file's text, or an empty string if this system lacks the file."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
