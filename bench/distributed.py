"""Time training steps on one MPI rank and on several, each of one thread, on this machine."""

import json
import os
import subprocess
import sys
from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from statistics import median
from time import perf_counter

from bench import cli
from bench.paths import CHECKOUT
from bench.tables import figure
from bench.workloads.base import Library
from bench.workloads.models import ReluStep, SequenceStep

# The ranks divide each batch, so that every run does the same training.
MODELS: dict[str, ReluStep | SequenceStep] = {
    "Embedding 50,000x128, GRU 256, 100 steps, batch 256": SequenceStep(
        50_000, 128, 256, 20, steps=100, batch=256
    ),
    "784-512-512-10 network, batch 4,096": ReluStep((784, 512, 512, 10), 4096),
    "784-512-512-10 network, batch 256": ReluStep((784, 512, 512, 10), 256),
    "64-64-10 network, batch 64": ReluStep((64, 64, 10), 64),
}
WARM_UP_STEPS, FEWEST_STEPS, SECONDS = 3, 7, 0.4
LOOPBACK = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}


def _time_steps(workload: ReluStep | SequenceStep) -> tuple[float, float]:
    """Return the seconds of a step, and the bytes of gradient that one rank puts into it."""
    from fastcls.distributed import DistributedOptimizer, rank, world_size

    lib = Library("fastcls")
    model, (x, labels) = workload.model(lib), workload.inputs()
    own = slice(rank, None, world_size)
    x = lib.tensor(x[:, own] if isinstance(workload, SequenceStep) else x[own])
    labels = lib.tensor(labels[own])
    optimizer = DistributedOptimizer(lib.optimizer("Adam", model, workload.learning_rate))

    def step() -> float:
        start = perf_counter()
        optimizer.zero_grad()
        lib.F.cross_entropy(model(x), labels).backward()
        optimizer.step()
        return perf_counter() - start

    first = optimizer.average(min(step() for _ in range(WARM_UP_STEPS)))
    seconds = [step() for _ in range(max(FEWEST_STEPS, int(SECONDS / first)))]
    return median(seconds), optimizer.gradient_bytes / (WARM_UP_STEPS + len(seconds))


def _launch(ranks: int) -> list[list[float]]:
    mpiexec = [str(Path(sys.executable).with_name("mpiexec")), "-iface", "lo", "-n", str(ranks)]
    command = [*mpiexec, sys.executable, "-m", "bench.distributed", "--inside"]
    environment = {**os.environ, **LOOPBACK, "OMP_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "120"}
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT, env=environment, timeout=150))


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.distributed", description=__doc__)
    parser.add_argument("--ranks", type=cli.positive, default=2, metavar="N", help="default: 2")
    parser.add_argument("--runs", type=cli.positive, default=3, metavar="N", help="default: 3")
    parser.add_argument("--inside", action="store_true", help=SUPPRESS)
    arguments = parser.parse_args()
    cli.require(parser, ["mpi4py"])
    if arguments.inside:
        from fastcls.distributed import rank

        figures = [_time_steps(workload) for workload in MODELS.values()]
        if rank == 0:
            print(json.dumps(figures))
        return

    runs = [(_launch(1), _launch(arguments.ranks)) for _ in range(arguments.runs)]
    print(f"| Model | 1 rank, ms | {arguments.ranks} ranks, ms | Speed-up | MB a rank and step |")
    print("|---|--:|--:|--:|--:|")
    for i, name in enumerate(MODELS):
        pairs = [(alone[i][0], together[i][0]) for alone, together in runs]
        times = " | ".join(figure(1e3 * median(side)) for side in zip(*pairs, strict=True))
        speedup, megabytes = median(a / b for a, b in pairs), runs[0][1][i][1] / 1e6
        print(f"| {name} | {times} | {figure(speedup)}x | {figure(megabytes)} |")


if __name__ == "__main__":
    main()
