"""A numeric target on the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jaxnb


def test_a_target_with_fractions_goes_from_fit_to_every_export(run):
    done = run("fit penguins.csv --target bill_length_mm --out m --report r.html")
    assert "(a number)" in done.err
    assert "Cross-validated R²: 0.8" in done.out
    assert "off by" in Path("r.html").read_text()

    table = pd.read_csv("penguins.csv")
    predicted = jaxnb.load("m").predict(table)
    written = pd.read_csv(io.StringIO(run("predict m penguins.csv --reasons").out))
    np.testing.assert_allclose(written["prediction"], predicted)
    assert (written["contribution 1"] < 0).any()  # what lowers a value is a reason too

    found = json.loads(run("evaluate m penguins.csv --json --report e.html").out)
    known = table["bill_length_mm"].notna()
    pair = (table["bill_length_mm"][known], predicted[known])
    assert found["r2"] == pytest.approx(metrics.r2_score(*pair))
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
    for form in ("text", "rules", "surrogates", "sql", "json", "dot"):
        assert "species" in run(f"show m --format {form}").out
    assert f"→ {predicted[0]:.2f}" in run("show m --path penguins.csv --plot t.png").out
    for flags in ("--proba", "--threshold a=0.5", "--loss-matrix 0,1;1,0"):
        assert "no classes" in run(f"predict m penguins.csv {flags}", status=1).err


def test_whole_numbers_are_classes_unless_the_flag_says_otherwise(run):
    options = "--target flipper_length_mm --prune none --max-depth 2 --cv 2"
    assert "--regression" in run(f"fit penguins.csv {options}").err
    assert "R²" in run(f"fit penguins.csv {options} --regression").out
    for flags, message in {
        "--target species --regression": "holds numbers, but has 'Adelie'",
        "--target bill_depth_mm --model mlp": "jaxnb fit --regression",
        "--target body_mass_g --regression --model mlp": "--model tree",
        "--target bill_depth_mm --criterion entropy": "not an option of a regression tree",
    }.items():
        assert message in run(f"fit penguins.csv {flags}", status=1).err


@pytest.mark.parametrize("cells", [("1,5", "2,5"), ("$1.50", "$2.50"), ("150%", "250.0%")])
def test_a_target_is_read_like_any_column_of_numbers(run, cells):
    lines = [f"{x % 2};{cells[x % 2]}" for x in range(20)]
    Path("t.csv").write_text("\n".join(["x;y", "0;-", *lines]))
    run("fit t.csv --target y --penalty 0 --out m")
    assert jaxnb.load("m").predict({"x": [0, 1]}).tolist() == [1.5, 2.5]
    assert json.loads(run("evaluate m t.csv --json").out)["mae"] == 0
