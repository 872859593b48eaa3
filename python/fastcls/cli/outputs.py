"""The checks on an output file, made before any work is done."""

import errno
import os
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from fastcls.data.messages import InputError
from fastcls.files import is_replaceable


def check_output(output: Path | None, *inputs: str | Path) -> None:
    """Refuse an output (None is standard output) that cannot be written, or that is an input."""
    if output is not None:
        _check_writable(output)
    for source in inputs:
        with suppress(OSError):  # what does not exist is not in danger
            written = os.stat(output or sys.stdout.fileno())
            read = os.stat(sys.stdin.fileno() if source == "-" else source)
            if stat.S_ISREG(written.st_mode) and os.path.samestat(written, read):
                raise InputError(
                    f"{output or 'standard output'} is also an input; write to another file"
                )


def _check_writable(output: Path) -> None:
    folder = Path(os.path.realpath(output)).parent
    if output.is_dir():
        raise InputError(f"{output} is a folder; name a file")
    if not output.exists() and not folder.is_dir():
        raise InputError(f"{output}: the folder {output.parent} does not exist")
    if output.exists() and not os.access(output, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(output))
    if is_replaceable(output):  # by a draft beside it, even if the file itself can be written
        try:
            os.rmdir(tempfile.mkdtemp(prefix=".fastcls-", dir=folder))
        except OSError as error:
            raise InputError(
                f"{output}: cannot write in the folder {folder}: {error.strerror}"
            ) from None
