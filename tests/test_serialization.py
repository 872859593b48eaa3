"""Files give back what was saved, refuse damage and code, and are replaced whole or not at all."""

import errno
import io
import json
import os
import pickle
import signal
import stat
import subprocess
import sys
import tracemalloc
from collections import Counter, OrderedDict
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import fastcls
from fastcls import nn
from fastcls.files import atomic_write
from fastcls.ops.memory import ONE
from fastcls.serialization import container


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def dumps(obj):
    file = io.BytesIO()
    fastcls.save(obj, file)
    return file.getvalue()


def loads(data):
    return fastcls.load(io.BytesIO(data))


def described(value):
    """Return `value` in a form that compares types, order and bits."""
    if isinstance(value, fastcls.Tensor):
        return (
            isinstance(value, nn.Parameter),
            value.requires_grad,
            described(value.detach().numpy()),
        )
    if isinstance(value, np.ndarray | np.generic):
        items = described(value.tolist()) if value.dtype == object else value.tobytes()
        return type(value), value.dtype, value.shape, items
    if isinstance(value, dict):
        return type(value), [described(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    return type(value), value if isinstance(value, set | frozenset) else repr(value)


shapes = hnp.array_shapes(min_dims=0, min_side=0, max_side=3)
arrays = hnp.arrays(hnp.scalar_dtypes() | hnp.unicode_string_dtypes(), shapes)
tensors = hnp.arrays(st.sampled_from(list(ONE)), shapes).map(fastcls.from_numpy)
atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
keys = st.sampled_from(["a", "a.a", "0", 0, "", "__metadata__", "tensor", (1, "b"), None, 0.5])
objects = st.recursive(
    atoms | arrays | tensors | hnp.scalar_dtypes().flatmap(hnp.from_dtype),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=12,
)


@given(objects)
def test_anything_round_trips(path, obj):
    fastcls.save(obj, path)
    assert described(fastcls.load(path)) == described(obj)
    assert described(loads(dumps(obj))) == described(obj)


def assorted():
    grid = np.arange(6.0).reshape(2, 3)
    x = fastcls.tensor(grid, dtype=fastcls.float32)
    return {
        "a": {"b": x, 1: x.T, "1": x[:, 1]},
        "a.b": x[0].expand(2, 3),
        "__metadata__": fastcls.from_numpy(grid[::-1]),
        "\ud800": [nn.Parameter(x), nn.Parameter(x, False), x.clone().requires_grad_()],
        "arrays": [np.asfortranarray(grid), grid.astype(">i2"), np.array([["é", None], [1, b""]])],
        "kinds": (OrderedDict(b=1, a=2), Counter("aab"), x.shape, {1, "a"}, frozenset([(2,)])),
        "numbers": [-0.0, 1.0, 2**70, -np.inf, np.nan, np.float32(0.1), np.str_("0" * 64), b"\0"],
    }


def test_views_clashing_names_and_rarer_types_round_trip(path):
    fastcls.save(assorted(), str(path))
    assert described(fastcls.load(path)) == described(assorted())
    assert path.read_bytes() == dumps(assorted())


def everywhere(values):
    return [values, dict.fromkeys(values, 1), np.fromiter(values, object)]


zones = st.sampled_from([None, UTC, ZoneInfo("Europe/Oslo")])
moments = st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1))


@given(st.dates(), st.times(), st.timedeltas(), st.decimals(allow_nan=False), moments, zones)
def test_dates_and_decimals_round_trip(day, clock, span, number, moment, zone):
    moment = moment.replace(tzinfo=UTC, fold=0).astimezone(zone) if zone else moment.replace(fold=0)
    obj = everywhere([day, clock.replace(fold=0), span, number, moment])
    assert described(loads(dumps(obj))) == described(obj)


def pandas_scalars():
    pd = pytest.importorskip("pandas")
    repeated_hour = pd.Timestamp("2024-10-27 01:30Z").tz_convert("Europe/Oslo")
    return [
        pd.Timestamp("2024-01-31 12:00:00.000001002"),
        repeated_hour,
        pd.Timedelta(-1500, "ns"),
        pd.Period("2024Q1"),
        pd.Interval(np.float64(0.5), np.inf, "left"),
        pd.Interval(repeated_hour, repeated_hour + pd.Timedelta(days=1)),
        pd.NaT,
    ]


def test_pandas_scalars_round_trip():
    values = pandas_scalars()
    obj = everywhere(values)
    again = loads(dumps(obj))
    assert again[0] == list(again[1]) == again[2].tolist() == values
    assert [(type(v), str(v)) for v in again[0]] == [(type(v), str(v)) for v in values]
    assert again[0][1].tzinfo == ZoneInfo("Europe/Oslo")


def test_loading_imports_no_pandas_and_little_else(path):
    values = pandas_scalars()
    fastcls.save(values, path)
    code = f"""
import datetime, sys, fastcls
before = set(sys.modules)
import fastcls.serialization
assert not {{"shutil", "decimal", "zoneinfo"}} & (set(sys.modules) - before)
moment, zoned, span, *texts = fastcls.load({str(path)!r})
assert moment == datetime.datetime(2024, 1, 31, 12, 0, 0, 1)
assert zoned.isoformat() == "2024-10-27T02:30:00+01:00"
assert span == datetime.timedelta(microseconds=-2)
assert texts == {[str(value) for value in values[3:]]!r}
fastcls.save(texts, {str(path)!r})
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert fastcls.load(path) == values[3:]


@pytest.mark.parametrize(
    "outline",
    [
        {"date": 3},
        {"time": "noon"},
        {"decimal": "ten"},
        {"timedelta": [10**10, 0, 0]},
        {"timestamp": ["now", None, "s"]},
        {"timestamp": ["2024-01-01", None, "week"]},
        {"datetime": ["2024-01-01T00:00Z", "../zone"]},
        {"duration": [2**70, "ns"]},
        {"period": ["", 1, "never"]},
        {"interval": ["", 2, "a", "right"]},
    ],
)
def test_a_wrong_date_or_decimal_is_refused(outline):
    pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="cannot load"):
        loads(container.pack(outline, {}))


def test_a_file_of_format_1_still_opens():
    saved = fastcls.load(Path(__file__).parent / "saved" / "assorted.safetensors")
    assert described(saved) == described(assorted())


def test_loaded_tensors_can_be_written_to_and_outlive_the_file(path):
    fastcls.save([fastcls.ones(3), np.ones(3)], path)
    tensor, array = fastcls.load(path)
    path.write_bytes(b"")
    tensor += 1
    array += 2
    assert (tensor.tolist(), array.tolist()) == ([2] * 3, [3] * 3)


def tied_model(library):
    model = library.nn.Sequential(
        library.nn.Embedding(5, 4), library.nn.BatchNorm1d(4), library.nn.Linear(4, 5)
    )
    model[2].weight = model[0].weight
    return model.eval()


def test_weights_move_to_pytorch_and_back(path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    ours, theirs, again = tied_model(fastcls), tied_model(torch), tied_model(fastcls)
    fastcls.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    expected = ours(fastcls.arange(5)).detach()
    np.testing.assert_allclose(theirs(torch.arange(5)).detach(), expected, atol=1e-5)

    save_file({k: v.clone() for k, v in theirs.state_dict().items()}, path, {"format": "pt"})
    again.load_state_dict(fastcls.load(path))
    assert described(again.state_dict()) == described(ours.state_dict())

    for dtype in (torch.float16, torch.bfloat16):
        save_file({"w": torch.ones(2, dtype=dtype)}, path)
        with pytest.raises(ValueError, match=r"16.*float32"):
            fastcls.load(path)
    for is_zip in (True, False):
        torch.save(theirs.state_dict(), path, _use_new_zipfile_serialization=is_zip)
        with pytest.raises(ValueError, match=r"model\.safetensors.*pickle.*save_file"):
            fastcls.load(path)


def test_load_takes_pytorchs_arguments(path):
    fastcls.save(1, path)
    for place in ("cpu", fastcls.device("cpu"), {"cuda:0": "cpu"}, lambda storage, _: storage):
        assert fastcls.load(path, map_location=place, weights_only=True) == 1
    with pytest.raises(ValueError, match="CPU only"):
        fastcls.load(path, "cuda")
    with path.open() as text, pytest.raises(TypeError, match="binary file"):
        fastcls.load(text)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_refused_unopened(protocol, path):
    marker = path.with_name("ran")

    class Code:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    path.write_bytes(pickle.dumps(Code(), protocol))
    with pytest.raises(ValueError, match="pickle" if protocol > 1 else "not a safetensors file"):
        fastcls.load(path, weights_only=False)
    assert not marker.exists()


@pytest.mark.parametrize("obj", [None, {"w": fastcls.ones(2), "epoch": 3, "b": b"ab"}])
def test_every_flipped_bit_and_every_cut_is_refused(obj, path):
    good = dumps(obj)
    number = int.from_bytes(good)
    flipped = [(number ^ 1 << bit).to_bytes(len(good)) for bit in range(8 * len(good))]
    for bad in [*flipped, *(good[:end] for end in range(len(good))), good + b"\0"]:
        with pytest.raises(ValueError, match=r"damaged|empty"):
            loads(bad)
        path.unlink(missing_ok=True)  # ext4 waits for the disk when a file is overwritten
        path.write_bytes(bad)
        with pytest.raises(ValueError, match=r"damaged|empty"):
            fastcls.load(path)


def test_sizes_are_checked_before_memory_is_taken(path):
    claim = {"w": {"dtype": "U8", "shape": [2**40], "data_offsets": [0, 2**40]}}
    header = json.dumps(claim).encode()
    tracemalloc.start()
    try:
        for length in (len(header), 99_000_000, 2**60):
            path.write_bytes(length.to_bytes(8, "little") + header)
            with pytest.raises(ValueError, match="damaged"):
                fastcls.load(path)
        os.truncate(path, 2**28)  # a large file of another kind is not read
        with pytest.raises(ValueError, match="not a safetensors file"):
            fastcls.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "outline",
    [
        {},
        {"function": "print"},
        {"tensor": "missing"},
        [{"bytes": "x"}, {"bytes": "x"}],
        {"raw_array": [[1], "O", "x"]},
        {"raw_array": [[2**40], "<f2", "x"]},
        {"object_array": [[2**40], []]},
        {"dict": [[[], 1]]},
        {"scalar": 1},
    ],
)
def test_a_wrong_outline_is_refused_despite_a_right_checksum(outline):
    with pytest.raises(ValueError, match="cannot load"):
        loads(container.pack(outline, {"x": np.zeros(8, np.uint8)}))


@pytest.mark.parametrize(
    "spoiled",
    [
        {"shape": [3]},
        {"shape": [-1]},
        {"shape": [2.0]},
        {"shape": [0, 2**70], "data_offsets": [0, 0]},
        {"shape": [1] * 99 + [2]},
        {"data_offsets": [8, 0]},
        {"data_offsets": [4, 12]},
        {"data_offsets": [0.0, 8.0]},
        {"data_offsets": None},
        {"dtype": ["F32"]},
    ],
    ids=str,
)
def test_the_layout_of_a_file_without_a_checksum_is_checked(spoiled):
    def file(**changes):
        own = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes
        header = json.dumps({"w": own}).encode()
        size = 0 if own["data_offsets"] == [0, 0] else 8
        return len(header).to_bytes(8, "little") + header + bytes(size)

    assert loads(file())["w"].tolist() == [0, 0]
    with pytest.raises(ValueError, match="cannot load"):
        loads(file(**spoiled))


def test_saving_copies_no_tensor(path):
    state = {"w": fastcls.ones(2**22)}
    tracemalloc.start()
    try:
        fastcls.save(state, path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_later_format_asks_for_an_upgrade(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", 2)
        data = dumps(1)
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        loads(data)


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(path, monkeypatch):
    monkeypatch.setattr(container, "_HEADER_LIMIT", 1000)
    fastcls.save("old", path)
    loop = []
    loop.append(loop)
    for obj, error, message in [
        ({"net": [nn.ReLU()]}, TypeError, r"obj\['net'\]\[0\] is a .*ReLU.*state_dict\(\)"),
        ({"f": len}, TypeError, "data only"),
        (np.ma.masked_array([1], True), TypeError, "MaskedArray"),
        (np.zeros(1, "i4,f4"), TypeError, "dtype"),
        (loop, ValueError, "holds itself"),
        (list(range(1000)), ValueError, "long lists"),
    ]:
        with pytest.raises(error, match=message):
            fastcls.save(obj, path)
    assert fastcls.load(path) == "old"


def test_the_deepest_object_that_saves_also_loads():
    obj = fastcls.ones(1)
    for _ in range(100):
        obj = {"k": obj}
    assert dumps(loads(dumps(obj))) == dumps(obj)


@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_the_old_file_survives_a_write_that_stops_halfway(path, handler):
    fastcls.save("old", path)
    program = f"""if True:
        import resource, signal, sys, fastcls
        save = fastcls.save
        signal.signal(signal.SIGXFSZ, signal.{handler})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        save(fastcls.ones(10_000), sys.argv[1])"""
    result = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert fastcls.load(path) == "old"
    if handler == "SIG_DFL":
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert os.strerror(errno.EFBIG) in result.stderr
        assert list(path.parent.iterdir()) == [path]


def test_the_data_is_on_disk_before_the_name_and_the_name_before_returning(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), path.exists())))
    fastcls.save(1, path)
    (file, named_before), (folder, named_after) = synced
    assert (file.st_size, named_before) == (path.stat().st_size, False)
    assert (folder.st_ino, named_after) == (path.parent.stat().st_ino, True)


def test_ctrl_c_leaves_the_old_text_and_no_draft(path):
    with atomic_write(path, "w", encoding="utf-8") as file:
        file.write("é")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [entry.read_bytes() for entry in path.parent.iterdir()] == ["é".encode()]


def test_links_and_permissions_are_kept(path):
    link, ordinary = path.with_name("latest"), path.with_name("ordinary")
    link.symlink_to(path.name)
    ordinary.touch()
    fastcls.save(1, link)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    os.utime(path, (0, 0))
    fastcls.save(2, link)
    assert link.is_symlink()
    assert fastcls.load(path) == 2
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert path.stat().st_mtime > 0


def test_a_read_only_file_is_not_replaced(path):
    fastcls.save("old", path)
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(PermissionError):
        fastcls.save("new", path)
    assert fastcls.load(path) == "old"


def test_a_pipe_is_written_to_not_replaced(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        fastcls.save([1], path)
        assert fastcls.load(reader) == [1]
    assert path.is_fifo()


def test_a_bad_path_is_named_as_it_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing/model'"):
        fastcls.save(1, tmp_path / "missing" / "model")
    for folder in (tmp_path, f"{tmp_path}/new/"):
        with pytest.raises(IsADirectoryError):
            fastcls.save(1, folder)
    with pytest.raises(TypeError, match=r"save\(obj, f\)"):
        fastcls.save("model.safetensors", {})
    assert not list(tmp_path.iterdir())


def test_a_state_dict_keeps_its_metadata(tmp_path):
    class Versioned(fastcls.nn.Linear):
        _version = 3

    state = fastcls.nn.Sequential(Versioned(2, 2), fastcls.nn.ReLU()).state_dict()
    state._metadata["1"]["note"] = (1, "a")
    fastcls.save({"model": state}, tmp_path / "file")
    loaded = fastcls.load(tmp_path / "file")["model"]
    assert type(loaded) is type(state) and list(loaded) == ["0.weight", "0.bias"]
    expected = {"": {"version": 1}, "0": {"version": 3}, "1": {"version": 1, "note": (1, "a")}}
    assert loaded._metadata == expected
