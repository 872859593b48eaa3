"""Writing results into a page of the manual."""

from collections.abc import Sequence
from pathlib import Path


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """The first of `lines` is the header."""
    header, *rows = lines
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *rows))


def replace_marked(page: Path, command: str, text: str) -> None:
    """Put `text` between the two comments which say that `command` writes there."""
    start, end = (f"<!-- {where} here, `{command}` writes. -->" for where in ("From", "Up to"))
    before, rest = page.read_text(encoding="utf-8").split(start)
    page.write_text(f"{before}{start}\n\n{text}\n\n{end}{rest.split(end)[1]}", encoding="utf-8")
