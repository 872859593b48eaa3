"""Compression, encodings, pipes, and the formats that are not read."""

import bz2
import gzip
import io
import lzma
import pickle
import sys
import tarfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from file_reading import read_path, reader, workbook, zipped

from fastcls.data.messages import InputError
from fastcls.io import streams

TEXT = "city,plan\nZürich,a\nKöln,b\n"
COLUMNS = {"city": ["Zürich", "Köln"], "plan": ["a", "b"]}
FORMS = {
    "csv": TEXT.encode(),
    "jsonl": pd.DataFrame(COLUMNS).to_json(orient="records", lines=True).encode(),
    "parquet": pd.DataFrame(COLUMNS).to_parquet(),
    "xlsx": workbook(data=[line.split(",") for line in TEXT.split()]),
}
LITTER = {"__MACOSX/d/._data": b"\0", "d/.DS_Store": b"\0", "d/": b"", "README.txt": b"about"}
PACKERS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda content: zipped(LITTER | {"d/data": content}),
}


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("form", FORMS)
def test_any_format_may_be_compressed(read, form, packer):
    packed = PACKERS[packer](FORMS[form])
    assert read(packed, ["plan"]).columns == COLUMNS
    with pytest.raises(InputError, match=f"not a readable {packer}"):
        read(packed[:-30], ["plan"])


class SlowPipe(io.RawIOBase):
    """Gives one byte at a time, and cannot seek."""

    def __init__(self, content):
        self._content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._content.readinto(memoryview(buffer)[:1])


@pytest.mark.parametrize("packer", [None, *PACKERS])
@pytest.mark.parametrize("form", FORMS)
def test_a_slow_pipe(form, packer, monkeypatch):
    pipe = io.BufferedReader(SlowPipe(PACKERS.get(packer, bytes)(FORMS[form])))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
    assert read_path("-", ["plan"]).columns == COLUMNS


@pytest.mark.parametrize("packer", PACKERS)
def test_a_file_that_unpacks_to_too_much_is_refused(read, packer, monkeypatch):
    monkeypatch.setattr(streams, "MOST_UNPACKED_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacks to over 100,000 bytes and over 500 times"):
        read(PACKERS[packer](b"a,plan\n" + b"a" * 2_000_000), ["plan"])
    varied = f"x,plan\n{np.random.default_rng(0).bytes(100_000).hex()},a\n"
    assert read(PACKERS[packer](varied.encode()), ["plan"]).lines == [2]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(TEXT.encode(encoding), ["plan"])
    assert read(TEXT.encode(encoding), ["plan"], encoding=encoding).columns == COLUMNS


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_an_encoding_must_be_one_of_text(read, encoding):
    with pytest.raises(InputError, match=f"'{encoding}' is not a text encoding"):
        read(TEXT, encoding=encoding)


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def tarred(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("data.csv"))


OTHERS = {
    "Excel file.*save it as xlsx": b"\xd0\xcf\x11\xe0 old",
    "tar archive.*unpack": saved(tarred),
    "zstd": b"\x28\xb5\x2f\xfd\0",
    "Feather": saved(pd.DataFrame(COLUMNS).to_feather),
    "Stata": saved(lambda file: pd.DataFrame(COLUMNS).to_stata(file, version=118)),
    "NumPy": saved(lambda file: np.save(file, np.zeros(3))),
    "pickle": pickle.dumps(COLUMNS),
    "XML": '<?xml version="1.0"?>\n<row a="1" b="2"/>\n<row a="1" b="2"/>\n',
    "HTML": pd.DataFrame(COLUMNS).to_html(),
    "YAML": "- x: 1\n  plan: a\n- x: 2\n  plan: b\n",
    "SQL": "-- dump\nINSERT INTO t VALUES (1, 'a');\nINSERT INTO t VALUES (2, 'b');\n",
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "office document": zipped({"mimetype": b"", "content.xml": b""}),
    "zip archive of 'a.csv', 'b.csv'": zipped({"a.csv": TEXT, "b.csv": TEXT}),
    "zip archive of no file": zipped({}),
    "more than 2 times": gzip.compress(gzip.compress(gzip.compress(b"a"))),
    "nor in another format": bytes(range(1, 32)) * 9,
}


@pytest.mark.parametrize("message", OTHERS)
@pytest.mark.parametrize("header", [None, False])
def test_a_format_that_is_not_read_is_named(read, message, header):
    with pytest.raises(InputError, match=message):
        read(OTHERS[message], header=header)


def test_a_missing_file_raises_the_systems_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_path(tmp_path / "absent")
