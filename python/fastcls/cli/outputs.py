"""The checks on an output file, made before any work is done."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from fastcls.cli.messages import InputError


def check_output(output: Path | None, *inputs: str | Path) -> None:
    """Refuse an output (None is standard output) that cannot be written, or that is an input."""
    if output is not None:
        folder = Path(os.path.realpath(output)).parent
        if output.is_dir():
            raise InputError(f"{output} is a folder; name a file")
        if not output.exists() and not folder.is_dir():
            raise InputError(f"{output}: the folder {output.parent} does not exist")
        if not os.access(output if output.exists() else folder, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(output))
    for source in inputs:
        with suppress(OSError):  # what does not exist is not in danger
            written = os.stat(output or sys.stdout.fileno())
            read = os.stat(sys.stdin.fileno() if source == "-" else source)
            if stat.S_ISREG(written.st_mode) and os.path.samestat(written, read):
                raise InputError(
                    f"{output or 'standard output'} is also an input; write to another file"
                )
