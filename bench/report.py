"""Write the performance page and its chart from saved results."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bench import chart, tables
from bench.check import TOLERANCES
from bench.contestants import PEERS
from bench.paths import DOCS, PACKAGE, RESULTS
from bench.records import NOISE, Results, mean_speedup, measured

CHART = "images/speedup.svg"

# The options that make each file. The page needs the first, and has a section for each other one.
COMMANDS = {
    "main": f"python -m bench all --runs 3 --peers {','.join(PEERS)}",
    "avx2": "python -m bench --isa avx2",
    "sweep": "python -m bench.sweep",
    "functions": "python -m bench.functions",
    "modules": "python -m bench.modules",
}


def _load(name: str, directory: Path) -> Results | None:
    path = directory / f"{name}.json"
    if not path.exists():
        print(f"no {path.name}; make it with: {COMMANDS[name]} --json {path}", file=sys.stderr)
        return None
    results = Results.load(path)
    if results.settings.subject != "fastcls":
        sys.exit(f"{path} times {results.settings.subject} against itself, not fastcls")
    return results


def _page(main: Results, others: dict[str, Results | None]) -> str:
    environment = Environment(
        loader=FileSystemLoader(PACKAGE),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("performance.md.jinja").render(
        main=main,
        **others,
        groups=main.groups(),
        chart=CHART,
        tables=tables,
        measured=measured,
        mean_speedup=mean_speedup,
        tolerances=TOLERANCES,
        noise=NOISE,
    )


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, help="default: bench/results")
    parser.add_argument("--docs", type=Path, default=DOCS, help="default: docs")
    arguments = parser.parse_args()

    others = {name: _load(name, arguments.results) for name in COMMANDS}
    results = others.pop("main")
    if results is None or not (core := measured(results.groups().get("core", []))):
        sys.exit("the page needs a main.json with the core rows")
    machine, threads = results.machine, results.settings.threads
    chart.draw(core, f"{machine.processor}, float32, threads: {threads}", arguments.docs / CHART)
    page = arguments.docs / "performance.md"
    page.write_text(_page(results, others), encoding="utf-8")
    print(f"wrote {page} and {arguments.docs / CHART}")


if __name__ == "__main__":
    main()
