"""Fine-tuning on the command line: its checkpoint, and which rank speaks."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from fastcls.cli.terminal import note
from fastcls.files import is_replaceable
from fastcls.training.ranks import launched_rank


@contextmanager
def resumable(output: Path) -> Iterator[Path | None]:
    """Name a checkpoint beside `output`, and delete it once the block has ended without an error.

    Only rank 0 prints in the block. A pipe or a device gets no checkpoint.
    """
    from fastcls.models.pretrained import checkpoint_files

    path = output.with_name(f"{output.name}.checkpoint") if is_replaceable(output) else None
    with ExitStack() as stack:
        if rank := launched_rank()[0]:
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(redirect_stderr(io.StringIO()))
        if path and path.exists():
            note(f"resuming from {path}")
        try:
            yield path
        except (KeyboardInterrupt, SystemExit):
            if path and path.exists():
                note(f"the same command resumes from {path}")
            raise
    for name in checkpoint_files(path) if path and not rank else ():
        Path(name).unlink(missing_ok=True)
