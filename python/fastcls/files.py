"""Writing a file so that a reader, or a crash, finds the old one or the new one, never a part."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any
from zlib import crc32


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

    The draft has a folder to itself, which also takes any temporary file that its writer makes
    beside it. A symbolic link is followed, a file keeps its permissions, and a read-only one is
    refused.
    """
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))

    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    draft_folder = os.path.join(folder, f"{_draft_prefix(target)}{os.urandom(8).hex()}.tmp")
    draft = os.path.join(draft_folder, "draft")
    try:
        os.mkdir(draft_folder)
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
    except OSError as error:
        if error.filename in (draft, draft_folder):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        shutil.rmtree(draft_folder, ignore_errors=True)
    _sync_folder(folder)


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Delete the drafts of `path` that killed processes left. Nobody may be writing to it now."""
    target = os.path.realpath(path)
    folder, prefix = os.path.dirname(target), _draft_prefix(target)
    with suppress(OSError):  # a folder may allow writing but not listing
        for name in os.listdir(folder):
            if name.startswith(prefix) and name.endswith(".tmp"):
                shutil.rmtree(os.path.join(folder, name), ignore_errors=True)


def _draft_prefix(target: str) -> str:
    """Tell a file's drafts from others' by a checksum, since its name may be too long to extend."""
    return f".fastcls-{crc32(os.fsencode(os.path.basename(target))):08x}-"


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
