"""Training while the cores are shared, and how soon Ctrl-C is heard: `python -m bench.contention`.

Each line gives the time with the default threads over the time with one thread, in the same
setting. Above 1.5, spinning threads are getting in each other's way.
"""

import os
import statistics
import subprocess
import sys

_IMPORTS = {
    "never": "import fastcls",
    "before": "import torch, fastcls",
    "after": "import fastcls, torch",
}
_TRAINING = """
import sys, time, numpy as np
from fastcls import nn
if int(sys.argv[1]):
    fastcls.set_num_threads(int(sys.argv[1]))
model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
optimizer, loss = fastcls.optim.Adam(model.parameters()), nn.CrossEntropyLoss()
x, y, other = fastcls.randn(128, 256), fastcls.randint(10, (128,)), np.ones((200, 200), "f4")
print(flush=True)
input()
start = time.perf_counter()
for _ in range(4000):
    optimizer.zero_grad()
    loss(model(x), y).backward()
    optimizer.step()
    if sys.argv[2] == "numpy":
        other @ other
print(time.perf_counter() - start)
"""
_INTERRUPTED = """
import signal, time, fastcls
layer, x = fastcls.nn.LSTM(1024, 1024), fastcls.ones(2000, 32, 1024)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.5)
start = time.perf_counter()
try:
    layer(x)
except KeyboardInterrupt:
    print(time.perf_counter() - start - 0.5)
"""


def _seconds(imports: str, processes: int, threads: int, between: str) -> float:
    command = [sys.executable, "-c", imports + _TRAINING, str(threads), between]
    pipes = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for _ in range(processes)
    ]
    streams = [(pipe.stdin, pipe.stdout) for pipe in pipes if pipe.stdin and pipe.stdout]
    for _, ready in streams:
        ready.readline()
    for start, _ in streams:
        print(file=start, flush=True)
    return statistics.mean(float(pipe.communicate()[0]) for pipe in pipes)


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    settings = {f"{cores} processes": (cores, "nothing"), "between NumPy products": (1, "numpy")}
    for setting, (processes, between) in settings.items():
        for when, imports in _IMPORTS.items():
            default, one = (_seconds(imports, processes, threads, between) for threads in (0, 1))
            print(f"{setting}, PyTorch imported {when}: {default / one:.2f}")
    delay = float(subprocess.check_output([sys.executable, "-c", _INTERRUPTED], text=True))
    print(f"Ctrl-C during a long call is heard after {delay * 1000:.0f} ms")


if __name__ == "__main__":
    main()
