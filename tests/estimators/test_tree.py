import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from jaxnb import Dataset, TreeClassifier, tree
from jaxnb.models.tree import sizes as host
from jaxnb.tree.grow.limits import bins_for
from tests import tables


def grown(**options):
    return TreeClassifier(prune=None, **options)


def column(*values, dtype=None):
    return np.array(values, dtype).reshape(-1, 1)


@pytest.mark.optimised
def test_the_votes_give_a_small_tuned_tree(votes):
    X, y = votes
    model = TreeClassifier().fit(X, y)
    assert 2 <= model.get_n_leaves() <= 12
    assert model.feature_names_in_[model.feature_importances_.argmax()] == "physician-fee-freeze"
    accuracy = model.cv_results_["mean_test_score"]
    assert model.penalty_ == model.cv_results_["penalty"][accuracy == accuracy.max()].max()
    assert accuracy.max() > 0.94
    assert accuracy[-1] == pytest.approx(267 / 435)
    given = TreeClassifier(penalty=model.penalty_, shrinkage=model.shrinkage_)
    assert given.fit(X, y).to_text() == model.to_text()


def test_text(penguins):
    assert grown(max_depth=2).fit(*penguins).to_text().splitlines() == [
        "all rows (344)",
        "├─ flipper_length_mm ≤ 206 (214)",
        "│  ├─ bill_length_mm ≤ 43.4 → Adelie (146 of 151)",
        "│  └─ bill_length_mm > 43.4 → Chinstrap (58 of 63)",
        "└─ flipper_length_mm > 206 (130)",
        "   ├─ island = Biscoe → Gentoo (123 of 123)",
        "   └─ island in {Dream, Torgersen} → Chinstrap (5 of 7)",
    ]


@pytest.mark.optimised
def test_same_tree_as_scikit_learn_where_nothing_ties():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 4)).astype(np.float32)
    y = (X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=5000)) > 0
    options, new = (
        {"max_depth": 5, "min_samples_leaf": 40},
        rng.normal(size=(70_000, 4)).astype(np.float32),
    )
    expected = DecisionTreeClassifier(**options).fit(X, y).predict_proba(new)
    np.testing.assert_allclose(grown(**options).fit(X, y).predict_proba(new), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ((1, 1 + 2**-50, 1 + 2**-51, 1 + 3 * 2**-52), "float64"),
        ((1e300, 3e300, 2e300, 2.000001e300), "float64"),
        ((0, 4e-320, 2e-320, 3e-320), "float64"),
        ((1, 2, 1.5, 1.5000001), "float32"),
        ((2**62, 2**62 + 4, 2**62 + 2, 2**62 + 3), "int64"),
        ((17 * 10**17, 17 * 10**17 + 4, 17 * 10**17 + 2, 17 * 10**17 + 3), "datetime64[ns]"),
    ],
)
def test_a_threshold_lies_exactly_midway_and_a_value_on_it_goes_left(values, dtype):
    X = column(*values, dtype=dtype)
    assert grown().fit(X[:2], [0, 1]).predict(X).tolist() == [0, 1, 0, 1]


def test_float32_rows_need_no_pass_even_after_training_on_float64():
    model = grown().fit(column(0.1, 0.3, 0.8), [0, 1, 0])
    X = column(0.19, 0.2, 0.56, dtype=np.float32)  # float32's 0.2 is just above the threshold
    assert model._predictor.schema.encode(X) is X
    assert model.predict(X).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("X", "y", "expected"),
    [
        (column(1, 2, 3), list("aaa"), list("aaa")),
        (column(1), ["a"], ["a"]),
        (column(5, 5, 5), list("abb"), list("bbb")),
        (column(np.nan, np.nan, np.nan), list("abb"), list("bbb")),
        (column(*range(20), *range(100, 103)), list("a" * 20 + "bbb"), list("a" * 20 + "bbb")),
    ],
    ids=["one class", "one row", "constant", "empty column", "class rarer than the folds"],
)
def test_degenerate_tables_just_work(X, y, expected):
    model = TreeClassifier().fit(X, y)
    assert model.predict(X).tolist() == expected
    assert model.predict_proba(X[:0]).shape == (0, len(set(y)))
    assert model.to_text().startswith("all rows")


def test_weight_zero_is_an_absent_row_in_the_folds_too(penguins):
    X, y = penguins
    kept = np.arange(len(y)) % 7 > 0
    assert (
        TreeClassifier().fit(X, y, kept).to_text()
        == TreeClassifier().fit(X[kept], y[kept]).to_text()
    )


def test_class_weights_multiply_row_weights():
    X, y = column(1, 1, 1, 1), list("aaab")
    np.testing.assert_allclose(grown(class_weight="balanced").fit(X, y).predict_proba(X), 0.5)
    np.testing.assert_allclose(
        grown(class_weight={"b": 2}).fit(X, y, [1, 1, 2, 6]).predict_proba(X)[0], [0.25, 0.75]
    )


def test_auto_bins_start_above_50000_rows():
    assert [bins_for(tree.Config(), rows, 2) for rows in (50_000, 50_001)] == [None, 256]
    assert [bins_for(tree.Config(), rows, 500) for rows in (4000, 4001)] == [None, 256]
    assert bins_for(tree.Config(max_bins=None), 10**6, 2) is None
    X = np.arange(50_000.0)[:, None]  # padding takes it past 50,000
    assert grown(max_depth=1).fit(X, X[:, 0] > 1234).score(X, X[:, 0] > 1234) == 1


def test_a_node_table_that_runs_out_is_enlarged(monkeypatch):
    monkeypatch.setattr(host, "_FIRST_TABLE_BYTES", 2**14)
    assert grown().fit(column(*range(200)), np.arange(200) % 2).get_n_leaves() == 200


def test_warnings_explain_a_stunted_tree():
    with pytest.warns(UserWarning, match="max_nodes=3"):
        grown(max_nodes=3).fit(column(1, 2, 3), [0, 1, 0])


def test_an_id_column_is_refused_by_name():
    with pytest.raises(ValueError, match="'id' has 10,001 levels"):
        grown().fit(pd.DataFrame({"id": np.arange(10_001).astype(str)}), np.arange(10_001) % 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prune": "cost_complexity"}, "did you mean 'cost-complexity'"),
        ({"penalty": "auto"}, 'penalty, unless "cv"'),
        ({"penalty": -1}, "at least 0"),
        ({"cv": 1}, "cv must be"),
        ({"class_weight": {"c": 2}}, "class_weight names 'c'"),
        ({"random_state": "x"}, "random_state"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        TreeClassifier(**options).fit(column(1, 2), list("ab"))


def test_a_loss_matrix_moves_labels_and_keeps_the_splits_that_matter_to_it():
    X, y = np.repeat([0, 1], 100)[:, None], np.r_[np.zeros(100, int), np.arange(100) % 4 == 0]
    assert TreeClassifier().fit(X, y).get_n_leaves() == 1
    model = TreeClassifier(loss_matrix=[[0, 1], [5, 0]]).fit(X, y)
    assert model.predict([[0], [1]]).tolist() == [0, 1]
    assert model.predict_proba([[1]]).tolist() == [[0.75, 0.25]]
    with pytest.raises(ValueError, match="2 classes, loss_matrix"):
        TreeClassifier(loss_matrix=np.ones((3, 3))).fit(X, y)


def test_the_one_standard_error_rule_takes_the_largest_penalty_near_the_best(penguins):
    best, simple = (
        TreeClassifier(one_standard_error=flag).fit(*penguins) for flag in (False, True)
    )
    curve = pd.DataFrame(simple.cv_results_)
    top = curve.loc[curve["mean_test_score"].idxmax()]
    near = curve[curve["mean_test_score"] >= top["mean_test_score"] - top["std_test_score"] / 3]
    assert best.penalty_ < simple.penalty_ == near["penalty"].max()
    assert simple.get_n_leaves() == near["n_leaves"].min()


@pytest.mark.parametrize(
    "options",
    [{"prune": "mdl"}, {"prune": "mdl", "penalty": 1}, {"prune": "reduced-error"}],
    ids=str,
)
def test_other_pruning_rules_find_a_small_tree_in_the_votes(options, votes):
    model, grown = TreeClassifier(**options).fit(*votes), TreeClassifier(prune=None).fit(*votes)
    assert 2 <= model.get_n_leaves() < grown.get_n_leaves() / 2
    assert model.score(*votes) > 0.95
    assert options["prune"] != "mdl" or model.description_length() < grown.description_length()


def test_reduced_error_prunes_on_the_users_rows(votes):
    X, y = votes
    model = TreeClassifier(prune="reduced-error")
    assert model.fit(X, y, X_val=X, y_val=y).score(X, y) == TreeClassifier(prune=None).fit(
        X, y
    ).score(X, y)
    assert model.fit(X, y, X_val=X, y_val=["democrat"] * len(y)).get_n_leaves() == 1


def test_many_thin_levels_of_noise_do_not_spoil_the_default(votes):
    X, y = votes
    noisy = X.assign(
        zip=np.random.default_rng(0).integers(200, size=len(y)).astype(str), id=X.index.astype(str)
    )
    with pytest.warns(UserWarning, match="left out 'id'"):
        assert TreeClassifier().fit(noisy, y).to_text() == TreeClassifier().fit(X, y).to_text()


def test_nodes_left_ungrown_are_only_those_that_pruning_would_take():
    x, y, weight = tables.mixed(0, n_levels=(0,) * 3)
    for penalty in (0.005, 0.01, 0.03):
        data = Dataset.from_arrays(x, y, weight, n_classes=3)
        expected = tree.predict_proba(tree.fit(tree.Config(penalty=penalty), data), x)
        np.testing.assert_allclose(
            TreeClassifier(penalty=penalty, weight_kind="counts")
            .fit(x, y, weight)
            .predict_proba(x),
            expected,
            atol=1e-6,
        )


def test_a_large_table_that_needs_its_tiny_nodes_gets_them():
    x = np.r_[np.zeros(600_000), np.repeat(np.arange(1, 3), 4)].astype(int)[:, None]
    model = TreeClassifier(categorical=[0]).fit(x, x[:, 0] % 2)
    assert [name for name in model.cv_results_ if "split" in name][-1] == "split0_test_score"
    assert (model.score(x, x[:, 0] % 2), model.cv_results_["penalty"][0]) == (1, 0)


def test_no_penalty_tried_is_over_one_error_for_the_whole_table_and_under_it_for_a_fold():
    X = np.random.default_rng(0).normal(size=(250, 2))
    errors = 250 * TreeClassifier().fit(X, np.arange(250) % 3).cv_results_["penalty"]
    assert (np.diff(errors) > 0).all()
    assert not ((errors >= 1) & (0.9 * errors < 1)).any()
