import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import issparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, RobustScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastcls
from fastcls.data.encoding import TableEncoding
from fastcls.data.migration import table_state
from fastcls.preprocessing import TableEncoder

N = 60
MIXED = {
    "size": [float(i % 13) if i % 7 else None for i in range(N)],
    "count": [i % 5 for i in range(N)],
    "city": [["Oslo", "Lima", None, "東京"][i % 4] for i in range(N)],
    "member": [[True, False, None][i % 3] for i in range(N)],
    "seen": [datetime.datetime(2024, 1, 1 + i % 28, i % 24) if i else None for i in range(N)],
    "note": [f"order {i} came {'late' if i % 2 else 'on time'}" for i in range(N)],
    "token": [f"a{i * 7919:x}" for i in range(N)],
    "user_id": list(range(N)),
    "version": ["v1"] * N,
    "spare": [None] * N,
}
KINDS = "numerical numerical categorical boolean date text identifier identifier constant empty"


def encoded(columns, **options):
    encoder = TableEncoder(**options).set_output(transform="pandas")
    return encoder.fit_transform(pd.DataFrame(columns)).to_dict("list")


def kind_of(values, name="x"):
    return TableEncoder().fit(pd.DataFrame({name: values})).columns_[0].kind


@parametrize_with_checks([TableEncoder()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_the_three_kinds_of_column():
    table = {
        "animal": ["dog", "cat", "hen"],
        "food": [4, 2, 7],
        "health": ["good", "bad", "average"],
    }
    assert encoded(table, ordinal={"health": ["bad", "average", "good"]}, scale=False) == {
        "food": [4, 2, 7],
        "health": [2, 0, 1],
        "animal=cat": [0, 1, 0],
        "animal=dog": [1, 0, 0],
        "animal=hen": [0, 0, 1],
    }


def test_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    numbers, levels = rng.lognormal(size=(101, 3)), rng.choice(list("abcde"), (101, 2))
    expected = (
        RobustScaler().fit_transform(numbers),
        OneHotEncoder().fit_transform(levels).toarray(),
    )
    table = np.hstack((numbers.astype(object), levels))
    for sparse in (False, True):
        result = TableEncoder(sparse_output=sparse).fit_transform(table)
        assert issparse(result) == sparse
        np.testing.assert_allclose(
            result.toarray() if sparse else result, np.hstack(expected), 1e-6
        )


@pytest.mark.parametrize(
    "make",
    [
        pl.DataFrame,
        pa.table,
        dict,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        lambda columns: pd.DataFrame(columns, dtype=object),
        lambda columns: pl.DataFrame(columns).to_dicts(),
    ],
)
def test_every_kind_of_table_is_read_alike(make):
    expected = TableEncoder().fit(pd.DataFrame(MIXED))
    encoder = TableEncoder().fit(make(MIXED))
    assert [column.kind for column in encoder.columns_] == KINDS.split()
    assert encoder.summary() == expected.summary()
    assert (encoder.transform(make(MIXED)) != expected.transform(pd.DataFrame(MIXED))).nnz == 0


def test_a_dict_is_one_row_and_needs_only_the_used_columns():
    encoder = pickle.loads(pickle.dumps(TableEncoder().fit(MIXED)))
    whole = encoder.transform(MIXED)
    assert whole.shape == (N, len(encoder.get_feature_names_out()))
    for i in range(8):
        row = {name: MIXED[name][i] for name in reversed(encoder.required_columns_)}
        assert (encoder.transform(row | {"extra": 1}) != whole[[i]]).nnz == 0


def test_all_missing_values_are_one_and_unseen_ones_are_no_known_level():
    encoder = TableEncoder().fit({"x": np.array(["a", None, np.nan, pd.NA, "", " ", "b"], object)})
    assert encoder.columns_[0].levels == ["a", "b", None]
    assert encoder.transform({"x": ["", "c", "a"]}).tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    assert encoder.encode({"x": ["", "c", "a"]}).ids.tolist() == [[2], [encoder.id_count_ - 1], [0]]


def test_rare_levels_share_a_feature_with_unseen_ones():
    encoder = TableEncoder(min_count=2).fit({"x": list("aabbcd")})
    assert list(encoder.get_feature_names_out()) == ["x=a", "x=b", "x_other"]
    assert encoder.transform({"x": ["c", "z"]}).tolist() == [[0, 0, 1]] * 2


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"{i}.5" for i in range(30)] + [" "], "numerical"),
        (pd.Categorical([f"{i % 30}.5" for i in range(90)]), "categorical"),
        ([f"{i % 30:05}" for i in range(90)], "categorical"),
        ([f"2024-03-{i + 1:02}" for i in range(30)], "date"),
        ([datetime.date(2024, 1, i + 1) for i in range(5)], "date"),
        (pd.to_timedelta([1, 2, None], unit="h"), "numerical"),
        ([f"这家店的菜很好吃{i}" for i in range(30)], "text"),
        (["a long level with many words", "another one"] * 30, "categorical"),
        (list(range(50)), "numerical"),
        ([1.0, None, 1.0], "numerical"),
        (pd.arrays.SparseArray([0, 1, 0, 2]), "numerical"),
        (["yes", None, "yes"], "categorical"),
        ([2, "4", "more"], "categorical"),
    ],
)
def test_inference(values, kind):
    assert kind_of(values) == kind


def test_an_outlier_or_an_offset_does_not_flatten_the_other_values():
    assert encoded({"x": [1, 2, 3, 4, 1e300]})["x"][:4] == [-1, -0.5, 0, 0.5]
    assert encoded({"x": 10**15 + np.arange(5)})["x"] == [-1, -0.5, 0, 0.5, 1]


def test_blocks_of_columns_give_the_same_result_and_the_input_is_untouched(monkeypatch):
    frame = pd.DataFrame(MIXED).assign(more=lambda f: f["size"] ** 2)
    before, expected = frame.copy(), TableEncoder().fit_transform(frame)
    monkeypatch.setattr("fastcls.data.reader.BLOCK_CELLS", N)
    monkeypatch.setattr("fastcls.data.encoding.BLOCK_CELLS", N)
    assert (TableEncoder().fit_transform(frame) != expected).nnz == 0
    pd.testing.assert_frame_equal(frame, before)


def test_the_summary_escapes_control_characters():
    assert "\x1b" not in TableEncoder().fit({"\x1b[31m": [1, 2]}).summary()


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({}, {"x": [1, np.inf]}, "row 1: inf in column 'x' is infinity"),
        ({}, pd.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns named 'x'"),
        ({}, {"x": [{"a": 1}, {}]}, "'x' must hold single values"),
        ({}, {"x": []}, "0 rows"),
        ({}, [[1, 2], [3, 4], [5]], "row 2 of X has 1 values, but row 0 has 2"),
        ({}, pl.LazyFrame({"x": [1]}), "collect"),
        ({"drop": ["colour"]}, {"color": [1, 2]}, "nearest name is 'color'"),
        ({"drop": "x", "text": "x"}, {"x": [1, 2]}, "given as text and as dropped"),
        ({"ordinal": {"x": ["a"]}}, {"x": ["a", "b"]}, "'b' in column 'x' is not in its order"),
        ({"ordinal": ["x"]}, {"x": ["a", "b"]}, "must be a dict"),
        ({"numerical": ["x"]}, {"x": ["one", "two"]}, "'x' has no number"),
    ],
)
def test_refusals_when_fitting(options, table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TableEncoder(**options).fit(table)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"ages": 1, "day": None}, "lacks the column 'age'; the nearest name is 'ages'"),
        ({"age": "old", "day": None}, "'old' in column 'age' is not a number"),
        ({"age": 1, "day": "01/02/2024"}, "may have the day or the month first"),
        ({"age": 1, "day": 2024}, "2024 in column 'day' is not a date"),
    ],
)
def test_refusals_when_encoding(row, message):
    table = {"age": [1, 2], "day": pd.date_range("2024", periods=2)}
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(table).transform(row)


@given(
    st.lists(
        st.tuples(st.none() | st.floats(allow_infinity=False), st.text(max_size=2)), min_size=1
    )
)
def test_any_table_gives_finite_features_that_do_not_depend_on_other_rows(rows):
    encoder = TableEncoder(numerical=[0], categorical=[1]).fit(rows)
    features = encoder.transform(rows)
    assert np.isfinite(features).all()
    np.testing.assert_array_equal(encoder.transform(rows[-1:]), features[-1:])


def test_an_outlier_does_not_flatten_a_column_of_mostly_zeros():
    clean = (np.arange(200) % 5 == 0).astype(float)[:, None]
    spoiled = np.vstack([clean, [[99999]]])
    encoded = [TableEncoder().fit(x).transform(clean) for x in (clean, spoiled)]
    np.testing.assert_array_equal(*encoded)


def test_a_misspelled_key_in_one_dict_is_an_error():
    encoder = TableEncoder(scale=False).fit({"v": [1, 2, 3], "c": list("aba")})
    with pytest.raises(ValueError, match=r"X\[1\] lacks the column 'v', .* 'V'"):
        encoder.transform([{"v": 1, "c": "a"}, {"V": 1, "c": "a"}])
    rows = [{"v": 1, "c": "a", "extra": 0}, {"c": "a", "extra": 0}]
    assert encoder.transform(rows)[:, 0].tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [float, int])
def test_masked_entries_are_missing(dtype):
    masked = np.ma.masked_equal(np.array([[1], [2], [-999], [3]], dtype), -999)
    encoded = TableEncoder(scale=False).fit_transform(masked)
    assert encoded.tolist() == [[1, 0], [2, 0], [2, 1], [3, 0]]


def test_times_that_pandas_cannot_hold_are_levels():
    values = np.array([np.timedelta64(1, "M"), np.datetime64(10**15, "D"), "a"], object)
    assert len(TableEncoder().fit({"x": values}).columns_[0].levels) == 3


def test_an_extension_type_of_pairs_is_refused():
    frame = pl.from_pandas(pd.DataFrame({"x": pd.interval_range(0, 3)}))
    with pytest.raises(ValueError, match="'x' must hold single values"):
        TableEncoder().fit(frame)


def test_ordered_intervals_give_ranks():
    assert encoded({"x": pd.cut([1, 9, 5], [0, 3, 6, 9])}) == {"x": [0, 2, 1]}


def test_the_names_of_times_and_vectors():
    table = {"at": ["06:00", "18:30"], "v": [[1, 2], [3, 4]]}
    assert encoded(table, scale=False) == {"at_hour": [6, 18.5], "v_0": [1, 3], "v_1": [2, 4]}


def test_the_arguments_about_cells():
    table = {"n": ["1,234", "lost"], "d": ["01/02/50", "03/04/51"], "c": ["a", "A"]}
    cells = {"decimal": "comma", "dates": "month-first", "first_year": 1900, "spellings": "keep"}
    assert TableEncoder(**cells, missing="lost").fit(table).summary().splitlines() == [
        "n  numerical    1.234 to 1.234, 1 missing, decimal comma",
        "d  date         1950-01-02 to 1951-03-04, month first",
        "c  categorical  2 levels",
    ]


def test_an_argument_set_after_fitting_describes_new_data():
    encoder = TableEncoder(scale=False).fit({"x": [1, 2]})
    with pytest.raises(ValueError, match='pass decimal="point" or decimal="comma"'):
        encoder.transform({"x": "1,250"})
    assert encoder.set_params(decimal="comma").transform({"x": "1,250"}).tolist() == [[1.25]]


def test_a_pandas_output_keeps_the_index():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [10, 20, 30]}, index=[2, 0, 1])
    steps = ColumnTransformer([("own", TableEncoder(scale=False), ["a"])], remainder="passthrough")
    steps = pickle.loads(pickle.dumps(steps.set_output(transform="pandas").fit(frame)))
    for result in (steps.transform(frame), steps.fit_transform(frame)):
        assert result.index.tolist() == [2, 0, 1]
        assert result.to_numpy().tolist() == frame.to_numpy().tolist()


def test_a_sparse_matrix_from_an_earlier_step():
    steps = make_pipeline(OneHotEncoder(), TableEncoder())
    result = steps.fit_transform(np.arange(200)[:, None])
    np.testing.assert_array_equal(result.toarray(), np.eye(200))
    assert steps.get_feature_names_out()[-1] == "x0_199"


def test_no_rows_give_no_features():
    table = MIXED | {"at": ["06:00", "18:30"] * 30, "v": [[1, 2], [3, 4]] * 30}
    encoder = TableEncoder().fit(table)
    for empty in (pd.DataFrame(table)[:0], pa.table(table)[:0], {name: [] for name in table}):
        assert encoder.transform(empty).shape == (0, len(encoder.get_feature_names_out()))


def test_the_state_can_be_saved(tmp_path):
    encoder = TableEncoder().fit(MIXED)
    fastcls.save(encoder.state(), tmp_path / "encoder")
    loaded = TableEncoder().load_state(fastcls.load(tmp_path / "encoder"))
    assert (loaded.transform(MIXED) != encoder.transform(MIXED)).nnz == 0
    assert b"fastcls.data" not in pickle.dumps(encoder)


def format_1_state():
    def column(name, kind, levels=()):
        return {"name": name, "kind": kind, "detail": "", "levels": [*levels], "has_other": False}

    levels = column("c", "categorical", ["a", "b'y'"])
    return {
        "columns": [column("n", "numerical"), column("d", "date"), levels],
        "named": True,
        "scaling": np.array([[0.0] * 5, [0] * 5, [1] * 5]),
        "has_gaps": np.zeros(5, bool),
        "vocabularies": [],
    }


def test_a_state_of_format_1_keeps_the_rules_that_it_was_fitted_by():
    table = {"n": [1, 2], "d": ["1970-01-01T09:00+03:00"] * 2, "c": ["A", b"y"]}
    codes = TableEncoder().load_state(format_1_state()).encode(table)
    assert (codes.numbers[:, 4].tolist(), codes.ids.tolist()) == ([6, 6], [[2], [1]])

    commands = {"lenient": [], "missing": ["-9"], "keep_spellings": False}
    commands |= {"notations": {"n": "comma"}, "units": {"n": "€"}}
    encoding = TableEncoding.from_state(table_state(format_1_state(), commands))
    codes = encoding.encode(table | {"n": ["1,250 €", "-9"]})
    assert (codes.numbers[:, 0].tolist(), codes.ids[0, 0]) == ([1.25, 0], 0)
