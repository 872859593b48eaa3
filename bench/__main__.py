"""Check fastcls against PyTorch, time both, and compare with the targets."""

import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator

from bench import catalog, cli, tables
from bench.arena import FULL, LONG_CALLS, QUICK, Arena
from bench.catalog import Metric
from bench.contestants import MODEL_PEERS, PEERS
from bench.records import Results, Row


def _peer_names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in PEERS]:
        raise ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(PEERS)}")
    return names


def _parser() -> ArgumentParser:
    parser = cli.make_parser("bench", __doc__)
    parser.add_argument(
        "filters",
        nargs="*",
        default=["training"],
        metavar="NAME",
        help=f"a group ({', '.join(catalog.GROUPS)}), all, or part of a name; default: training",
    )
    parser.add_argument("--list", action="store_true", help="show the rows, and time nothing")
    cli.add_bfloat16_option(parser)
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    parser.add_argument(
        "--memory", action="store_true", help="also measure the peak memory of each training row"
    )
    parser.add_argument(
        "--runs",
        type=cli.positive,
        default=1,
        metavar="N",
        help="pool the rounds of N runs, each in new processes",
    )
    parser.add_argument(
        "--peers",
        type=_peer_names,
        default=[],
        metavar=",".join(PEERS),
        help="more libraries to time beside PyTorch",
    )
    return parser


def _sections(results: Results) -> Iterator[str]:
    for group, rows in results.groups().items():
        yield f"{group}: {rows[0].metric}"
        yield tables.targets(rows, results.settings.subject)
        yield tables.summary(rows)
        yield tables.memory(rows, results.settings.subject)


def main() -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    try:
        cases = catalog.select(arguments.filters)
        if arguments.bfloat16:
            cases = [(group, catalog.in_bfloat16(case)) for group, case in cases]
    except ValueError as error:
        parser.error(str(error))
    if arguments.list:
        for group, case in cases:
            print(f"{group:9}{case.name:36}{case.workload}")
        return 0

    cli.require(parser, (PEERS[name].module for name in arguments.peers))
    results = cli.begin(parser, arguments)
    for group, case in cases:
        # The speed-up targets are for the best instruction set. On any other, the target is parity.
        parity = arguments.isa != "native" and case.metric in (Metric.SPEEDUP, Metric.OVER_BEST)
        limit = results.machine.limit(case.workload.cost())
        target = 1 if parity else case.target
        results.rows.append(Row(group, case.name, arguments.threads, target, case.metric, limit))

    peers = arguments.peers
    if any(case.metric is Metric.OVER_BEST for _, case in cases):
        peers = list(dict.fromkeys([*MODEL_PEERS, *peers]))
    for run in range(1, arguments.runs + 1):
        with Arena(results.settings, peers) as arena:
            results.libraries |= arena.describe()
            for row, (group, case) in zip(results.rows, cases, strict=True):
                cli.progress(f"run {run} of {arguments.runs}: {case.name}")
                pace = LONG_CALLS if case.metric is Metric.OVER_BEST else FULL
                arena.measure(row, case.workload, QUICK if arguments.quick else pace, peers)
                if case.metric is Metric.MEGABYTES or (arguments.memory and group == "training"):
                    arena.measure_memory(row, case.workload)
    return cli.finish(results, _sections(results), arguments.json)


if __name__ == "__main__":
    sys.exit(main())
