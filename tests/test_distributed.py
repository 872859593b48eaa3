"""Jobs of several ranks on this machine. MPI never starts in the test process itself."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import fastcls
from fastcls.machine import usable_cores

TESTS = Path(__file__).parent
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent)
# -iface holds only the launcher to loopback; these hold the two transports of MPICH.
LOOPBACK = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}

pytestmark = pytest.mark.skipif(
    not (MPIEXEC and find_spec("mpi4py")), reason="needs the mpi4py and mpich packages"
)


def launch(ranks, *arguments, threads="1"):
    command = [MPIEXEC, "-iface", "lo", "-n", ranks, sys.executable, *arguments]
    environment = os.environ | LOOPBACK | {"MPIEXEC_TIMEOUT": "60", "OMP_NUM_THREADS": threads}
    return subprocess.run(
        list(map(str, command)),
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=90,
    )


@pytest.fixture
def job(tmp_path):
    script = TESTS / "distributed_cases.py"
    return lambda case, ranks, **options: launch(ranks, script, tmp_path, case, **options)


@pytest.mark.parametrize(
    ("case", "ranks"),
    [
        ("joined_batches", 1),
        ("joined_batches", 2),
        ("joined_batches", 3),
        ("gradients_of_any_form", 3),
        ("once_a_step", 2),
        ("start_from_rank_0", 2),
        ("own_communicator", 3),
        ("shards", 2),
        ("fair_shards", 3),
        ("whole_set_figures", 3),
        ("large_messages", 2),
        ("other_number_of_ranks", 2),
        ("stop_together", 2),
        ("own_seeds", 2),
    ],
)
def test_case(job, case, ranks):
    result = job(case, ranks)
    assert result.returncode == 0, result.stderr


def test_ranks_share_the_cores(job):
    assert job("threads", 2, threads="").stdout.split() == [str(max(1, usable_cores() // 2))] * 2


@pytest.mark.parametrize(
    ("case", "messages"),
    [
        ("exception", ["rank 1 of 2 failed", "ValueError", "a broken row"]),
        ("exit_call", ["out of data", "rank 0 is averaging gradients, but rank 1 has exited"]),
    ],
)
def test_a_failure_on_one_rank_ends_the_job_and_leaves_a_checkpoint(job, tmp_path, case, messages):
    result = job(case, 2)
    assert result.returncode != 0
    assert all(message in result.stderr for message in messages), result.stderr
    assert fastcls.load(tmp_path / "run.ckpt")["history"]["step"] == [3, 6]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("exit_at_start", "rank 1 has exited"),
        ("unequal_steps", "is averaging a metric"),
        ("checkpoint_on_one_machine", "rank 0 finds a checkpoint, but rank 1 does not"),
    ],
)
def test_ranks_that_disagree_get_an_error_and_do_not_hang(job, case, message):
    result = job(case, 2)
    assert result.returncode != 0
    assert message in result.stderr


def test_example(tmp_path):
    result = launch(2, TESTS.parent / "examples" / "train_with_mpi.py", "--save", tmp_path / "m")
    assert result.returncode == 0, result.stderr
    (line,) = result.stdout.splitlines()
    assert line.startswith("ranks: 2,") and float(line.split()[-1]) > 0.9
    assert "0.weight" in fastcls.load(tmp_path / "m")
