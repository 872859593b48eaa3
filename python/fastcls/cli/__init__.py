"""The `fastcls` command: from a file to a model, predictions and a report."""

import io
import signal
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from fastcls.cli.terminal import discard, warnings_as_notes, write_line
from fastcls.data.messages import naming_flags
from fastcls.extras import needs_extra

__all__ = ["main"]

_PACKAGES = ("typer", "rich", "pyarrow")  # The report and the demo ask for their own.


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` (or the process's own) name, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Leaving through an exception lets a half-written output be removed.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with needs_extra("cli"):
            for package in _PACKAGES:
                if find_spec(package) is None:
                    raise ModuleNotFoundError(name=package)
        from fastcls.cli.app import run

        with naming_flags(), warnings_as_notes():
            status = run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        discard(sys.stdout)
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(f"{place}{error.strerror or error}")
    except MemoryError as error:
        return _fail(f"out of memory. {error}".strip())
    except (ValueError, FloatingPointError, ImportError) as error:
        return _fail(str(error))
    except Exception as error:
        if not hasattr(error, "format_message"):  # click's class, which typer may vendor
            raise
        return _fail(f"{error.format_message()} (see --help)", status=2)
    finally:
        signal.signal(signal.SIGTERM, handler)


def _fail(message: str, status: int = 1) -> int:
    write_line(f"error: {message}", sys.stderr)
    return status
