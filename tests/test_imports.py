"""A fit imports only what it needs."""

import subprocess
import sys
from importlib.resources import files

FOR_NO_FIT = {"jinja2", "matplotlib", "jaxnb.report"}
FOR_FILES = {"polars", "chardet", "python_calamine", "typer", "jaxnb.formats"}
OTHER_FAMILIES = {"optax", "jaxnb.mlp", "jaxnb.naive_bayes", "jaxnb.bayesnet"}


def imported_by(script, *arguments):
    noting = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    command = [sys.executable, "-c", noting + script, *map(str, arguments)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return set(output.splitlines()[-1].split())


def test_a_tree_is_fitted_saved_and_loaded_without_the_rest(tmp_path):
    script = """
import jaxnb, pandas
X = pandas.read_csv(sys.argv[1])
y = X.pop("party")
jaxnb.save(jaxnb.TreeClassifier().fit(X, y), sys.argv[2])
jaxnb.load(sys.argv[2]).predict(X)
"""
    modules = imported_by(script, files("jaxnb") / "data" / "votes.csv", tmp_path / "tree")
    assert "jaxnb.tree" in modules
    assert not modules & (FOR_NO_FIT | FOR_FILES | OTHER_FAMILIES)


def test_the_other_estimators_are_imported_without_files_or_optax():
    script = "from jaxnb import BayesNetClassifier, MLPClassifier, NaiveBayesClassifier"
    modules = imported_by(script)
    assert "jaxnb.mlp" in modules
    assert not modules & (FOR_NO_FIT | FOR_FILES | {"optax", "jaxnb.store", "jaxnb.tree"})


def test_the_command_fits_a_tree_without_scikit_learn_or_optax():
    script = "from jaxnb.cli import main; main()"
    modules = imported_by(script, "fit", files("jaxnb") / "data" / "votes.csv", "--target", "party")
    assert "jaxnb.tree" in modules
    assert not modules & (FOR_NO_FIT | {"sklearn", "scipy", "rich", "pandas", "optax"})
