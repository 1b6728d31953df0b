import io
import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxnb
from tests.networks import SPRINKLER


def test_fit_prints_and_saves_what_the_estimator_would(run, votes):
    printed = run("fit votes.csv --target party --out votes.jaxnb").out
    expected = jaxnb.TreeClassifier().fit(*votes)
    assert printed.startswith(expected.to_text())
    assert (
        f"Cross-validated accuracy: {expected.cv_results_['mean_test_score'].max():.1%}" in printed
    )
    result = pd.read_csv(io.StringIO(run("predict votes.jaxnb votes.csv --proba").out))
    assert result["prediction"].tolist() == expected.predict(votes[0]).tolist()
    np.testing.assert_allclose(
        result[["P(democrat)", "P(republican)"]], expected.predict_proba(votes[0]), atol=1e-6
    )


def test_flags_become_options(run):
    flags = "--prune none --min-samples-leaf 100 --max-bins none --cv 3"
    printed = run(f"fit votes.csv --target party {flags} --out m").out
    assert "over 3 folds" in printed
    options = jaxnb.load("m").get_params()
    assert (options["prune"], options["min_samples_leaf"], options["max_bins"]) == (None, 100, None)


def test_predictions_cannot_start_a_formula_and_text_stays_text(run):
    Path("t.csv").write_text("code,y\n" + "1.0,=1+1\n1.00,-5\nx,@a\n" * 10)
    Path("new.csv").write_text("code\n1.00\n1.0\n")
    run("fit t.csv --target y --out m")
    run("predict m new.csv --out p.csv")
    assert Path("p.csv").read_text() == "prediction\n-5\n'=1+1\n"


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("fit votes.csv --target prty", 1, "did you mean 'party'"),
        ("fit votes.csv --targt party", 2, "--target"),
        ("fit absent.csv --target party", 1, "absent.csv: No such file"),
        ("fit votes.csv --target party --criterion gino", 1, "did you mean 'gini'"),
        ("fit votes.csv --target party --out votes.csv", 1, "also an input"),
        ("fit votes.csv --target party --out absent/m", 1, "no such folder"),
        ("predict votes.csv votes.csv", 1, "not a jaxnb model file"),
    ],
)
def test_a_mistake_gets_one_line(run, command, status, cause):
    result = run(command, status)
    assert cause in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)


def test_examples_come_with_their_credit(run):
    result = run("example penguins")
    assert result.out == Path("penguins.csv").read_text()
    assert "Gorman" in result.err


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "jaxnb", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout
    return {line.split()[-1] for line in done.stderr.splitlines()}


@pytest.mark.parametrize("command", ["--help", "--version", "example votes", "predict --help"])
def test_a_quick_command_does_not_import_jax(command):
    assert not {"jax", "numpy", "polars", "sklearn"} & imported_by(*command.split())


def test_the_flags_of_fit_need_no_table_reader():
    assert not {"optax", "polars", "sklearn"} & imported_by("fit", "--help")


def test_fitting_a_tree_imports_neither_optax_nor_scikit_learn():
    votes = files("jaxnb") / "data" / "votes.csv"
    assert not {"optax", "sklearn"} & imported_by("fit", str(votes), "--target", "party")


def test_show_offers_every_form(run):
    flags = "--splits multiway --loss-matrix 0,1,1;1,0,1;2,2,0"
    run(f"fit penguins.csv --target species {flags} --out m")
    model = jaxnb.load("m")
    assert run("show m").out == model.to_text() + "\n"
    assert run("show m --format sql").out == model.to_sql() + "\n"
    assert run("show m --format dot").out == model.to_dot() + "\n"
    assert json.loads(run("show m --format json").out) == model.to_dict()
    assert run("show m --format rules").out.splitlines() == list(map(str, model.rules()))
    assert "agreement" in run("show m --format surrogates").out
    assert "by the surrogate island" in run("show m --path penguins.csv --row 4").out
    run("show m --plot p.png --kind pruning")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert "picture format" in run("show m --plot p.doc", 1).err


def test_query(run):
    Path("n.bif").write_text(SPRINKLER)
    assert (
        run("query n.bif --given lawn=table --variable rain").out
        == "rain  <5   0.3651\n      >=5  0.6349\n"
    )
    assert (
        json.loads(run("query n.bif --given rain=>=5 sprinkler=off --most-probable --json").out)[
            "lawn"
        ]
        == "table"
    )
    assert "did you mean 'lawn'" in run("query n.bif --given lwn=table", 1).err
    assert "0 -> 1" in run("show n.bif --format dot").out


@pytest.mark.parametrize("family", ["naive-bayes", "mlp", "bayes-net"])
def test_every_family_fits_shows_and_predicts(run, family, penguins):
    printed = run(f"fit penguins.csv --target species --model {family} --out m").out
    assert printed.startswith(run("show m --format text --plot p.svg").out)
    assert "Cross-validated accuracy: 9" in printed
    assert (
        run("predict m penguins.csv").out.split()[1:]
        == jaxnb.load("m").predict(penguins[0]).tolist()
    )
    assert "no rules form" in run("show m --format rules", 1).err


def test_any_family_takes_its_folds_from_cv(run):
    assert (
        "over 2 folds" in run("fit votes.csv --target party --model mlp --max-epochs 2 --cv 2").out
    )
    assert (
        "chosen from 7"
        in run("fit votes.csv --target party --model bayes-net --penalty cv --cv 2").out
    )


def test_version(run):
    assert run("--version").out == f"jaxnb {jaxnb.__version__}\n"


def test_learn_writes_a_network_and_its_picture(run):
    told = run("learn penguins.csv --out p.bif --tier species,sex --tier body_mass_g --resamples 4")
    assert "species → " in told.out
    assert "body_mass_g → s" not in told.out
    assert Path("p.bif.png").stat().st_size > 10_000
    answer = run("query p.bif --given body_mass_g=5900 --variable species --most-probable").out
    assert answer.split() == ["species", "Gentoo"]
