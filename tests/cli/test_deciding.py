"""From `fit --scoring` to `evaluate` and a threshold."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jaxnb


@pytest.fixture
def loans(run):
    """Writes train.csv and test.csv, where one loan in six is bad; gives the latter's rows."""
    rng = np.random.default_rng(0)
    debt = rng.integers(10, size=900)
    is_bad = rng.random(900) < debt / 27
    table = pd.DataFrame(
        {
            "debt": debt,
            "branch": rng.choice(list("abcdef"), 900),
            "status": np.where(is_bad, "<b>bad", "good"),
        }
    )
    table[:600].to_csv("train.csv", index=False)
    table[600:].to_csv("test.csv", index=False)
    return table[600:]


def test_evaluate_agrees_with_scikit_learn(run, loans):
    assert "--scoring log-loss" in run("fit train.csv --target status").err
    fitted = run("fit train.csv --target status --scoring auc --out m --report fit.html")
    assert "--scoring" not in fitted.err
    assert "Cross-validated AUC: 0." in fitted.out
    found = json.loads(
        run("evaluate m test.csv --json --loss-matrix 0,9;1,0 --report test.html").out
    )

    model = jaxnb.load("m")
    shares = model.predict_proba(loans)
    labels = np.where(shares[:, 0] >= 0.1, "<b>bad", "good")  # as these costs call for
    y = loans["status"]
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, shares[:, 1]))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, shares))
    assert found["confusion"] == metrics.confusion_matrix(y, labels).tolist()
    assert found["recall"] == metrics.recall_score(y, labels, average=None).tolist()
    assert found["cost"] == pytest.approx(np.mean((y != labels) * np.where(y == "good", 1, 9)))
    baseline = found["baseline"]
    assert (baseline["auc"], baseline["recall"]) == (0.5, [1, 0])  # refusing all costs least
    assert baseline["cost"] == pytest.approx(np.mean(y == "good"))
    assert f"AUC {found['auc']:.3f} 0.500" in " ".join(run("evaluate m test.csv").out.split())
    for name in ("fit.html", "test.html"):
        page = Path(name).read_text()
        assert all(
            word in page for word in ("ROC", "Calibration", "Thresholds", "Lift", "&lt;b&gt;bad")
        )
        assert "<b>bad" not in page

    assert "Held-out" in Path("fit.html").read_text()
    assert "Held-out pred" not in page  # nothing tells whether the rows of test.csv are new
    assert "Cost per row</th>" in page
    assert "probability is at least 0.1." in page

    threshold = float(np.median(shares[:, 0]))
    output = run(f"predict m test.csv --threshold <b>bad={threshold}").out
    is_flagged = pd.read_csv(io.StringIO(output))["prediction"] != "good"
    assert is_flagged.tolist() == (shares[:, 0] >= threshold).tolist()
    assert "e0" in run("show m --format sql --probability-of good --no-surrogates").out


def test_a_report_shows_no_skill_that_only_the_training_rows_have(run):
    rng = np.random.default_rng(0)
    pd.DataFrame({"x": rng.random(400), "y": rng.integers(2, size=400)}).to_csv(
        "t.csv", index=False
    )
    run("fit t.csv --target y --prune none --report r.html")
    accuracy = Path("r.html").read_text().partition('Accuracy</td><td class="number">')[2]
    assert 40 < float(accuracy[:4]) < 60


@pytest.mark.parametrize(
    "models",
    ["", "--model tree --model naive-bayes-weights --model aode"],
    ids=["every-model", "three"],
)
def test_compare_ranks_by_the_score_on_whole_groups(run, loans, models):
    options = f"--scoring log-loss --groups branch --cv 3 --json {models}"
    done = run(f"compare train.csv --target status {options}")
    ranking = json.loads(done.out)
    assert {"naive-bayes-weights", "aode", "tree"} < {one["model"] for one in ranking}
    losses = [one["log_loss"] for one in ranking]
    assert losses == sorted(losses)
    assert "from 1 column" in done.err
    loans.assign(branch=loans["debt"] % 2).to_csv("two.csv", index=False)
    run("fit two.csv --target status --groups branch --report two.html")
    assert "over 6 folds" in run("fit train.csv --target status --groups branch").out


@pytest.mark.parametrize("labels", [(0, 1), (True, False), (1.0, 2.0), ("01", "NA")])
def test_labels_of_any_type_are_matched(run, labels):
    table = pd.DataFrame({"x": np.arange(40) % 2, "y": labels * 20})
    jaxnb.save(jaxnb.TreeClassifier(prune=None).fit(table[["x"]], table["y"]), "m")
    table.to_csv("t.csv", index=False)
    assert json.loads(run("evaluate m t.csv --json").out)["accuracy"] == 1
    assert len(set(run(f"predict m t.csv --threshold {labels[0]}=0").out.split())) == 2


def test_mistakes_are_named(run, loans):
    run("fit train.csv --target status --out m")
    loans.assign(status=["lost", "", *loans["status"][2:]]).to_csv("odd.csv", index=False)
    done = run("evaluate m odd.csv --json")
    assert "never saw the label 'lost'" in done.err
    assert "Left out 1 row without a label" in done.err
    assert json.loads(done.out)["recall"][2] == 0
    for command, message in {
        "evaluate m votes.csv": "debt",
        "evaluate m test.csv --target debt": "the model predicts from 'debt'",
        "evaluate m test.csv --loss-matrix 0,1,1;1,0,1;1,1,0": "--loss-matrix must be 2 × 2",
        "predict m test.csv --threshold god=0.5": "did you mean 'good'",
        "predict m test.csv --threshold good=20": "P from 0 to 1",
        "fit train.csv --target status --scoring gini": "--scoring gini is not known",
        "fit train.csv --target status --groups status": "different columns",
        "show m --probability-of good": "--format sql",
    }.items():
        assert message in run(command, status=1).err, command


def test_reasons_are_the_largest_contributions_to_the_prediction(run):
    run("fit penguins.csv --target species --penalty 0.05 --out m")
    written = pd.read_csv(io.StringIO(run("predict m penguins.csv --reasons").out))
    model = jaxnb.load("m")
    X = pd.read_csv("penguins.csv")
    predicted = np.searchsorted(model.classes_, written.prediction)
    added = model.contributions(X)[np.arange(len(X)), :-1, predicted]
    assert written["reason 1"].tolist() == model.feature_names_in_[added.argmax(1)].tolist()
    np.testing.assert_allclose(written["contribution 1"], added.max(1), atol=1e-6)
    assert written[["reason 3", "contribution 3"]].isna().all(axis=None)  # it uses two columns
    assert "otherwise" in run("show m --format short-rules").out


@pytest.mark.parametrize("family", ["tree", "naive-bayes", "mlp", "bayes-net"])
def test_every_family_decides_by_the_least_expected_cost(run, loans, family):
    run(f"fit train.csv --target status --model {family} --scoring log-loss --cv 2 --out m")
    risk = jaxnb.load("m").predict_proba(loans)[:, 0]
    is_bad = loans["status"] != "good"
    for flags, bar in {"": 0.2, "--threshold <b>bad=0.3": 0.3}.items():
        found = json.loads(run(f"evaluate m test.csv --json --loss-matrix 0,4;1,0 {flags}").out)
        assert found["cost"] == pytest.approx(
            np.where(is_bad, 4 * (risk < bar), risk >= bar).mean()
        )
        written = pd.read_csv(
            io.StringIO(run(f"predict m test.csv --loss-matrix 0,4;1,0 {flags}").out)
        )
        assert (written["prediction"] != "good").tolist() == (risk >= bar).tolist()


def test_a_comparison_under_costs_is_the_same_in_python(run, loans):
    flags = "--model naive-bayes --model tree --cv 3 --loss-matrix 0,4;1,0 --json --report r.html"
    ranking = json.loads(run(f"compare train.csv --target status {flags}").out)
    table = jaxnb.read_table("train.csv")
    found = jaxnb.compare(
        table.drop("status"),
        table["status"],
        models=["naive-bayes", "tree"],
        cv=3,
        loss_matrix=[[0, 4], [1, 0]],
    )
    costs = [one["cost"] for one in ranking]
    assert costs == sorted(costs) == [one["cost"] for one in found.results]
    assert found.cost_std > 0
    page = Path("r.html").read_text()
    for words in (
        "Best model",
        "What drives it</dt><dd>debt",
        "at least 0.2.",
        "train.csv",
        "--cv 3",
    ):
        assert words in page.partition("<h2>")[0]


@pytest.mark.parametrize("family", ["tree", "naive-bayes"])
def test_a_reason_comes_with_the_rows_value(run, family):
    run(f"fit votes.csv --target party --model {family} --out m")
    votes = pd.read_csv("votes.csv")[:90]
    votes["physician-fee-freeze"] = [None, "maybe", "y"] * 30
    votes.to_csv("t.csv", index=False)
    written = pd.read_csv(io.StringIO(run("predict m t.csv --reasons").out))
    expected = votes.fillna("(missing)").replace("maybe", "maybe (unseen, so missing)")
    cited = written.dropna(subset="reason 1")
    assert len(cited) > 10
    for row, name, value in cited[["reason 1", "value 1"]].itertuples():
        assert value == expected.loc[row, name]
