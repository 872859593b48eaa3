"""Time seeded random shapes, to find the cliffs that a list of round sizes would hide."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from bench import cli, shapes, tables
from bench.arena import QUICK, Arena, Pace
from bench.catalog import Metric
from bench.contestants import MODEL_PEERS
from bench.records import Row, Settings
from bench.workloads.base import Workload

GLANCE = Pace(warm_up=0.12, turn=0.012, rounds=5, fewest_rounds=3)
MODEL_GLANCE = Pace(warm_up=0.1, turn=0.04, rounds=5, fewest_rounds=4)

# A case that seems to be below this speed-up is timed again, over several runs in new processes:
# where a process's buffers happen to fall can cost it 10% in every round.
SUSPECT = 1.1
RETIMING_RUNS = 3


def _parser() -> ArgumentParser:
    parser = cli.make_parser("bench.sweep", __doc__)
    parser.add_argument(
        "families",
        nargs="*",
        metavar="FAMILY",
        help=f"of {', '.join(shapes.FAMILIES)}; "
        f"with --models, of {', '.join(shapes.MODEL_FAMILIES)}; default: all",
    )
    parser.add_argument(
        "--models", action="store_true", help="time whole models, beside PyTorch at its best"
    )
    cli.add_bfloat16_option(parser)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--count", type=cli.positive, default=30, metavar="N", help="cases a family; default: 30"
    )
    parser.add_argument(
        "--match", default="", metavar="TEXT", help="time only the cases whose name contains this"
    )
    parser.add_argument(
        "--worst", type=cli.positive, default=15, metavar="N", help="cases to print; default: 15"
    )
    return parser


def retime_suspects(
    cases: Sequence[tuple[Row, Workload]], settings: Settings, peers: Sequence[str] = ()
) -> None:
    suspects = [(row, work) for row, work in cases if not row.failure and row.speedup() < SUSPECT]
    if not suspects:
        return
    for row, _ in suspects:
        row.runs.clear()  # the glance is biased, since the row was picked for how it came out
    for _ in range(RETIMING_RUNS):
        with Arena(settings, peers) as arena:
            for row, workload in suspects:
                cli.progress(f"again: {row.name}")
                arena.measure(row, workload, QUICK, peers)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    families = shapes.MODEL_FAMILIES if arguments.models else list(shapes.FAMILIES)
    metric, peers = (Metric.OVER_BEST, MODEL_PEERS) if arguments.models else (Metric.SPEEDUP, ())
    if unknown := [name for name in arguments.families if name not in families]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(families)}")
    if arguments.bfloat16 and not arguments.models:
        parser.error("--bfloat16 is for whole models; add --models")
    cases = [
        (
            Row(family, str(workload), threads, metric=metric),
            replace(workload, bfloat16=arguments.bfloat16),
        )
        for family in arguments.families or families
        for workload, threads in islice(
            shapes.draw(family, arguments.seed, arguments.threads), arguments.count
        )
        if arguments.match in str(workload)
    ]
    if not cases:
        parser.error(f"no case of this seed contains {arguments.match!r}")

    results = cli.begin(parser, arguments)
    with Arena(results.settings, peers) as arena:
        results.libraries = arena.describe()
        for number, (row, workload) in enumerate(cases, start=1):
            cli.progress(f"{number} of {len(cases)}: {row.name}")
            arena.measure(row, workload, MODEL_GLANCE if arguments.models else GLANCE, peers)
            results.rows.append(row)
    retime_suspects(cases, results.settings, peers)
    worst = tables.worst(results.rows, arguments.subject, arguments.worst)
    return cli.finish(results, [worst, tables.families(results)], arguments.json)


if __name__ == "__main__":
    sys.exit(main())
