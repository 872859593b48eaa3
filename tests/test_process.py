"""The library as a part of a process: threads, forks, signals, flags and memory."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ISAS, threads

import fastcls
from fastcls import nn

TRAIN = """
import fastcls as torch
from fastcls import nn

def train():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(300, 200), nn.Dropout(), nn.Linear(200, 9))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(5):
        optimizer.zero_grad()
        nn.CrossEntropyLoss()(model(torch.randn(256, 300)), torch.randint(9, (256,))).backward()
        optimizer.step()
    return hash(tuple(model[0].weight.flatten().tolist()))
"""


def run(*parts, check=True, **environment):
    code = "\n".join(map(textwrap.dedent, parts))
    variables = {**os.environ, "OMP_NUM_THREADS": "2", **environment}
    result = subprocess.run(
        [sys.executable, "-c", code], env=variables, capture_output=True, text=True, timeout=120
    )
    assert not check or result.returncode == 0, result.stderr
    return result.stdout.strip() if check else result.stderr


def test_one_seed_gives_the_same_bits_in_every_process():
    assert len({run(TRAIN, "print(train())", OMP_NUM_THREADS=count) for count in "125"}) == 1


@pytest.mark.parametrize("first", ["", "import torch as _"], ids=["alone", "after PyTorch"])
def test_a_forked_child_trains_as_its_parent_did(first):
    script = """
    import multiprocessing
    expected = train()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(train) == expected == train())
    """
    assert run(first, TRAIN, script) == "True"


def test_concurrent_calls_are_right():
    layers = [nn.GRU(32, 64) for _ in range(4)]
    x = fastcls.randn(30, 64, 32)

    def gradient(layer):
        return [
            fastcls.autograd.grad(layer(x)[0].sum(), layer.weight_hh_l0)[0].numpy().tobytes()
            for _ in range(5)
        ]

    with threads(2), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gradient, layers)) == list(map(gradient, layers))


@pytest.mark.skipif(sys.platform != "linux", reason="counts the threads in /proc")
def test_threads_that_call_at_once_do_not_each_start_a_team():
    script = """
    import os, threading
    import fastcls as torch
    x = torch.randn(400, 400)
    expected, same, counts = x @ x, [], []
    before = len(os.listdir("/proc/self/task"))
    count = lambda: counts.append(len(os.listdir("/proc/self/task")) - before - 16)
    start, end = threading.Barrier(16), threading.Barrier(16, count)

    def serve():
        start.wait()
        for _ in range(5):
            same.append(torch.equal(x @ x, expected))
        end.wait()

    servers = [threading.Thread(target=serve) for _ in range(16)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, servers))
    print(sum(same), *counts)
    """
    same, workers = map(int, run(script, OMP_NUM_THREADS="4").split())
    assert same == 16 * 5
    assert workers <= 16  # A team for each would make 48. Those that finish last may have one.


def test_subnormals_survive_in_python_and_numpy():
    with threads(2):
        nn.Linear(500, 500)(fastcls.randn(500, 500)).sigmoid()
        with pytest.raises(IndexError):
            nn.functional.one_hot(np.arange(100_000), 2)
    assert sys.float_info.min / 4 > 0
    assert (np.full(99, 1e-38, np.float32) / 100).all()


@pytest.mark.parametrize(
    "call",
    [
        "torch.zeros(1, 1).expand(9000, 90_000) @ torch.zeros(1, 1).expand(90_000, 9000)",
        "gru(torch.zeros(20_000, 1, 1))",
    ],
)
def test_ctrl_c_stops_a_long_call_and_leaves_the_model_usable(call):
    script = f"""
    import signal
    import fastcls as torch
    gru = torch.nn.GRU(1, 1500)
    before = gru(torch.ones(2, 1, 1))[0]
    ticks = []

    def tick(*_):  # a call that did not look for signals would see all of them as one, at its end
        ticks.append(1)
        if len(ticks) == 3:
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    try:
        {call}
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(torch.equal(gru(torch.ones(2, 1, 1))[0], before))
    """
    assert run(script) == "True"


@pytest.mark.parametrize(
    "call",
    [
        "x @ x",
        "torch.zeros(1, 1).expand(9000, 90_000) @ torch.zeros(1, 1).expand(90_000, 9000)",
        "torch.nn.GRU(1, 500)(torch.zeros(20_000, 1, 1))",
        "torch._core.copy(np.zeros((900, 900), np.float16), np.zeros(1))",
    ],
    ids=["as a call ends", "polling among threads", "polling between steps", "inside NumPy"],
)
def test_python_exits_cleanly_while_daemon_threads_are_in_calls(call):
    script = f"""
    import sys, threading, time
    import numpy as np
    import fastcls as torch

    def serve(x):
        while True:
            {call}

    class SlowExit:  # gives the threads time to ask for the GIL while the interpreter exits
        def __del__(self, sleep=time.sleep, write=sys.stdout.write):
            sleep(0.5)
            write("finalized")

    sys.modules["slow_exit"] = SlowExit()
    for _ in range(2):
        threading.Thread(target=serve, args=[torch.ones(500, 500)], daemon=True).start()
    time.sleep(0.3)
    """
    assert run(script, PYTHONUNBUFFERED="1") == "finalized"


def test_memory_is_flat_over_many_steps_of_varying_shapes():
    script = """
    import resource
    import numpy as np
    import fastcls as torch
    table, head = torch.nn.EmbeddingBag(500, 16), torch.nn.Linear(16, 5)
    optimizer = torch.optim.SGD([*table.parameters(), *head.parameters()])
    rng = np.random.default_rng(0)
    ids, labels = rng.integers(0, 500, (300, 4)), rng.integers(0, 5, 300)
    for steps in (10_000, 90_000):
        for rows in rng.integers(1, 300, steps).tolist():
            optimizer.zero_grad()
            torch.nn.CrossEntropyLoss()(head(table(ids[:rows]).mul_(2)), labels[:rows]).backward()
            optimizer.step()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    """
    early, late = map(int, run(script).split())
    assert late < early * 1.05


def test_the_instruction_set_and_threads_follow_the_environment():
    show = "import fastcls; fastcls.show_config()"
    lines = run(show, FASTCLS_ISA="baseline", OMP_NUM_THREADS="3").splitlines()
    assert {"isa: baseline", "threads: 3"} <= set(lines)
    assert f"isa: {ISAS[-1]}" in run(show, FASTCLS_ISA="").splitlines()
    assert "FASTCLS_ISA: instruction set 'mmx' is not available" in run(
        show, check=False, FASTCLS_ISA="mmx"
    )


def test_import_loads_no_optional_package():
    loaded = run("import sys, fastcls; print(*sys.modules)").split()
    optional = {
        "torch",
        "pandas",
        "sklearn",
        "threadpoolctl",
        "tqdm",
        "safetensors",
        "numpy.random",
    }
    assert not optional & set(loaded)
