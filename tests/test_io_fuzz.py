"""A spoiled file of any format gives rows or an InputError, and nothing else."""

import bz2
import gzip
import lzma
import random

import pandas as pd
import pytest
from file_reading import unzipped, workbook, zipped

from fastcls.data.messages import InputError
from fastcls.io import FileOptions, open_file

FRAME = pd.DataFrame({"x": [1.5, None, 3] * 3, "t": ['a, "b"', "é\nf", ""] * 3, "y": [*"abc"] * 3})
CSV = FRAME.to_csv(index=False).encode()
NESTED = FRAME.assign(v=[[1, 2]] * 9, o=[{"k": "z"}] * 9, c=FRAME["y"].astype("category"))
SHEET = [["Title"], ["x", "t", "y"], [1, "a_x000D_", "a"], [True, "=A3"], ["Total", 5]]
SAMPLES = {
    "csv": b"Title\n\n" + CSV + b"Total,1,2\nSource: us\n",
    "tsv": FRAME.to_csv(sep="\t").encode(),
    "spaces": FRAME.fillna(0).to_csv(sep=" ", quotechar="'", quoting=2, index_label=False).encode(),
    "jsonl": NESTED.to_json(orient="records", lines=True).encode(),
    "json": NESTED[:3].to_json(orient="records", indent=1).encode(),
    "fasttext": "__label__a one é\n__label__a __label__b two\nthree\n".encode() * 2,
    "libsvm": b"# note\n+1 qid:1 1:0.5 7:1e3 # why\n2,3 0:1 2:-4\n-1\n1 3:1\n",
    "arff": b"@relation r\n@attribute x real\n@attribute 'a t' string\n"
    b'@attribute d date "yyyy-MM-dd"\n@attribute y {a,b}\n@data\n'
    b"1,'it\\'s',2024-01-31,a\n?,b,?,b % why\n{0 2, 3 b}\n",
    "parquet": NESTED.to_parquet(compression=None),
    "xlsx": workbook(data=SHEET, merged=["A1:C1", "C3:C4"], edits=[("<v />", "<v>1</v>")]),
    "gzip": gzip.compress(CSV, mtime=0),
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": zipped({"data.csv": CSV}),
}
JUNK = [
    *(bytes([byte]) for byte in b",;\t|\"'\\\r\n\0 .:-+e09{}[]?%#@<>/\x1f\xff"),
    *(b"", b"9" * 12, b"9" * 30, b"\n\n", b"null", b"\xef\xbb\xbf", b"__label__", b"\\ud800"),
]


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        match rng.randrange(8):
            case 0:
                content[at:at] = content[other : other + rng.randrange(40)]
            case 1:
                del content[at : at + rng.choice([5, 40, len(content)])]
            case 2 | 3:
                content[at : at + 1] = rng.randbytes(1)
            case _:
                content[at : at + rng.randrange(3)] = rng.choice(JUNK)
    return bytes(content)


def spoiled(form, rng):
    """A workbook is mostly spoiled inside, where no checksum gives the damage away."""
    if form != "xlsx" or rng.random() < 0.1:
        return mutated(SAMPLES[form], rng)
    entries = unzipped(SAMPLES[form])
    name = "xl/worksheets/sheet1.xml" if rng.random() < 0.7 else rng.choice(sorted(entries))
    digits = [at for at, byte in enumerate(entries[name]) if chr(byte).isalnum()]
    at, value = rng.choice(digits[len(digits) // 3 :]), rng.choice([b"0", b"9", b"Z", b"999999"])
    well_formed = entries[name][:at] + value + entries[name][at + 1 :]
    return zipped(entries | {name: rng.choice([well_formed, mutated(entries[name], rng)])})


def is_read(path, form, rng):
    """Read a file with random options, and return False if it is refused."""
    options = FileOptions(
        header=rng.choice([None, None, False]),
        quotes=rng.choice([None, None, True, False]),
        skip_ragged=rng.random() < 0.5,
        first_index=rng.choice([None, 0, 1]),
        trained_on=rng.choice([None, form]),
    )
    layouts = rng.choice([[], [], [["x", "t", "y"], ["x", "t"]], [["t", "y"], ["t"]]])
    wanted = layouts[-1] if layouts else rng.choice([[], ["y"]])
    try:
        with open_file(str(path), options, wanted, layouts) as file:
            file.unnamed()
            positions = [at for at, name in enumerate(file.names) if name]
            for table in file.blocks(positions) if layouts else [file.read(positions)]:
                assert len(table) == len(table.origin.lines) > 0
                assert (table.origin.lines[1:] >= table.origin.lines[:-1]).all()
                for name in table.names:
                    table.column(name)
    except InputError:
        return False
    return True


@pytest.mark.parametrize("form", SAMPLES)
def test_a_spoiled_file_is_read_or_refused(tmp_path, form):
    rng, path = random.Random(0), tmp_path / "data"
    outcomes = set()
    for trial in range(120):
        path.write_bytes(spoiled(form, rng) if trial > 5 else SAMPLES[form])
        outcomes.add(is_read(path, form, rng))
    assert outcomes == {True, False}
