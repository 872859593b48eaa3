"""`python -m fastcls.interop.torch` behaves as `python` does, with the routes enabled."""

import os
import platform
import subprocess
import sys
import venv

import pytest

pytest.importorskip("torch")

LAUNCHER = ["-m", "fastcls.interop.torch"]
DESCRIBE = """
import sys
print(sys.argv, sys.path, __name__, __spec__ and __spec__.name, "torch" in sys.modules)
print(getattr(sys.modules.get("sitecustomize"), "own", None), input(), sys.flags.optimize)
"""
TRAIN = """
import multiprocessing, os, sys
os.environ["OMP_NUM_THREADS"] = "1"
from fastcls.interop.torch import THRESHOLDS  # which is the first to import torch
import torch

def is_routed():
    return torch.nn.GRU(2, 2)(torch.ones(2, 1, 2))[0].grad_fn.name() == "KernelBackward"

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(torch.get_num_threads(), is_routed(), pool.apply(is_routed))
    torch.nn.Linear(64, 64)(torch.ones(64, 64)).sin().sum().backward()
    sys.exit(3)
"""
FREE = """
import ctypes, os, torch
from fastcls.interop.torch import disable, enable

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
start = libc.sbrk(0)

def has_grown():
    return libc.sbrk(0) - start > 2**26

def keeps_memory():
    for block in [libc.malloc(2**24) for _ in range(8)]:
        libc.free(ctypes.c_void_p(block))
    return has_grown()

seen = [keeps_memory()]
disable()
seen += [has_grown(), keeps_memory()]
enable()
seen += [keeps_memory()]
disable()
os.environ["MALLOC_TRIM_THRESHOLD_"] = "1000000"
enable()
print(*seen, keeps_memory())
"""


def python(folder, *arguments):
    paths = [str(folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "2"},
        input="typed\n",
        capture_output=True,
        text=True,
        timeout=300,
    )
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["program.py", "--report", "-m", "a b"],
        ["-m", "program", "--help"],
        ["-O", "-c", DESCRIBE + "sys.exit('message')", "x"],
        ["-c", "def fail(): 1 / 0\nfail()"],
        ["-c", "import os; os.kill(os.getpid(), 15)"],
        ["missing.py"],
    ],
)
def test_it_runs_a_program_as_python_does(tmp_path, arguments):
    (tmp_path / "program.py").write_text(DESCRIBE)
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("own = True")
    assert python(tmp_path, *LAUNCHER, *arguments) == python(tmp_path, *arguments)


def test_it_routes_the_program_and_its_children_and_reports(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    status, output, report = python(tmp_path, *LAUNCHER, "--report", "train.py")
    assert (status, output) == (3, "1 True True\n"), report
    rows = {tuple(line.split()[:3]) for line in report.splitlines()}
    assert ("gru.input", "fastcls", "1") in rows
    assert ("addmm", "fastcls", "1") in rows and ("sin", "PyTorch", "1") in rows
    assert ("addmm", "PyTorch", "1") not in rows and report.startswith("fastcls: ")
    assert report.count("everything else") == 1


def test_it_explains_itself(tmp_path):
    status, _, message = python(tmp_path, *LAUNCHER)
    assert status == 2 and "usage: python -m fastcls.interop.torch" in message
    for options in (["-I"], ["-X", "utf8", "-uE"]):
        status, _, message = python(tmp_path, *LAUNCHER, *options, "program.py")
        assert status == 1 and "-I" in message


@pytest.mark.parametrize(
    "launch", [["-Wignore", "-Om", LAUNCHER[1]], ["-O", "-W", "ignore", "".join(LAUNCHER)]]
)
def test_pythons_own_options_carry_over(tmp_path, launch):
    code = "import sys; print(sys.flags.optimize, sys.warnoptions[-1], sys.argv)"
    assert python(tmp_path, *launch, "-c", code, "-I") == (0, "1 ignore ['-c', '-I']\n", "")


def test_another_installations_python_is_left_alone(tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    (tmp_path / "torch.py").write_text("")
    (tmp_path / "fastcls.py").write_text("raise ImportError('built for another Python')")
    child = ["other/bin/python", "-c", "import torch; print('ran')"]
    code = f"import subprocess; subprocess.run({child}, cwd={str(tmp_path)!r})"
    (tmp_path / "start").mkdir()
    assert python(tmp_path / "start", *LAUNCHER, "-c", code) == (0, "ran\n", "")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's malloc is changed")
@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer has its own malloc")
def test_freed_memory_is_kept_until_disable(tmp_path):
    assert python(tmp_path, *LAUNCHER, "-c", FREE) == (0, "True False False True False\n", "")
