"""The commands and their flags. Each imports its work only when it runs, so `--help` is quick."""

import functools
import gc
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import fastcls
from fastcls.cli.options import ClassWeight, ColumnFlags, Data, Kind, RuleFlags, TrainingFlags
from fastcls.data.options import CellOptions, Dates, Decimal, Spellings
from fastcls.extras import needs_extra
from fastcls.io.options import FileOptions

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


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one, of which typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            is_switch = getattr(option, "is_flag", False) and not option.secondary_opts
            if count > 1 and not (option.multiple or is_switch):
                names = " or ".join((*option.opts, *option.secondary_opts))
                ctx.fail(f"{names} is given {count} times, but takes one value")
        return super().parse_args(ctx, args)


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


ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved classifier.")]
TextColumn = Annotated[
    str | None, _column("The column that a model of texts or sequences reads.", "COLUMN")
]
Targets = Annotated[
    list[str] | None,
    typer.Option("--target", "-t", metavar="COLUMN", help="The labels, if not as in training."),
]
Dropped = Annotated[list[str] | None, _column("Not input, where the model's have no names.")]
_DATA_HELP = (
    "CSV or the like, Parquet, xlsx, JSON Lines, ARFF, fastText, libsvm or a folder of texts; "
    "- is standard input."
)


def _data(
    path: Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP)],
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
    first_index: Annotated[
        int | None, typer.Option(min=0, max=1, metavar="0|1", help="The first index of libsvm.")
    ] = None,
    decimal: Annotated[
        Decimal | None, typer.Option(help="The decimal mark, where 1,234 is unclear.")
    ] = None,
    dates: Annotated[
        Dates | None, typer.Option(help="The order, where 01/02/03 is unclear.")
    ] = None,
    first_year: Annotated[
        int | None,
        typer.Option(min=1700, max=2100, metavar="YEAR", help="The earliest that 1/31/50 can be."),
    ] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(help="A value that means missing. Repeatable.", metavar="VALUE"),
    ] = None,
) -> Data:
    file = FileOptions(header, encoding, sheet, quotes, skip_ragged, first_index)
    return Data(path, file, CellOptions(decimal, dates, first_year, missing or ()))


def _rule(
    threshold: Annotated[
        str | None,
        _column(
            "The probability from which a label, or the second of two classes, is predicted; or "
            "f1, balanced_accuracy or accuracy, to tune it.",
            "P|METRIC",
        ),
    ] = None,
    cost: Annotated[
        list[str] | None,
        _column("The cost of a mistake, where others cost 1. Repeatable.", "TRUE,PREDICTED=COST"),
    ] = None,
    min_confidence: Annotated[
        float | None, _column("Abstain where the top probability is lower.", "P")
    ] = None,
    coverage: Annotated[
        float | None, _column("Abstain on unclear rows, but answer this share of known.", "SHARE")
    ] = None,
    no_rule: Annotated[
        bool, typer.Option("--no-rule", help="Leave out the rule that the model has.")
    ] = False,
) -> RuleFlags:
    return RuleFlags(threshold, cost or (), min_confidence, coverage, no_rule)


def _data_if_given(
    path: Annotated[
        str | None,
        typer.Argument(metavar="DATA", help="Labelled rows that the model was not trained on."),
    ] = None,
    **flags: Any,
) -> Data | None:
    return None if path is None else _data(path, **flags)


_Function = Callable[..., None]


def _taking(
    name: str, build: Callable[..., Any], shared: Sequence[inspect.Parameter]
) -> Callable[[_Function], _Function]:
    """Give a command the `shared` parameters in place of its own `name`, which `build` makes."""

    def decorate(command: _Function) -> _Function:
        @functools.wraps(command)
        def with_flags(**values: Any) -> None:
            built = build(**{each.name: values.pop(each.name) for each in shared})
            command(**{name: built}, **values)

        own = [each for each in _parameters(command) if each.name != name]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared)]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


_reads_a_file = _taking("data", _data, _parameters(_data))
_may_read_a_file = _taking(
    "data", _data_if_given, [_parameters(_data_if_given)[0], *_parameters(_data)[1:]]
)
_changes_the_rule = _taking("rule", _rule, _parameters(_rule))
_sets_a_rule = _taking("rule", _rule, _parameters(_rule)[:-1])  # A new model has none to leave out.


@app.command(cls=_Command)
@_reads_a_file
@_sets_a_rule
def train(
    data: Data,
    rule: RuleFlags,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write.")
    ] = Path("model.fastcls"),
    target: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            "-t",
            metavar="COLUMN",
            help="The column to predict, or several of 0 and 1. With --no-header: a number "
            "from 1, or else the last.",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=2**32 - 1, metavar="N", help="One seed gives one model."),
    ] = None,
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
    validation: Annotated[
        str | None, _column("Rows to validate on, so that none of DATA is held out.", "FILE")
    ] = None,
    group: Annotated[
        str | None, _column("Rows of one value are held out together.", "COLUMN")
    ] = None,
    time: Annotated[str | None, _column("The latest rows by this are held out.", "COLUMN")] = None,
    weight: Annotated[str | None, _column("Each row's weight or count.", "COLUMN")] = None,
    class_weight: Annotated[ClassWeight | None, _column("Weigh all classes alike.", None)] = None,
    preset: Annotated[str | None, _column("Time against accuracy.", "fast|default|best")] = None,
    metric: Annotated[
        str | None, _column("What stopping goes by, such as log_loss, f1 or roc_auc.", "NAME")
    ] = None,
    encoder: Annotated[
        str | None, _column("A pretrained encoder for texts: a hub name or a folder.", "NAME")
    ] = None,
    fine_tune: Annotated[
        bool, typer.Option("--fine-tune", help="Train the encoder too. An interrupted run resumes.")
    ] = False,
    quantize: Annotated[
        bool, typer.Option("--quantize", help="Save the weights as int8, in a smaller file.")
    ] = False,
    options: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any estimator option. Repeatable."),
    ] = None,
) -> None:
    """Learn to predict a file's labels from its other columns."""
    with _loading():
        from fastcls.cli.train import train

    lists = (target, text, drop, None, numeric, categorical, ordinal)
    data = data._replace(cells=replace(data.cells, spellings=spellings))
    columns = ColumnFlags(*(names or () for names in lists))
    fitting = kind, seed, validation, group, time, weight, class_weight
    training = TrainingFlags(
        *fitting, preset, metric, encoder, fine_tune, quantize, options or (), rule
    )
    train(data, output, columns, training)


@app.command(cls=_Command)
@_reads_a_file
@_changes_the_rule
def predict(
    model: ModelFile,
    data: Data,
    rule: RuleFlags,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Instead of standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Columns to copy to the output.")
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Write only the K most probable classes.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the columns or words that count most.")
    ] = False,
    text: TextColumn = None,
    drop: Dropped = None,
) -> None:
    """Write each row's predicted class and its probabilities, as CSV."""
    with _loading():
        from fastcls.cli.predict import predict

    flags = ColumnFlags(text=[text] if text else (), drop=drop or (), keep=keep or ())
    predict(model, data, None if output == Path("-") else output, flags, rule, top_k, explain)


@app.command(cls=_Command)
@_reads_a_file
@_changes_the_rule
def evaluate(
    model: ModelFile,
    data: Data,
    rule: RuleFlags,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
    top_k: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Also score the K most probable classes.")
    ] = None,
    target: Targets = None,
    text: TextColumn = None,
    drop: Dropped = None,
) -> None:
    """Compare a model's predictions with the labels in a file."""
    with _loading():
        from fastcls.cli.evaluate import evaluate

    flags = ColumnFlags(target or (), [text] if text else (), drop or ())
    evaluate(model, data, flags, rule, top_k, report, json)


@app.command(cls=_Command)
@_may_read_a_file
@_changes_the_rule
def set_rule(
    model: ModelFile,
    data: Data | None,
    rule: RuleFlags,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write.")
    ],
    target: Targets = None,
    text: TextColumn = None,
    drop: Dropped = None,
) -> None:
    """Save a model with another decision rule, without training it again."""
    with _loading():
        from fastcls.cli.set_rule import set_rule

    flags = ColumnFlags(target or (), [text] if text else (), drop or ())
    set_rule(model, data, output, flags, rule)


@app.command(cls=_Command)
def export(
    model: ModelFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="By default MODEL, ending in .onnx."),
    ] = None,
) -> None:
    """Write a model as an ONNX file, which runs without Python."""
    with _loading():
        from fastcls.cli.export import export

    export(model, output)


@app.command(cls=_Command)
def info(
    model: Annotated[
        Path | None, typer.Argument(metavar="[MODEL]", help="A saved classifier.")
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


@app.command(cls=_Command)
def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where its files go.")
    ] = Path("fastcls-demo"),
) -> None:
    """Train, evaluate and write a report on bundled digits."""
    with _loading(), needs_extra("cli"):
        from fastcls.cli.demo import demo

    demo(output, run)
