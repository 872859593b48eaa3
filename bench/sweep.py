"""Time seeded random shapes, to find the cliffs that a list of round sizes would hide."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import islice

from bench import cli, shapes, tables
from bench.arena import QUICK, Arena, Pace
from bench.records import Row, Settings
from bench.workloads.base import Workload

GLANCE = Pace(warm_up=0.12, turn=0.012, rounds=5, fewest_rounds=3)

# A case that seems to be below this speed-up is timed again, over several runs in new processes:
# where a process's buffers happen to fall can cost it 10% in every round.
SUSPECT = 1.1
RETIMING_RUNS = 3


def _parser() -> ArgumentParser:
    parser = cli.make_parser("bench.sweep", __doc__)
    parser.add_argument(
        "families",
        nargs="*",
        default=list(shapes.FAMILIES),
        metavar="FAMILY",
        help=f"default: all of {', '.join(shapes.FAMILIES)}",
    )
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


def retime_suspects(cases: Sequence[tuple[Row, Workload]], settings: Settings) -> None:
    suspects = [(row, work) for row, work in cases if not row.failure and row.speedup() < SUSPECT]
    if not suspects:
        return
    for row, _ in suspects:
        row.runs.clear()  # the glance is biased, since the row was picked for how it came out
    for _ in range(RETIMING_RUNS):
        with Arena(settings) as arena:
            for row, workload in suspects:
                cli.progress(f"again: {row.name}")
                arena.measure(row, workload, QUICK)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.families if name not in shapes.FAMILIES]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(shapes.FAMILIES)}")
    cases = [
        (Row(family, str(workload), threads), workload)
        for family in arguments.families
        for workload, threads in islice(
            shapes.draw(family, arguments.seed, arguments.threads), arguments.count
        )
        if arguments.match in str(workload)
    ]
    if not cases:
        parser.error(f"no case of this seed contains {arguments.match!r}")

    results = cli.begin(parser, arguments)
    with Arena(results.settings) as arena:
        results.libraries = arena.describe()
        for number, (row, workload) in enumerate(cases, start=1):
            cli.progress(f"{number} of {len(cases)}: {row.name}")
            arena.measure(row, workload, GLANCE)
            results.rows.append(row)
    retime_suspects(cases, results.settings)
    worst = tables.worst(results.rows, arguments.subject, arguments.worst)
    return cli.finish(results, [worst, tables.families(results)], arguments.json)


if __name__ == "__main__":
    sys.exit(main())
