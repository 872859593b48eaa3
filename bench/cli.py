"""What the benchmark and the sweep share on the command line."""

import shlex
import shutil
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from bench import tables
from bench.contestants import ISA_ENVIRONMENTS, SUBJECT, SUBJECTS
from bench.machine import Machine, usable_cores
from bench.records import Results, Settings


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def make_parser(module: str, description: str | None) -> ArgumentParser:
    parser = ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument(
        "--isa",
        choices=ISA_ENVIRONMENTS,
        default="native",
        help="hold fastcls and PyTorch to an instruction set",
    )
    parser.add_argument(
        "--threads", type=positive, default=usable_cores(), metavar="N", help="default: all cores"
    )
    parser.add_argument(
        "--subject",
        choices=SUBJECTS,
        default="fastcls",
        help="the library under test; torch, timed against itself, shows the machine's noise",
    )
    return parser


def add_bfloat16_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--bfloat16", action="store_true", help="run whole models under autocast in both libraries"
    )


def require(parser: ArgumentParser, modules: Iterable[str]) -> None:
    for module in modules:
        if find_spec(module) is None:
            parser.error(f"{module} is not installed in this environment")


def begin(parser: ArgumentParser, arguments: Namespace) -> Results:
    """Measure the machine, and return results that have no rows yet."""
    require(parser, ["torch", arguments.subject])
    settings = Settings(arguments.subject, arguments.isa, arguments.threads)
    command = f"{parser.prog} {shlex.join(sys.argv[1:])}".strip()
    return Results(command, settings, Machine.measure(settings.isa, settings.threads))


def progress(text: str) -> None:
    """Overwrite the terminal's last line."""
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(f"\r\033[K{text[:width]}", end="", file=sys.stderr, flush=True)


def finish(results: Results, sections: Iterable[str], path: Path | None) -> int:
    """Save and print the results, and return the exit status: 1 if a row failed."""
    progress("")
    if path:
        results.save(path)
    machine = results.machine
    header = (
        f"{tables.versions(results)}, threads: {results.settings.threads}\n"
        f"{machine.processor}: {machine.limits()}"
    )
    if "--bfloat16" in results.command and results.libraries[SUBJECT].get("bfloat16") == "False":
        header += (
            "\nfastcls ran in float32, since this processor does not gain from bfloat16.\n"
            "If it lacks the instructions, PyTorch emulates them and these ratios mean nothing."
        )
    print(header, *filter(None, sections), sep="\n\n", flush=True)
    failed = [row for row in results.rows if row.failure]
    for row in failed:
        print(f"\nFAILED {row.name}: {row.failure}", file=sys.stderr)
    return 1 if failed else 0
