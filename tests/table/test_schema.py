import datetime as dt
import enum
import inspect
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import jaxnb

NAN = np.nan
COLUMNS = {
    "size": [1.5, None, 3.0],
    "id": [2**62 + 1, 2**62, None],
    "colour": ["red", "blue", None],
    "flag": [True, None, False],
    "day": [dt.date(2024, 1, 2), None, dt.date(2024, 1, 1)],
    "price": [Decimal("2.5"), Decimal(1), None],
    "nothing": [None, None, None],
}
CODES = [
    [1.5, 0, 1, 1, 0, 2.5, NAN],
    [NAN, -1, 0, NAN, NAN, 1, NAN],
    [3, NAN, NAN, 0, -8.64e10, NAN, NAN],
]
FORMS = {
    "dict": lambda: COLUMNS,
    "pandas-objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas-nullable": lambda: pd.DataFrame(
        {name: pd.array(values) for name, values in COLUMNS.items()}
    ),
    "pandas-arrow": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "arrow": lambda: pa.table(COLUMNS),
    "rows": lambda: list(zip(*COLUMNS.values(), strict=True)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_gives_the_same_codes(form):
    schema, data = jaxnb.encode(FORMS[form](), ["b", "a", "b"])
    assert data.n_levels == (0, 0, 2, 2, 0, 0, 1)
    np.testing.assert_allclose(data.x, CODES, rtol=1e-6)
    np.testing.assert_array_equal(schema.encode(pl.DataFrame(COLUMNS)), data.x)
    assert (schema.classes.tolist(), data.y.tolist()) == (["a", "b"], [1, 0, 1])


def test_columns_are_matched_by_name_and_unseen_levels_are_missing():
    schema, _ = jaxnb.encode(pd.DataFrame({"c": ["x", "y"], "n": [1, 2]}), [0, 1])
    codes = schema.encode(pl.DataFrame({"extra": [0, 0], "n": [5, None], "c": ["new", "y"]}))
    np.testing.assert_array_equal(codes, [[NAN, 5], [1, NAN]])
    with pytest.raises(ValueError, match="lacks 'n'"):
        schema.encode({"c": ["x"]})
    with pytest.raises(ValueError, match="'n' held numbers in training, but row 1 has 'two'"):
        schema.encode({"c": ["x", "x"], "n": ["1", "two"]})


@pytest.mark.parametrize("categorical", [["a"], "a", [0], [-2], [True, False]])
def test_numbers_can_be_levels_however_they_are_spelt_later(categorical):
    schema, data = jaxnb.encode(
        {"a": [10, 2, 10], "b": [1, 2, 3]}, [0, 1, 0], categorical=categorical
    )
    assert data.n_levels == (2, 0)
    for later in ([2.0, 10.0, NAN], ["2", "10", "x"]):
        np.testing.assert_array_equal(schema.encode({"a": later, "b": [0] * 3})[:, 0], [0, 1, NAN])


def test_a_categorical_column_keeps_only_the_levels_that_occur():
    for frame in (
        pd.DataFrame({"c": pd.Categorical([7, 3], [3, 5, 7])}),
        pl.DataFrame({"c": ["7", "3"]}, {"c": pl.Categorical}),
    ):
        assert jaxnb.encode(frame, [0, 1])[1].n_levels == (2,)


def test_time_zones_are_compared_in_utc():
    moments = pd.to_datetime(["2024-01-01 10:00", "2024-01-01 11:00"], utc=True)
    schema, data = jaxnb.encode(pd.DataFrame({"t": moments}), [0, 1])
    np.testing.assert_array_equal(
        schema.encode(pd.DataFrame({"t": moments.tz_convert("Asia/Tokyo")})), data.x
    )


def test_a_float32_array_is_used_as_it_is():
    X = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    assert jaxnb.encode(X, np.arange(50) % 2)[0].encode(X) is X


Suit = enum.Enum("Suit", "CLUBS HEARTS")


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [2**63 + 1, 2**63],
        [3.0, -1.0],
        ["b", 1],
        [Suit.HEARTS, Suit.CLUBS],
        [dt.date(2024, 2, 1), dt.date(2024, 1, 1)],
    ],
)
def test_labels_of_any_type_come_back(labels):
    schema, data = jaxnb.encode([[0], [1]], labels)
    assert schema.classes[data.y].tolist() == labels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.zeros((0, 2)), "y": []}, "no rows"),
        ({"X": np.zeros((2, 0))}, "empty"),
        ({"X": [1, 2]}, "Reshape"),
        ({"X": [[1], [1, 2]]}, "differ in length"),
        ({"X": {"a": [1, 2], "b": [1]}}, "'b' has 1 rows"),
        (
            {"X": pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"])},
            "more than one column called 'a'",
        ),
        ({"X": {"a": [1, np.inf]}}, "'a' is infinite in row 1"),
        ({"X": np.array([[1], [-np.inf]], np.float32)}, "'x0' is infinite in row 1"),
        ({"y": [0, 1, 1]}, "X has 2 rows, but y has 3"),
        ({"y": [0.5, 1.5]}, "continuous"),
        ({"y": ["a", None]}, "target is missing"),
        ({"sample_weight": [1, -2]}, "negative in row 1"),
        ({"sample_weight": [1]}, "sample_weight must have shape"),
        ({"sample_weight": [0, 0]}, "every weight is zero"),
        ({"categorical": ["Colr"]}, "did you mean 'colour'"),
        ({"categorical": [3]}, "column 3, but the table has 1"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        jaxnb.encode(**{"X": {"colour": [1, 2]}, "y": [0, 1]} | arguments)


@pytest.mark.parametrize(
    "X", [scipy.sparse.eye(2), pl.LazyFrame({"a": [1, 2]}), pl.DataFrame({"a": [[1], [2]]})]
)
def test_what_is_no_table_is_refused(X):
    with pytest.raises(TypeError, match=r"toarray|collect|each cell"):
        jaxnb.encode(X, [0, 1])


def test_a_number_finds_the_one_level_that_spells_it():
    schema, _ = jaxnb.encode({"zip": ["007", "01", "1", "02", "002"]}, [0, 1, 0, 1, 0])
    levels = schema.columns[0].levels
    codes = schema.encode({"zip": [7, 1, 2]})[:, 0]
    np.testing.assert_array_equal(codes, [levels.index("007"), levels.index("1"), np.nan])


def test_a_column_with_only_unseen_levels_is_pointed_out():
    schema, _ = jaxnb.encode({"sex": ["f", "m"], "size": [1, 2]}, [0, 1])
    # Without the tests' check of shapes, which would otherwise be the caller.
    encode = inspect.unwrap(jaxnb.Schema.encode)
    with pytest.warns(UserWarning, match="none of the values in 'sex'") as records:
        encode(schema, {"sex": ["F", "M"] * 5, "size": [1, 2] * 5})
    assert [record.filename for record in records] == [__file__]


def test_a_polars_column_may_have_a_name_that_looks_like_a_pattern():
    frame = pl.DataFrame({"^a$": list("pq") * 15})
    labels = ["u", "v"] * 15
    assert jaxnb.TreeClassifier().fit(frame, labels).predict(frame).tolist() == labels
