"""Model files of every released format still open whole. Never write these files again.

Beside each is what the release that wrote it gave. Those named visits-* were fitted on visits.csv,
which is synthetic, and the others on the penguins.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxnb
from jaxnb import store
from jaxnb.models.registry import registered
from jaxnb.store import container

SAVED = Path(__file__).with_name("saved")
CURRENT = SAVED / f"version-{store.VERSION}"
VISITS = pl.read_csv(SAVED / "visits.csv", try_parse_dates=True)
OF_PENGUINS = sorted(set(SAVED.glob("*/*.jaxnb")) - set(SAVED.glob("*/visits-*.jaxnb")))
OF_VISITS = sorted(set(SAVED.glob("*/visits-*.jaxnb")) - set(SAVED.glob("*/visits-network-*")))


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda one: f"{one.parent.name}/{one.stem}")


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text("utf-8"))


def as_json(value):
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


def test_the_current_format_has_a_file_of_every_kind():
    assert {path.stem for path in CURRENT.glob("*.jaxnb")} >= {*registered(), "network"}


def test_every_field_of_every_record_has_a_value_in_some_file():
    filled = set()

    def note(record):
        names = [name for name, value in record.fields.items() if value is not None]
        filled.update((record.name, name) for name in names)
        return record

    for path in SAVED.glob("*/*.jaxnb"):
        container.map_records(note, container.read(path, store.VERSION).content)
    stored = {
        (name, field)
        for family in registered()
        for name, record_type in store.record_types(family).items()
        for field in record_type.fields
    }
    assert stored - filled == {("mlp", "penalty")}  # a perceptron has none


@each(OF_PENGUINS)
def test_a_saved_model_predicts_what_it_did(path, penguins):
    model = jaxnb.load(path)
    expected = recorded(path)
    X = penguins[0].assign(day=pd.date_range("2008-01-01", periods=344, tz="UTC"))[3::31]
    if path.stem == "regression-tree":
        np.testing.assert_allclose(model.predict(X), expected["values"], rtol=1e-12)
        return
    if path.stem == "network":
        shares = model.query_many(X[["island", "sex"]])["species"]
    else:
        shares = model.predict_proba(X)
        assert model.predict(X).tolist() == expected["labels"]
    np.testing.assert_allclose(shares, expected["probabilities"], atol=1e-5)
    assert model.to_text()
    if hasattr(model, "partial_fit"):
        assert not np.allclose(model.partial_fit(X, ["Adelie"] * len(X)).predict_proba(X), shares)


@each(OF_VISITS)
def test_a_saved_model_opens_whole(path):
    model = jaxnb.load(path)
    expected = recorded(path)
    X = VISITS[::9].with_columns(note=pl.lit("n"))
    if path.stem.endswith("unnamed"):
        X = X.select("dose", pl.col("day").dt.month()).to_numpy()

    assert model.classes_.tolist() == expected["classes"]
    assert model.predict(X).tolist() == expected["labels"]
    np.testing.assert_allclose(model.predict_proba(X), expected["probabilities"], atol=1e-5)
    assert as_json(model.get_params()).items() >= expected["options"].items()
    schema = store.load(path).schema
    assert schema.target == expected["target"]
    assert as_json(schema.reading) == (
        expected["reading"] and expected["reading"] | {"last_year": 2068}
    )
    for name in ("penalty_", "cv_results_", "loss_curve_"):
        assert as_json(getattr(model, name, None)) == expected.get(name)
    for name in expected.keys() & {"to_text", "to_dict"}:
        assert as_json(getattr(model, name)()) == expected[name]
    if "to_sql" in expected:  # 7.3e0 is the same number as 7.3, but is never rounded to a REAL
        assert model.to_sql().replace("e0 ", " ") == expected["to_sql"].replace("e0 ", " ")
    if "after_partial_fit" in expected:
        if isinstance(model, jaxnb.NaiveBayesClassifier):  # whose variances then had no prior
            model.set_params(estimate="map", alpha=model.alpha + 1)
        model.partial_fit(VISITS.drop("outcome"), VISITS["outcome"])
        np.testing.assert_allclose(model.predict_proba(X), expected["after_partial_fit"], atol=1e-4)


def test_a_network_without_tables_opens_whole():
    path = SAVED / "version-1" / "visits-network-without-tables.jaxnb"
    network = jaxnb.load(path)
    assert as_json({"edges": network.edges, "states": network.states}) == recorded(path)


def contents(path):
    version, content = container.read(path, store.VERSION)
    return version, container.map_records(lambda record: {record.name: record.fields}, content)


@each(sorted(CURRENT.glob("*.jaxnb")))
def test_we_write_what_the_first_release_of_this_format_wrote(path, tmp_path):
    store.save(store.load(path), tmp_path / "again.jaxnb")
    np.testing.assert_equal(contents(tmp_path / "again.jaxnb"), contents(path))
