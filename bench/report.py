"""Write the performance page and its chart from saved results."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from bench import chart, tables
from bench.check import BFLOAT16_TOLERANCE, TOLERANCES
from bench.paths import DOCS, PACKAGE, RESULTS
from bench.records import NOISE, Results, measured

CHART = "images/speedup.svg"

# The command that makes each file. The page needs the first, and shows each other one that exists.
COMMANDS = {
    "models": "python -m bench training prediction --memory --peers huge_pages,compile,jax",
    "sizes": "python -m bench.sweep --models --count 5",
    "bfloat16": "python -m bench training --bfloat16 --peers huge_pages",
    "bfloat16_sizes": "python -m bench.sweep --models --count 3 --bfloat16",
    "core": "python -m bench core --quick --peers tuned,huge_pages,compile,jax,numpy",
    "parts": "python -m bench matmul memory overhead rest",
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


def _page(results: dict[str, Results | None]) -> str:
    environment = Environment(
        loader=FileSystemLoader(PACKAGE),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("performance.md.jinja").render(
        **results,
        chart=CHART,
        tables=tables,
        measured=measured,
        tolerances=TOLERANCES,
        bfloat16_tolerance=BFLOAT16_TOLERANCE,
        noise=NOISE,
    )


def main() -> None:
    parser = ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS, help="default: bench/results")
    parser.add_argument("--docs", type=Path, default=DOCS, help="default: docs")
    arguments = parser.parse_args()

    results = {name: _load(name, arguments.results) for name in COMMANDS}
    models = results["models"]
    if models is None or set(models.groups()) != {"training", "prediction"}:
        sys.exit("the page needs a models.json with the training and prediction rows")
    subtitle = f"{models.machine.processor}, float32, threads: {models.settings.threads}"
    chart.draw(measured(models.rows), subtitle, arguments.docs / CHART)
    page = arguments.docs / "performance.md"
    page.write_text(_page(results), encoding="utf-8")
    print(f"wrote {page} and {arguments.docs / CHART}")


if __name__ == "__main__":
    main()
