"""The SQL of a tree gives `predict`'s answers in real databases, for every type of column."""

import datetime as dt
import sqlite3
import warnings
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest

from jaxnb import TreeClassifier

START = pd.Timestamp("2023-10-29 00:00", tz="UTC")  # Berlin's clocks go back an hour later
SIZES = ["XS", "S", "M", "L", "XL", "it's huge"]


def moments(numbers, step):
    return START + pd.to_timedelta(numbers * step, "s")


def in_own_zones(numbers):
    zones = [dt.timezone(dt.timedelta(minutes=minutes)) for minutes in (-210, 0, 330)]
    found = [one.to_pydatetime().astimezone(zones[one.minute % 3]) for one in moments(numbers, 420)]
    return np.array(found, object)


COLUMNS = {
    "float64": lambda numbers: 0.1 + numbers * 2.0**-55,
    "float32": lambda numbers: (
        (np.float32(0.1).view(np.int32) + numbers).astype(np.int32).view(np.float32)
    ),
    "tenths": lambda numbers: (numbers / 10).astype(np.float32),
    "int64": lambda numbers: 2**62 + numbers,
    "decimal": lambda numbers: [Decimal(int(number)) / 100 for number in numbers],
    "bool": lambda numbers: numbers % 2 == 0,
    "text": lambda numbers: np.take(SIZES, numbers % 6),
    "ordered": lambda numbers: pd.Categorical.from_codes(numbers % 6, SIZES, ordered=True),
    "date": lambda numbers: moments(numbers, 86_400).date,
    "seconds": lambda numbers: moments(numbers, 1).tz_localize(None).as_unit("s"),
    "microseconds": lambda numbers: moments(numbers, 0.25).tz_localize(None).as_unit("us"),
    "fixed zone": lambda numbers: moments(numbers, 900).tz_convert("Asia/Kolkata").as_unit("us"),
    "summer time": lambda numbers: moments(numbers, 240).tz_convert("Europe/Berlin").as_unit("us"),
    "own zones": in_own_zones,
    "time": lambda numbers: moments(numbers, 1999.5).time,
    "duration": lambda numbers: pd.to_timedelta((numbers - 5) * 21_600, "s").as_unit("ns"),
    "short duration": lambda numbers: pd.to_timedelta(numbers, "ms").as_unit("ms"),
}


def in_sqlite(frame, sql):
    if isinstance(frame["x"].dropna().iloc[0], Decimal):
        frame = frame.astype(float)
    with sqlite3.connect(":memory:") as database, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that durations are stored as integers
        frame.to_sql("t", database, dtype={"x": "TEXT"} if frame["x"].dtype == object else None)
        return database.execute(f'SELECT {sql} FROM t ORDER BY "index"').fetchall()


def in_duckdb(frame, sql):
    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'America/Lima'")
        database.register("t", frame)
        return database.execute(f"SELECT {sql} FROM t").fetchall()


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("seed", range(2))
def test_sql_agrees_with_predict(kind, seed):
    rng = np.random.default_rng(seed)
    new = pd.DataFrame({"x": COLUMNS[kind](np.arange(40))})
    if seed and kind not in ("int64", "bool"):
        new = new.mask(rng.random(new.shape) < 0.1)
    trained_on = new.iloc[np.sort(rng.permutation(40)[:28])]
    model = TreeClassifier(prune=None).fit(trained_on, rng.choice(list("abc"), 28))
    assert model.get_n_leaves() > 1
    expected = [(label,) for label in model.predict(new)]
    for sql in (model.to_sql(), model.to_sql(surrogates=False)):
        assert in_sqlite(new, sql) == expected
        assert in_duckdb(new, sql) == expected
