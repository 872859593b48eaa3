"""The commands and their flags. Each imports its work only when it runs, so `--help` is quick."""

import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import fastcls
from fastcls.cli.options import ColumnOptions, Dates, Decimal, FileOptions, Kind, Spellings

app = typer.Typer(
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def run(arguments: Sequence[str] | None) -> int:
    """Run one command and return its exit status. Errors are left to the caller."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    command = typer.main.get_command(app)
    try:
        with command.make_context("fastcls", arguments or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as done:
        return done.exit_code
    return 0


@contextmanager
def _loading() -> Iterator[None]:
    """Keep the cycle collector off what imports make, now and at exit: it all lives to the end."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _column(help: str, metavar: str | None = "COLUMNS") -> Any:
    return typer.Option(help=help, metavar=metavar)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fastcls {fastcls.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train a classifier on a file, predict with it, and see how good it is."""


Data = Annotated[
    str,
    typer.Argument(metavar="DATA", help="CSV, TSV, gzip, Parquet or xlsx; - is standard input."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")]


def _file_options(
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether a row names the columns.")
    ] = None,
    encoding: Annotated[
        str, typer.Option(help="The text encoding, such as cp1252.", metavar="NAME")
    ] = "utf-8",
    sheet: Annotated[
        str | None, typer.Option(help="The sheet of a workbook.", metavar="NAME")
    ] = None,
    quotes: Annotated[
        bool | None, typer.Option("--quotes/--no-quotes", help="Whether quotes enclose cells.")
    ] = None,
    skip_ragged: Annotated[
        bool, typer.Option("--skip-ragged", help="Leave out rows with too few or too many cells.")
    ] = False,
    decimal: Annotated[
        Decimal | None, typer.Option(help="The decimal mark, where 1,234 is unclear.")
    ] = None,
    dates: Annotated[
        Dates | None, typer.Option(help="The order, where 01/02/2024 is unclear.")
    ] = None,
    first_year: Annotated[
        int | None,
        typer.Option(min=1700, max=2100, metavar="YEAR", help="The earliest that 1/31/50 can be."),
    ] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(help="A value that means missing. Repeatable.", metavar="VALUE"),
    ] = None,
) -> FileOptions:
    return FileOptions(
        header, encoding, sheet, quotes, skip_ragged, decimal, dates, first_year, missing or []
    )


def _reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of `_file_options` in place of its first parameter."""
    own = list(inspect.signature(command).parameters.values())[1:]
    shared = inspect.signature(_file_options).parameters

    @functools.wraps(command)
    def with_flags(**values: Any) -> None:
        file = _file_options(**{name: values.pop(name) for name in shared})
        command(file, **values)

    parameters = [*own, *shared.values()]
    with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags


@app.command()
@_reads_a_file
def train(
    file: FileOptions,
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write.")
    ],
    target: Annotated[
        str | None,
        typer.Option(
            "--target",
            "-t",
            metavar="COLUMN",
            help="The column to predict. With --no-header: a number from 1, or else the last.",
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="One seed gives one model.")
    ] = 0,
    kind: Annotated[
        Kind | None,
        typer.Option(help="The model. A sequence is of characters; tokens are between spaces."),
    ] = None,
    numeric: Annotated[list[str] | None, _column("Numbers; other cells are missing.")] = None,
    categorical: Annotated[list[str] | None, _column("Categories, even if numbers.")] = None,
    ordinal: Annotated[
        list[str] | None, _column("Ranks, such as size=small,medium,big.", "COLUMN=ORDER")
    ] = None,
    text: Annotated[list[str] | None, _column("Free text.")] = None,
    drop: Annotated[list[str] | None, _column("Not to be used.")] = None,
    spellings: Annotated[Spellings | None, _column("Whether a and A are one value.", None)] = None,
) -> None:
    """Learn to predict one column of a file from the others."""
    with _loading():
        from fastcls.cli.train import train

    lists = [names or [] for names in (numeric, categorical, ordinal, text, drop)]
    train(data, output, file, ColumnOptions(target, kind, spellings, *lists), seed)


@app.command()
@_reads_a_file
def predict(
    file: FileOptions,
    model: ModelFile,
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Instead of standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Columns to copy to the output.")
    ] = None,
) -> None:
    """Write each row's predicted class and its probabilities, as CSV."""
    with _loading():
        from fastcls.cli.predict import predict

    predict(model, data, None if output == Path("-") else output, file, keep or [])


@app.command()
@_reads_a_file
def evaluate(
    file: FileOptions,
    model: ModelFile,
    data: Data,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
) -> None:
    """Compare a model's predictions with the labels in a file."""
    with _loading():
        from fastcls.cli.evaluate import evaluate

    evaluate(model, data, file, report, json)


@app.command()
def info(
    model: Annotated[
        Path | None, typer.Argument(metavar="[MODEL]", help="A file that train wrote.")
    ] = None,
) -> None:
    """Describe a model or, without one, this build of fastcls."""
    if model is None:
        from fastcls.runtime import show_config

        show_config()
    else:
        with _loading():
            from fastcls.cli.info import info

        info(model)


@app.command()
def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where its files go.")
    ] = Path("fastcls-demo"),
) -> None:
    """Train, evaluate and write a report on bundled digits."""
    with _loading():
        from fastcls.cli.demo import demo

    demo(output, run)
