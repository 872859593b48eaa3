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
from sklearn.preprocessing import OneHotEncoder, RobustScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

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


def test_ordered_categories_give_ranks():
    order, values = ["low", "mid", "high"], ["high", "low", None, "high"]
    for frame in (
        pd.DataFrame({"x": pd.Categorical(values, order, ordered=True)}),
        pl.DataFrame({"x": pl.Series(values, dtype=pl.Enum(order))}),
    ):
        assert TableEncoder().fit_transform(frame).tolist() == [[2, 0], [0, 0], [2, 1], [2, 0]]
    assert encoded({"x": pd.cut([1, 9, 5], [0, 3, 6, 9])}) == {"x": [0, 2, 1]}


def test_all_missing_values_are_one_and_unseen_ones_are_no_known_level():
    encoder = TableEncoder().fit({"x": np.array(["a", None, np.nan, pd.NA, "", " ", "b"], object)})
    assert encoder.columns_[0].levels == ["a", "b", None]
    assert encoder.transform({"x": ["", "c", "a"]}).tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    assert encoder.encode({"x": ["", "c", "a"]}).ids.tolist() == [[2], [encoder.id_count_ - 1], [0]]


def test_rare_levels_share_a_feature_with_unseen_ones():
    encoder = TableEncoder(min_count=2).fit({"x": list("aabbcd")})
    assert list(encoder.get_feature_names_out()) == ["x=a", "x=b", "x_other"]
    assert encoder.transform({"x": ["c", "z"]}).tolist() == [[0, 0, 1]] * 2


def test_text_is_not_retyped():
    levels = ["007", "07", "7", "NA", "None"]
    assert TableEncoder().fit({"x": levels}).columns_[0].levels == levels
    large = [2**53, 2**53 + 1, None]
    for frame in (pd.DataFrame({"x": large}, dtype="Int64"), pl.DataFrame({"x": large})):
        assert TableEncoder(categorical=["x"]).fit(frame).columns_[0].levels == large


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


def test_dates_become_parts_in_utc():
    dates = pd.to_datetime(["1970-01-02 07:00", "2024-03-01 01:00"]).tz_localize("Europe/Oslo")
    assert encoded({"t": dates}, scale=False) == {
        "t_days": [1.25, 19783],
        "t_day_of_year": [1, 60],
        "t_weekday": [4, 4],
        "t_hour": [6, 0],
    }


def test_an_outlier_or_an_offset_does_not_flatten_the_other_values():
    assert encoded({"x": [1, 2, 3, 4, 1e300]})["x"][:4] == [-1, -0.5, 0, 0.5]
    assert encoded({"x": 10**15 + np.arange(5)})["x"] == [-1, -0.5, 0, 0.5, 1]


def test_blocks_of_columns_give_the_same_result_and_the_input_is_untouched(monkeypatch):
    frame = pd.DataFrame(MIXED).assign(more=lambda f: f["size"] ** 2)
    before, expected = frame.copy(), TableEncoder().fit_transform(frame)
    monkeypatch.setattr("fastcls.preprocessing.survey.BLOCK_CELLS", N)
    monkeypatch.setattr("fastcls.preprocessing.encoding.BLOCK_CELLS", N)
    assert (TableEncoder().fit_transform(frame) != expected).nnz == 0
    pd.testing.assert_frame_equal(frame, before)


def test_the_summary_escapes_control_characters():
    assert "\x1b" not in TableEncoder().fit({"\x1b[31m": [1, 2]}).summary()


@pytest.mark.parametrize(
    ("options", "table", "message"),
    [
        ({}, {"x": [1, np.inf]}, "'x' has infinity in row 1"),
        ({}, pd.DataFrame([[1, 2]], columns=["x", "x"]), "2 columns named 'x'"),
        ({}, {"x": [[1], [2]]}, "'x' must hold single values"),
        ({}, {"x": []}, "0 rows"),
        ({}, [[1, 2], [3, 4], [5]], "row 2 of X has 1 values, but row 0 has 2"),
        ({}, pl.LazyFrame({"x": [1]}), "collect"),
        ({"drop": ["colour"]}, {"color": [1, 2]}, "nearest name is 'color'"),
        ({"drop": "x", "text": "x"}, {"x": [1, 2]}, "given as text and as dropped"),
        ({"ordinal": {"x": ["a"]}}, {"x": ["a", "b"]}, "'b', which is not in its order"),
        ({"ordinal": ["x"]}, {"x": ["a", "b"]}, "must be a dict"),
        ({"numerical": ["x"]}, {"x": ["1", "two"]}, "'x' is numerical, but has 'two'"),
    ],
)
def test_refusals_when_fitting(options, table, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TableEncoder(**options).fit(table)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"Age": 1, "zip": "1", "day": None}, "lacks the column 'age'; the nearest name is 'Age'"),
        ({"age": "old", "zip": "1", "day": None}, "'age' is numerical, but has 'old'"),
        ({"age": 1, "zip": 1, "day": None}, "'zip' has 1, but its levels are strings"),
        ({"age": 1, "zip": "1", "day": "01/02/2024"}, "'day' is of dates"),
        ({"age": 1, "zip": "1", "day": 2024}, "'day' is of dates"),
    ],
)
def test_refusals_when_encoding(row, message):
    table = {"age": [1, 2], "zip": ["1", "2"], "day": pd.date_range("2024", periods=2)}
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


@pytest.mark.parametrize(
    "values",
    [
        [i / 7 for i in range(N)],
        list(range(N)),
        [f"{i / 7:.3f}" for i in range(N)],
        [f"{1950 + i}-01-31" for i in range(N)],
    ],
)
def test_a_word_among_many_numbers_or_dates_is_an_error(values):
    frame = pd.DataFrame({"v": ["?", *values]})
    with pytest.raises(ValueError, match=r"column 'v' .* has '\?'.*categorical="):
        TableEncoder().fit(frame)
    assert TableEncoder(categorical=["v"]).fit(frame).columns_[0].kind == "categorical"


def test_texts_may_start_with_a_date():
    lines = [f"{1950 + i}-01-31 the disk is full" for i in range(N)]
    assert TableEncoder().fit({"line": lines}).columns_[0].kind == "text"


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


def test_numpy_durations_in_a_dict_count_in_seconds():
    encoder = TableEncoder(scale=False).fit({"wait": pd.to_timedelta([1, 2, 3], "s")})
    assert encoder.transform({"wait": np.timedelta64(5 * 10**9, "ns")}).tolist() == [[5]]
    assert encoder.transform({"wait": np.timedelta64("NaT", "ns")}).tolist() == [[2]]


def test_times_that_pandas_cannot_hold_are_levels():
    values = np.array([np.timedelta64(1, "M"), np.datetime64(10**15, "D"), "a"], object)
    assert len(TableEncoder().fit({"x": values}).columns_[0].levels) == 3


def test_an_extension_type_of_pairs_is_refused():
    frame = pl.from_pandas(pd.DataFrame({"x": pd.interval_range(0, 3)}))
    with pytest.raises(TypeError, match="'x' must hold single values"):
        TableEncoder().fit(frame)
