"""Writing a file so that a reader, or a crash, finds the old one or the new one, never a part."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], mode: str = "wb", **options: Any
) -> Iterator[IO[Any]]:
    """Open a file that replaces `path`, durably, once the block ends without an error.

    `mode` ("wb" or "w") and `options` are `open`'s. A pipe or a device is written to directly.
    """
    place = draft_of(path) if is_replaceable(path) else nullcontext(os.fspath(path))
    with place as name, open(name, mode, **options) as file:  # which refuses a folder
        yield file


def is_replaceable(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a regular file, or can become one."""
    return os.path.isfile(path) or (bool(os.path.basename(path)) and not os.path.exists(path))


@contextmanager
def draft_of(path: str | os.PathLike[str]) -> Iterator[str]:
    """Name a file to write or to replace, which then replaces `path` as in `atomic_write`.

    A symbolic link is followed, a file keeps its permissions, and a read-only one is refused.
    """
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))

    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    draft = os.path.join(folder, f".fastcls-{os.urandom(8).hex()}.tmp")
    try:
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666))
        mode = os.stat(draft).st_mode
        yield draft
        with open(draft, "rb") as file:
            with suppress(OSError):  # some file systems have no permissions
                os.chmod(draft, mode)
            if old:
                _copy_access(target, old, draft)
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.filename == draft:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    _sync_folder(folder)


def _copy_access(source: str, old: os.stat_result, draft: str) -> None:
    """Give `draft` the owner, group and permissions of `source`, as far as this user may."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, owner, group)
    with suppress(OSError):  # some file systems have no permissions
        shutil.copystat(source, draft)
        os.utime(draft)
        if os.stat(draft).st_gid != old.st_gid:  # another group must not gain the old one's rights
            os.chmod(draft, old.st_mode & ~stat.S_IRWXG | (old.st_mode & stat.S_IRWXO) << 3)


def _sync_folder(folder: str) -> None:
    with suppress(OSError):  # not every file system can, and the file is in place by now
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
