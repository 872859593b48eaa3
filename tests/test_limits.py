"""The thread count and the buffer cache stay within what the process is allowed."""

import os
import sys

import pytest
from test_process import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and /sys")

# Gives the process 16 logical CPUs, and the /proc and /sys that lie in the folder MACHINE.
MOCK_MACHINE = """
import builtins, os
real_open = builtins.open

def mock_open(path, *arguments, **options):
    if str(path).startswith(("/proc/", "/sys/")):
        path = os.environ["MACHINE"] + str(path)
    return real_open(path, *arguments, **options)

builtins.open = mock_open
os.sched_getaffinity = lambda _: set(range(16))
"""
PRINT_THREADS = "import fastcls; print(fastcls.get_num_threads())"


def machine(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    return {"MACHINE": str(folder), "OMP_NUM_THREADS": ""}


def siblings(of):
    folder = "sys/devices/system/cpu"
    return {f"{folder}/cpu{cpu}/topology/thread_siblings_list": of(cpu) for cpu in range(16)}


def version_2(cgroup, limits, name="cpu.max", root="/"):
    return {
        "proc/self/cgroup": f"0::{cgroup}",
        "proc/self/mountinfo": "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
        f"30 22 0:26 {root} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate",
        **{f"sys/fs/cgroup/{folder}/{name}": limit for folder, limit in limits.items()},
    }


def version_1(cgroup, quotas, root="/", mount="sys/fs/cgroup/cpu,cpuacct"):
    escaped = mount.replace(" ", r"\040")
    return {
        "proc/self/cgroup": f"5:cpuset:/other\n4:cpu,cpuacct:{cgroup}\n0::/",
        "proc/self/mountinfo": "31 27 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        f"32 27 0:28 {root} /{escaped} rw - cgroup cgroup rw,cpu,cpuacct",
        **{f"{mount}/{folder}/cpu.cfs_quota_us": quota for folder, quota in quotas.items()},
        **{f"{mount}/{folder}/cpu.cfs_period_us": 100_000 for folder in quotas},
    }


PAIRS = siblings(lambda cpu: f"{cpu % 8},{cpu % 8 + 8}")
MACHINES = {
    "nothing known": ({}, 16),
    "hyper-threads": (PAIRS, 8),
    "some cores with hyper-threads": (
        siblings(lambda cpu: f"{cpu & ~1}-{cpu | 1}" if cpu < 12 else cpu),
        10,
    ),
    "siblings that are not ours": (siblings(lambda cpu: f"{cpu},{cpu + 16}"), 16),
    "a quota above the cores": (PAIRS | version_2("/", {"": "1200000 100000"}), 8),
    "v2, a container": (version_2("/", {"": "250000 100000"}), 3),
    "v2, nested": (version_2("/a/b:c", {"a": "max 100000", "a/b:c": "150000 50000"}), 3),
    "v2, on an ancestor": (version_2("/a/b/c", {"a": "200000 100000", "a/b": "500000 100000"}), 2),
    "v2, on another cgroup": (version_2("/a", {"b": "100000 100000"}), 16),
    "v2, mounted in part": (version_2("/pod/a", {"a": "50000 100000"}, root="/pod"), 1),
    "v2, outside the mount": (version_2("/pod2", {"": "50000 100000"}, root="/pod"), 16),
    "v1, nested": (version_1("/a/b", {"": -1, "a": 400_000, "a/b": -1}), 4),
    "v1, a container": (version_1("/docker/1", {"": 200_000}, root="/docker/1"), 2),
    "v1, mounted elsewhere": (version_1("/a", {"a": 500_000}, mount="sys/my groups"), 5),
}


@pytest.mark.parametrize("name", MACHINES)
def test_the_default_is_the_physical_cores_within_every_quota(name, tmp_path):
    files, expected = MACHINES[name]
    assert int(run(MOCK_MACHINE, PRINT_THREADS, **machine(tmp_path, files))) == expected


@pytest.mark.parametrize("first", ["", "import torch"], ids=["alone", "after PyTorch"])
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "cores"}])
def test_binding_threads_does_not_change_their_count(binding, first):
    unbound = run(PRINT_THREADS, OMP_NUM_THREADS="")
    assert run(first, PRINT_THREADS, OMP_NUM_THREADS="", **binding) == unbound


def test_openmps_own_limits_hold():
    one_place = f"{{{min(os.sched_getaffinity(0))}}}"
    assert run(PRINT_THREADS, OMP_NUM_THREADS="", OMP_PLACES=one_place) == "1"
    assert run(PRINT_THREADS, OMP_NUM_THREADS="", OMP_PROC_BIND="master") == "1"
    assert run(PRINT_THREADS, OMP_NUM_THREADS="8", OMP_THREAD_LIMIT="3") == "3"


@pytest.mark.parametrize("order", ["threadpoolctl, fastcls", "fastcls, threadpoolctl"])
def test_threadpoolctl_limits_the_threads(order):
    script = f"""
    import os
    import {order}

    def threads_started():
        before = len(os.listdir("/proc/self/task"))
        fastcls.ones(300, 300) @ fastcls.ones(300, 300)
        return len(os.listdir("/proc/self/task")) - before

    with threadpoolctl.threadpool_limits(1):
        print(fastcls.get_num_threads(), threads_started())
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        print(fastcls.get_num_threads(), threads_started())
    print([pool["internal_api"] for pool in threadpoolctl.threadpool_info()].count("fastcls"))
    """
    assert run(script, OMP_NUM_THREADS="3").splitlines() == ["1 0", "3 2", "1"]


MEMORY = """
import resource
import numpy as np
import fastcls as torch

def megabytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) // 1024

def allow(more, limit=resource.RLIMIT_AS, field="VmSize"):
    resource.setrlimit(limit, ((megabytes(field) + more) << 20, resource.RLIM_INFINITY))

def tensor(size):
    return torch.empty(size << 20, dtype=torch.uint8)

def fill_cache():
    return len([tensor(10) for _ in range(30)])
"""


@pytest.mark.parametrize("limit", ["", "resource.RLIMIT_DATA, 'VmData'"], ids=["-v", "-d"])
@pytest.mark.parametrize(
    "allocation", ["tensor(390)", "np.empty(340 << 20, np.uint8)", "bytes(340 << 20)"]
)
def test_freed_tensors_make_room_under_a_ulimit(allocation, limit):
    script = f"allow(400, {limit}); fill_cache(); print(len({allocation}) >> 20)"
    assert int(run(MEMORY, script, OMP_NUM_THREADS="1")) >= 340


def test_a_limit_that_comes_after_the_cache_has_filled():
    script = """
    fill_cache()
    allow(10)
    kept = tensor(300)
    try:
        tensor(300)
    except MemoryError as error:
        print(error)
    """
    assert run(MEMORY, script, OMP_NUM_THREADS="1").startswith("cannot allocate 0.3146 GB")


@pytest.mark.parametrize(("limit", "least", "most"), [("max", 300, 400), (400 << 20, 30, 55)])
def test_the_cache_takes_an_eighth_of_a_containers_memory(limit, least, most, tmp_path):
    script = """
    builtins.open = real_open
    before = megabytes("VmSize")
    fill_cache()
    print(megabytes("VmSize") - before)
    """
    files = version_2("/a/b", {"a": limit, "a/b": "max"}, "memory.max")
    assert least <= int(run(MOCK_MACHINE, MEMORY, script, **machine(tmp_path, files))) <= most


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") < 8e9, reason="memory")
def test_the_cache_grows_only_for_buffers_that_are_needed_again(tmp_path):
    script = """
    builtins.open = real_open
    before = megabytes("VmSize")
    for _ in range(3):
        len([tensor(60) for _ in range(12)])
        print(megabytes("VmSize") - before)
    torch.empty_cache()
    len([tensor(60) for _ in range(12)])
    print(megabytes("VmSize") - before)
    """
    files = version_2("/a", {"a": "max"}, "memory.max")
    held = run(MOCK_MACHINE, MEMORY, script, **machine(tmp_path, files))
    once, twice, thrice, emptied = map(int, held.split())
    assert max(once, emptied) <= 520
    assert 720 <= twice <= thrice <= 780
