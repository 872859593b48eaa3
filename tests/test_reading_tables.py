"""Files, frames, dicts and matrices that hold the same values are read alike."""

import io
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from reading import assert_same_codes, column, file, fit
from scipy import sparse

import fastcls
from fastcls.data.encoding import TableEncoding
from fastcls.data.messages import InputError, naming_flags
from fastcls.data.table import SparseColumn, Table, as_table
from fastcls.ops.sparse import SparseRows
from fastcls.preprocessing import TableEncoder


def mixed_csv(seed, rows=60):
    rng = np.random.default_rng(seed)
    moments = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(10**8, size=rows), "s")
    frame = pd.DataFrame(
        {
            "share": rng.random(rows).round(4),
            "count": pd.array(rng.integers(-50, 5000, rows), "Int64"),
            "member": pd.array(rng.random(rows) < 0.5, "boolean"),
            "city": rng.choice(["Oslo", "oslo", "Lima ", "東京"], rows),
            "grade": pd.array(rng.choice([1, 2, 10], rows), "Int64"),
            "price": [f"${x:,.2f}" for x in rng.random(rows) * 5000],
            "seen": moments,
            "day": moments.date,
            "clock": moments.time,
            "wait": pd.to_timedelta(rng.integers(10**6, size=rows), "s"),
            "note": [f"order {i} came {rng.choice(['late', 'on time'])}" for i in range(rows)],
            "point": [rng.random(3).round(2).tolist() for _ in range(rows)],
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05 * (seed % 2)).to_csv(index=False).encode()


def routes_of(text):
    strings = pd.read_csv(io.BytesIO(text), dtype=str, keep_default_na=False)
    arrow = pyarrow.csv.read_csv(io.BytesIO(text))
    frame = pd.read_csv(io.BytesIO(text))
    return [
        file(strings.to_dict("list")),
        strings.to_dict("records"),
        frame,
        frame.convert_dtypes(),
        frame.to_dict("records"),
        frame.assign(wait=pd.to_timedelta(frame["wait"]), seen=pd.to_datetime(frame["seen"])),
        pl.read_csv(text, try_parse_dates=True),
        arrow,
        arrow.to_pydict(),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        arrow.select(arrow.column_names[::-1]).combine_chunks().to_batches()[0],
    ]


@pytest.mark.parametrize("seed", range(4))
def test_every_route_gives_the_same_decisions_and_codes(seed):
    tables = routes_of(mixed_csv(seed))
    first, expected = fit(tables[0], categorical=["grade"])
    kinds = "numerical numerical boolean categorical categorical numerical date date time"
    assert [own.kind for own in first.schema.columns] == f"{kinds} numerical text vector".split()
    for training in tables[:-1]:
        encoding, codes = fit(training, categorical=["grade"])
        assert encoding.schema.state() == first.schema.state()
        assert_same_codes(codes, expected)
    restored = pickle.loads(pickle.dumps(first))
    for table in tables:
        assert_same_codes(restored.encode(table), expected)
    for records in (tables[1], tables[4]):
        for i, row in enumerate(records[:20]):
            one = expected.numbers[[i]], expected.ids[[i]], [expected.texts[0][np.array([i])]]
            assert_same_codes(restored.encode(row), type(expected)(*one))


@pytest.mark.parametrize("name", ["titanic", "penguins", "telco", "credit_g", "hypothyroid"])
def test_public_tables_read_as_pandas_reads_them(data, name):
    path = data / f"{name}.csv.gz"
    strings = pd.read_csv(path, dtype=str, keep_default_na=False)
    assert_same_codes(fit(file(strings.to_dict("list")))[1], fit(pd.read_csv(path))[1])


def test_a_long_table_is_read_alike_on_several_threads(monkeypatch):
    table = routes_of(mixed_csv(1))[0]
    expected, threads = fit(table)[1], fastcls.get_num_threads()
    monkeypatch.setattr("fastcls.data.inference._PARALLEL_ROWS", 1)
    fastcls.set_num_threads(3)
    try:
        assert_same_codes(fit(routes_of(mixed_csv(1))[0])[1], expected)
        with naming_flags(), pytest.raises(InputError, match="--missing 'lost', or --numeric 'x'"):
            fit(file({"x": ["lost", *map(str, range(30))]}))
    finally:
        fastcls.set_num_threads(threads)


def test_vectors_give_one_number_for_each_element():
    vectors = [[1.0, 2.0], None, [5.0, 2.0], [3.0, 8.0]]
    expected = [[1, 2, 0, 0], [3, 2, 1, 1], [5, 2, 0, 0], [3, 8, 0, 0]]
    for table in (
        {"x": vectors},
        pa.table({"x": vectors}),
        pa.table({"x": pa.array(vectors, pa.list_(pa.float32(), 2))}),
        pl.DataFrame({"x": vectors}),
        pa.table({"x": vectors}).to_pandas(),
        file({"x": ["[1, 2]", "", "[5. 2.]", "[3.0, 8e0]"]}),
    ):
        encoding, codes = fit(table)
        assert codes.numbers.tolist() == expected
    assert encoding.encode({"x": [7, 9]}).numbers.tolist() == [[7, 9, 0, 0]]
    with pytest.raises(InputError, match="in column 'x' is not a list of 2 numbers"):
        encoding.encode({"x": [[1, 2], [1, 2, 3]]})


def test_names_match_in_any_spelling_and_arrays_by_position():
    encoding, _ = fit({"Age": [1, 2], "size": [3, 4], "Size": [5, 6]})
    for X in ({"Size": 3, " age\u200f": 1, "size": 2}, [[1, 2, 3]], pd.DataFrame([[1, 2, 3]])):
        assert encoding.encode(X).numbers.tolist() == [[1, 2, 3]]
    with pytest.raises(InputError, match=r"X lacks the column 'Size'$"):
        encoding.encode({"Age": 1, "size": 2})
    with pytest.raises(InputError, match="X has 2 features, but fastcls is expecting 3"):
        encoding.encode([[1, 2]])


def test_the_error_for_absent_columns_takes_linear_time():
    class Name(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Name.comparisons += 1
            return str.__eq__(self, other)

    width = 3000
    encoding, _ = fit(pd.DataFrame(np.eye(2).repeat(width // 2, 1)).add_prefix("column"))
    with pytest.raises(InputError, match="lacks the column 'column0', and 2,999 more"):
        encoding.encode({Name(f"other{i}"): 0 for i in range(width)})
    assert Name.comparisons < 10 * width


def test_rows_and_columns_of_a_table():
    table = file({"a": list("vwxyz"), "b": list("12345")})
    some = table.take(np.array([4, 0, 0])).select(["b"])
    assert (some.names, some.factor("b").values, some.place(0)) == (
        ["b"],
        ["5", "1", None],
        "x.csv, line 6",
    )
    shuffled = table.replace("b", table.take(slice(None, None, -1)))
    assert [shuffled.factor(name).at(0) for name in "ab"] == ["v", "5"]
    matrix = as_table(np.arange(6).reshape(3, 2)).take(np.array([False, True, True]))
    assert matrix.take(np.array([1])).plain_numbers([1, 0]).tolist() == [[5, 4]]


def random_sparse(rows, width, density):
    return sparse.random_array((rows, width), density=density, rng=0, format="csr") * -7


def test_a_narrow_sparse_matrix_is_read_as_its_dense_one():
    matrix = random_sparse(50, 30, 0.1)
    encoding, expected = fit(matrix.toarray())
    for form in ("csr", "csc", "coo", "dok"):
        assert_same_codes(fit(matrix.asformat(form))[1], expected)
        assert_same_codes(encoding.encode(matrix.asformat(form)), expected)


def test_a_wide_sparse_matrix_stays_sparse():
    matrix = random_sparse(40, 500, 0.01)
    encoder = TableEncoder().fit(matrix)
    assert (encoder.columns_[0].kind, encoder.n_features_in_) == ("sparse", 500)
    dense = matrix.toarray()
    largest = abs(dense).max(0)
    expected = np.float32(dense / np.maximum(np.median(largest[largest > 0]), largest / 4))
    bounds = np.stack((matrix.indptr[:-1], matrix.indptr[1:]), axis=1).astype(np.int64)
    rows = SparseRows(matrix.indices, matrix.data, bounds)
    tables = [Table.of_columns(["v"], [SparseColumn(rows, width)]) for width in (500, None)]
    for X in (matrix, dense, pd.DataFrame(dense), *tables):
        np.testing.assert_array_equal(encoder.transform(X).toarray(), expected)
    assert TableEncoder().fit(tables[0]).columns_ == encoder.columns_
    narrow = TableEncoder().fit(matrix[:, :300])  # A libsvm file may have further indices.
    own = narrow.transform(matrix[:, :300]).toarray()
    np.testing.assert_array_equal(narrow.transform(tables[1]).toarray(), own)
    with pytest.raises(InputError, match="500 features, but fastcls is expecting 300"):
        narrow.transform(matrix)


def test_a_wide_sparse_matrix_is_never_densified():
    matrix = random_sparse(2000, 100_000, 1e-4)
    tracemalloc.start()
    fit(matrix)[0].encode(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


def test_infinity_in_a_sparse_matrix_is_refused():
    with pytest.raises(InputError, match="row 1: column 400 has infinity"):
        column(sparse.coo_array(([1, np.inf], ([0, 1], [2, 400])), (2, 500)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda state: state["schema"]["columns"][0].update(kind="other"),
        lambda state: state["schema"]["columns"][0].update(kind="vector", size=10**12),
        lambda state: state["schema"]["columns"][0].update(unit=3),
        lambda state: state["schema"]["columns"][1].update(levels=[[1]]),
        lambda state: state["schema"]["columns"][1].update(name="a"),
        lambda state: state["schema"]["options"].update(decimal="x"),
        lambda state: state.update(scaling=state["scaling"] * 0),
        lambda state: state.update(has_gaps=[False]),
        lambda state: state.pop("vocabularies"),
    ],
)
def test_a_spoiled_state_is_refused(spoil):
    state = fit({"a": [1, 2], "b": ["x", "y"]})[0].state()
    spoil(state)
    with pytest.raises(ValueError, match="not ones that fit gives"):
        TableEncoding.from_state(state)


def test_reading_needs_only_numpy():
    script = """
import sys
from fastcls.data.encoding import TableEncoding
from fastcls.data.inference import infer_schema
from fastcls.data.options import ColumnKinds

table = {"n": ["$1", "$2"], "d": ["31 Jan 2024", "2024-02-01T10:00+01:00"], "c": ["a", "b"]}
TableEncoding.fit(infer_schema(table, ColumnKinds()))[0].encode(table)
assert not {"pandas", "pyarrow", "polars", "scipy", "sklearn", "narwhals"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
