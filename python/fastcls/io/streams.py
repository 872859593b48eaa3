"""From a path to bytes, through any compression, and from bytes to lines of text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from fastcls.data.adapters.arrow_arrays import Arrow, Integers, arrow_text, is_utf8
from fastcls.data.messages import InputError, listed, option, quoted

LONGEST_LINE = 20_000_000
# Chunks are searched several times, which is quickest while they fit the processor's cache.
FIRST_CHUNK_BYTES, CHUNK_BYTES = 1 << 20, 1 << 21
# A compressed file is refused once it has grown both past this size and by this factor.
MOST_UNPACKED_BYTES, MOST_EXPANSION = 100_000_000, 500

_MAGIC_BYTES = 512  # enough to tell any format by its start
_MOST_LAYERS = 2  # as in a zip archive of a gzip file
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bz2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.open),
    "xz": (rb"\xfd7zXZ\0", lzma.open),
}
_LITTER = re.compile(r"(?i)(^|/)(\.[^/.]|__MACOSX(/|$)|(thumbs\.db|desktop\.ini)$)")
_DOCUMENTATION = re.compile(r"(?i)(^|/)((readme|licen[cs]e|copying)[^/]*|[^/]*\.(md|names|pdf))$")


@contextmanager
def unreadable(name: str, kind: str) -> Iterator[None]:
    """Report damage, which arrives as whatever a library's zip, XML or Thrift parser raises."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise InputError(f"{name} is not a readable {kind}: {cause}") from None


def is_litter(path: str) -> bool:
    """Whether a file in a folder or an archive is hidden, or was put there by macOS or Windows."""
    return bool(_LITTER.search(path))


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    """Refuse a small file that would fill the memory."""
    if unpacked > max(MOST_UNPACKED_BYTES, MOST_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to over {MOST_UNPACKED_BYTES:,} bytes and over {MOST_EXPANSION} times "
            "its size, which is the limit; if that is expected, unpack it first"
        )


class Stream(io.RawIOBase):
    """Bytes whose `start` can be looked at before they are read, even those of a slow pipe."""

    def __init__(
        self, file: IO[bytes], name: str, kind: str = "file", packed: "Stream | None" = None
    ) -> None:
        """`packed` is the outermost stream, if `file` unpacks it."""
        self.name, self.packed = name, packed
        self._file, self._kind = file, kind
        self._count = 0
        self.start = self._read(_MAGIC_BYTES)
        self._unread = bytearray(self.start)

    def _read(self, size: int) -> bytes:
        with unreadable(self.name, self._kind):
            data = self._file.read(size)
        self._count += len(data)
        if self.packed:
            check_expansion(self.name, self.packed._count, self._count)
        return data

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        """Return `size` bytes, or fewer only at the end."""
        if size < 0:
            return b"".join(iter(lambda: self.read(CHUNK_BYTES), b""))
        # A file that expands this fast will probably pass the limit. Unpacking ahead finds that out
        # before any time is spent on parsing it.
        while self.packed and self._count > MOST_EXPANSION * self.packed._count:
            if not (more := self._read(CHUNK_BYTES)):
                break
            self._unread += more
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data + self._read(size - len(data)) if len(data) < size else data

    def random_access(self) -> IO[bytes]:
        """Return the bytes as a file that can seek. Those of a pipe are read into memory."""
        if self.packed or not self._file.seekable():
            return io.BytesIO(self.read())
        self._count = self._file.seek(0, io.SEEK_END)
        self._file.seek(0)
        return self._file


def unpacked(path: str, name: str, stack: ExitStack) -> Stream | zipfile.ZipFile:
    """Open `path`, or standard input for `-`, and undo its compression.

    An xlsx workbook is a zip archive too, and is returned as one.
    """
    file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    stream = outermost = Stream(file, name)
    for _ in range(_MOST_LAYERS + 1):
        if stream.start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            with unreadable(name, "zip archive or xlsx workbook"):
                archive = stack.enter_context(zipfile.ZipFile(stream.random_access()))
                sizes = [entry.file_size for entry in archive.infolist()]
                check_expansion(name, outermost._count, sum(sizes))
                if any(entry.startswith("xl/workbook.xml") for entry in archive.namelist()):
                    return archive
                kind, file = "zip archive", archive.open(_data_file(archive, name))
        elif kinds := [
            k for k, (magic, _) in _COMPRESSIONS.items() if re.match(magic, stream.start)
        ]:
            kind, file = f"{kinds[0]} file", _COMPRESSIONS[kinds[0]][1](stream)  # type: ignore[arg-type]
        else:
            return stream
        stream = Stream(stack.enter_context(file), name, kind, outermost)
    raise InputError(f"{name} is compressed more than {_MOST_LAYERS} times over; unpack it first")


def _data_file(archive: zipfile.ZipFile, name: str) -> str:
    """Return the name of the one file of data in an archive."""
    entries = [e for e in archive.namelist() if not e.endswith("/") and not is_litter(e)]
    if {"mimetype", "[Content_Types].xml"}.intersection(entries):
        raise InputError(f"{name} is an office document but not xlsx; save it as xlsx or CSV")
    entries = [entry for entry in entries if not _DOCUMENTATION.search(entry)] or entries
    if len(entries) != 1:
        holds = (
            f"{listed(entries)}; unpack it, and name one file or folder" if entries else "no file"
        )
        raise InputError(f"{name} is a zip archive of {holds}")
    return entries[0]


@contextmanager
def decoding(name: str, encoding: str) -> Iterator[None]:
    """Report an encoding that does not exist, or that the bytes are not in."""
    try:
        yield
    except LookupError:
        flag = option("encoding")
        raise InputError(f"{flag}: {quoted(encoding)} is not a text encoding") from None
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding} text, nor in another format that fastcls reads; if it is "
            f"text, name its encoding with {option('encoding')} "
            "(Excel on Windows writes cp1252, gbk or utf-16, for example; latin-1 takes any bytes)"
        ) from None


def check_text(start: bytes) -> None:
    """Raise UnicodeError if the first bytes of a file, though valid UTF-8, are not text."""
    start = start[:_MAGIC_BYTES]
    controls = len(re.findall(rb"[\x01-\x08\x0e-\x19]", start))
    # In UTF-16 of ASCII text, every other byte is NUL.
    if start.count(0) * 3 > len(start) or controls * 10 > len(start) + 100:
        raise UnicodeError


def cleaned(data: bytes) -> bytes:
    """End lines with a line feed, and drop byte order marks and the NULs that pad cells."""
    for old, new in ((b"\r\n", b"\n"), (b"\r", b"\n"), (codecs.BOM_UTF8, b""), (b"\0", b"")):
        if old[0] in data:  # a search for one byte is many times quicker than `replace`
            data = data.replace(old, new)
    return data


def without_surrogates(text: str) -> str:
    """Join the halves of UTF-16 pairs, and replace a lone half, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Chunk(NamedTuple):
    """Whole lines in UTF-8, each of which ends in a line feed."""

    data: bytes
    last: bool


class Text:
    """A stream as text, for one pass. Its first chunk can be looked at beforehand."""

    def __init__(self, stream: Stream, encoding: str) -> None:
        self._name, self._encoding, self._begun = stream.name, encoding, b""
        with decoding(self._name, encoding):
            self._text = io.TextIOWrapper(stream, encoding, newline="")
            # Arrow parses UTF-8, so such bytes are only checked, and not decoded.
            self._bytes = stream if codecs.lookup(encoding).name == "utf-8" else None
            if self._bytes:
                check_text(stream.start)
            self.first = self._read(FIRST_CHUNK_BYTES)

    def _read(self, size: int) -> Chunk:
        """Read about `size` bytes, and more until whole lines make up half of that."""
        with decoding(self._name, self._encoding):
            data, end, last, enough = self._begun, 0, False, size // 2
            while end <= enough and not last:
                more = self._bytes.read(size) if self._bytes else self._text.read(size).encode()
                data, last = data + more, len(more) < size
                if len(data) - end >= LONGEST_LINE:
                    self._check_length(data[end:])
                # A carriage return at the very end may have its line feed still to come.
                end = data.rfind(b"\n") + 1
                end = max(end, data.rfind(b"\r", end, -1) + 1)
                size = max(size, len(data) // 2)
            data, self._begun = (data, b"") if last else (data[:end], data[end:])
            if not data.isascii() and not is_utf8(data):
                raise UnicodeError
        data = cleaned(data)
        return Chunk(data + b"\n" if data and not data.endswith(b"\n") else data, last)

    def _check_length(self, data: bytes) -> None:
        """Only the first line can be long: had it ended sooner, reading would have stopped."""
        first = data.partition(b"\n")[0].partition(b"\r")[0]
        if len(first.decode(errors="ignore")) >= LONGEST_LINE:
            limit = f"the limit of {LONGEST_LINE:,} characters"
            raise InputError(f"{self._name} has a line past {limit}")

    def head(self, lines: int) -> bytes:
        """Return the first so many lines, or as many as the first chunk has."""
        data, end = self.first.data, 0
        for _ in range(lines):
            end = data.find(b"\n", end) + 1 or end
        return data[:end]

    def chunks(self, at_least: int = 0) -> Iterator[Chunk]:
        """Yield all of the text. Chunks before the last have about `at_least` bytes, or more."""
        chunk, size = self.first, max(CHUNK_BYTES, min(at_least, LONGEST_LINE))
        if size > CHUNK_BYTES and not chunk.last:
            more = self._read(size)
            chunk = Chunk(chunk.data + more.data, more.last)
        yield chunk
        while not chunk.last:
            chunk = self._read(size)
            yield chunk

    def lines(self) -> Iterator[tuple[Integers, Arrow]]:
        """Yield the numbers of each chunk's lines, and those lines without their ends."""
        first = 1
        for chunk in self.chunks():
            if chunk.data:
                lines = pc.split_pattern(arrow_text(chunk.data[:-1]), "\n").flatten()
                yield np.arange(first, first + len(lines)), lines
                first += len(lines)
