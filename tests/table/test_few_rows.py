"""A few rows get exactly the codes that they get among many."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxnb
from jaxnb.table import few_rows, schema
from jaxnb.table.inputs import as_table

N_ROWS = 60


def columns(seed):
    rng = np.random.default_rng(seed)

    def some_missing(values):
        return [None if rng.random() < 0.2 else value for value in values.tolist()]

    return {
        "float": some_missing(rng.normal(size=N_ROWS).round(1)),
        "float32": rng.normal(size=N_ROWS).astype(np.float32),
        "close": 1 + rng.integers(9, size=N_ROWS) * 2.0**-40 + rng.integers(2, size=N_ROWS),
        "far": 1e12 + rng.integers(50, size=N_ROWS) / 7,
        "tiny": rng.normal(size=N_ROWS) * 1e-60,
        "extreme": rng.choice([1e300, -1e300, -0.0, 1e-45, 3.0], N_ROWS),
        "int": some_missing(rng.integers(-5, 5, N_ROWS)),
        "huge": 2**62 + rng.integers(9, size=N_ROWS),
        "date": np.datetime64("2024-01-01", "ns") + rng.integers(99, size=N_ROWS).astype("m8[ns]"),
        "text": some_missing(rng.choice(["a", "b", "007", f"new {seed}"], N_ROWS)),
        "bool": some_missing(rng.random(N_ROWS) < 0.5),
        "code": some_missing(rng.integers(3 + seed, size=N_ROWS)),
        "tenths": rng.integers(4, size=N_ROWS).astype(np.float32) / 10,
    }


def of_objects(table):
    return pd.DataFrame(table).to_numpy(object)


def with_extension_types(table):
    frame = pd.DataFrame(table).astype({"text": "category", "code": "category"})
    return frame.astype({"int": "Int64", "bool": "boolean", "float": "Float64"})


def sliced(table, rows):
    if isinstance(table, dict):
        return {name: values[rows] for name, values in table.items()}
    return table[rows]


def assert_as_among_many(known, table):
    expected = known.encode(table)
    for size in (1, 5):
        parts = [sliced(table, slice(start, start + size)) for start in range(0, N_ROWS, size)]
        codes = np.concatenate([known.encode(part) for part in parts])
        assert codes.tobytes() == expected.tobytes()


@pytest.fixture(scope="module")
def schemas():
    """With all training values as knots, with a tree's thresholds, and with none."""
    y = np.arange(N_ROWS) % 2
    whole, _ = schema.encode_on_host(columns(0), y, None, ["code", "tenths"])
    tree = jaxnb.TreeClassifier(prune=None, categorical=["code", "tenths"]).fit(columns(0), y)
    return whole, tree.schema_, whole.without_knots()


@pytest.mark.parametrize(
    "kind", [dict, pd.DataFrame, pl.DataFrame, of_objects, with_extension_types]
)
def test_mixed_columns(schemas, kind):
    for known in schemas:
        for seed in (0, 1):
            assert_as_among_many(known, kind(columns(seed)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
def test_arrays_of_numbers(dtype):
    rng = np.random.default_rng(0)
    x, more = rng.integers(1, 6, (2, N_ROWS, 3)) * [1, 0.1, 30.3]
    known, _ = schema.encode_on_host(x, np.arange(N_ROWS) % 2, None, [0])
    assert_as_among_many(known, more.astype(dtype))


@pytest.mark.parametrize("name", ["date", "huge"])
def test_a_frame_of_one_type_loses_nothing(name):
    frame = pd.DataFrame({name: columns(0)[name]})
    known, _ = schema.encode_on_host(frame, np.arange(N_ROWS) % 2, None, None)
    assert_as_among_many(known, frame)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, of_objects])
def test_only_unusual_columns_take_the_long_way(schemas, kind):
    known = schemas[0]
    table = as_table(sliced(kind(columns(0)), slice(5)))
    lists = {i: table.as_list(i) for i in range(len(known.columns))}
    others = few_rows.fill_plain_columns(known.columns, lists, np.zeros((5, 13), np.float32))
    assert [known.names[i] for i in others] == ["huge", "date", "tenths"]


def test_a_date_is_not_taken_for_a_number():
    known, _ = schema.encode_on_host({"a": [1.0, 2.0]}, [0, 1], None, None)
    dates = {"a": np.array([5], "datetime64[ns]")}
    for table in (dates, pd.DataFrame(dates), pl.DataFrame(dates), dates["a"][None]):
        with pytest.raises(ValueError, match="held numbers in training"):
            known.encode(table)
