"""A new family is a package, one file in models/, an estimator and one entry in the registry."""

import json
import os
import subprocess
import sys
from pathlib import Path

# In a process of its own, since the entry must be there before the commands are imported.
SCRIPT = """
import contextlib, io, json, sys
from jaxnb.models.registry import FAMILIES, Registration

FAMILIES["centroid"] = Registration(
    name="centroid",
    title="Centroids",
    package="tests.centroid",
    predictor="tests.centroid.fitted:FittedCentroids",
    estimator="tests.centroid.estimator:CentroidClassifier",
)

import jaxnb.cli

def run(command):
    sys.argv = ["jaxnb", *command.split()]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            jaxnb.cli.main()
        except SystemExit as end:
            assert end.code == 0, command
    return printed.getvalue()

results = {
    "help": run("fit --help"),
    "fit": run("fit t.csv --target y --model centroid --sharpness 2 --out m"),
    "show": run("show m"),
    "compare": run("compare t.csv --target y --model centroid --json --report r.html --out best"),
    "loaded": repr(jaxnb.load("m")),
    "best": jaxnb.load("best").predict({"x": [1, 9]}).tolist(),
}
run("predict m t.csv --out p.csv")
print(json.dumps(results))
"""


def test_the_commands_fit_compare_and_save_a_new_family(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "0,a\n2,a\n8,b\n10,b\n" * 5)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)

    described = "--sharpness <float> Centroids: The factor on each squared distance. [default: 1]"
    assert described in " ".join(results["help"].split())
    assert results["show"] == "Means [[1.0], [9.0]]\n"
    assert results["fit"].startswith(results["show"])
    assert "Cross-validated accuracy: 100.0%" in results["fit"]
    ranking = [(row["model"], row["accuracy"]) for row in json.loads(results["compare"])]
    assert ranking == [("centroid", 1), ("majority", 0.5)]
    assert "Centroids" in (tmp_path / "r.html").read_text()
    assert results["loaded"] == "CentroidClassifier(sharpness=2.0)"
    assert results["best"] == ["a", "b"]
    assert (tmp_path / "p.csv").read_text().split()[1:] == list("aabb" * 5)
