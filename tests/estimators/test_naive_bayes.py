import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from jaxnb import NaiveBayesClassifier


def plain(**options):
    return NaiveBayesClassifier(selection=None, **options)


@pytest.mark.parametrize(
    ("estimate", "p", "q"), [("mle", 3 / 4, 1 / 3), ("map", 4 / 6, 2 / 5), ("bayes", 5 / 8, 3 / 7)]
)
def test_estimates_by_hand(estimate, p, q):
    model = plain(estimate=estimate, alpha=2).fit({"c": list("aaababb")}, list("ppppqqq"))
    expected = [4 * p / (4 * p + 3 * q), 4 / 7, 4 / 7]
    np.testing.assert_allclose(
        model.predict_proba({"c": ["a", "new", None]})[:, 0], expected, rtol=1e-5
    )


def test_mixed_columns_equal_the_product_of_scikit_learns_two_models():
    rng = np.random.default_rng(0)
    y, weight = rng.integers(3, size=200), rng.uniform(0.5, 2, 200)
    codes, numbers = (
        (y[:, None] + rng.integers(3, size=(200, 2))) % 4,
        rng.normal(y[:, None], [1, 3]),
    )
    peers = (
        (CategoricalNB().fit(codes, y, weight), codes),
        (GaussianNB().fit(numbers, y, weight), numbers),
    )
    expected = (
        sum(peer.predict_joint_log_proba(x) for peer, x in peers) - peers[0][0].class_log_prior_
    )
    X = np.c_[codes[:, 0], numbers + 1.7e9, codes[:, 1]]
    # That is Laplace's rule for the levels, and no prior for the variances.
    model = plain(numeric="gaussian", categorical=[0, 3], estimate="map", alpha=2)
    model.set_params(weight_kind="counts").fit(X, y, weight)
    np.testing.assert_allclose(model.predict_proba(X), softmax(expected, axis=1), atol=1e-5)


@pytest.mark.parametrize("selection", ["mdl", "average"])
def test_contributions_add_up_to_the_prediction(selection, penguins):
    X, y = penguins
    model = NaiveBayesClassifier(selection=selection).fit(X, y)
    terms = model.contributions(X)
    np.testing.assert_allclose(
        softmax(model.class_log_prior_ + terms.sum(1), axis=1), model.predict_proba(X), atol=1e-5
    )
    assert not terms[X.isna().to_numpy()].any()
    assert X.columns[model.ranked_columns_[-1]] == "sex"
    assert "sex" not in X.columns[model.get_support()]


def test_the_votes_need_few_columns(votes):
    model = NaiveBayesClassifier().fit(*votes)
    curve = pd.DataFrame(model.cv_results_).set_index("penalty")
    assert curve["n_columns"].iloc[[0, -1]].tolist() == [16, 0]
    assert curve["n_columns"][np.float32(model.penalty_)] == model.get_support().sum() <= 3
    assert curve["mean_test_score"].max() > curve["mean_test_score"].iloc[0] + 0.04
    assert model.to_text().splitlines()[1].split()[::3][:2] == ["physician-fee-freeze", "yes"]
    bias, theta = plain().fit(*votes).log_odds()
    complete = votes[0].dropna()
    odds = np.log(plain().fit(*votes).predict_proba(complete)) @ [-1, 1]
    np.testing.assert_allclose(bias + (complete == "y").to_numpy() @ theta, odds, atol=1e-4)


def test_log_odds_name_the_column_that_is_not_binary():
    with pytest.raises(ValueError, match="'x0' is not binary"):
        plain().fit([[0], [1], [2]], [0, 1, 1]).log_odds()


@pytest.mark.parametrize("rows_per_level", [1, 3])
def test_an_id_does_not_spoil_the_default(rows_per_level, votes):
    X, y = votes
    with_id = X.assign(
        id=(np.random.default_rng(0).permutation(len(X)) // rows_per_level).astype(str)
    )
    model = NaiveBayesClassifier().fit(with_id, y)
    np.testing.assert_allclose(
        model.predict_proba(with_id), NaiveBayesClassifier().fit(X, y).predict_proba(X), atol=1e-6
    )
    assert not model.get_support()[-1]


def test_a_gaussian_without_variance_in_one_class_does_not_spoil_the_default(penguins):
    X, y = penguins[0][:276], penguins[1][:276]
    model = NaiveBayesClassifier(numeric="gaussian").fit(
        X.assign(fee=5.0 * (np.arange(276) < 2)), y
    )
    assert model.cv_results_["mean_test_score"].max() > 0.98


def test_a_column_of_many_levels_is_kept_if_it_predicts():
    level = np.arange(240) // 4
    assert NaiveBayesClassifier().fit({"c": level.astype(str)}, level % 2).get_support().all()


def test_partial_fit_is_exact_though_levels_classes_and_columns_arrive_late(penguins):
    X, y = penguins
    X = X.assign(late=np.where(np.arange(len(X)) < 120, np.nan, X["body_mass_g"] % 70))
    model, whole = (NaiveBayesClassifier(numeric="gaussian", penalty=5) for _ in range(2))
    for rows in (slice(0, 10), slice(10, 120), slice(120, 121), slice(121, None)):
        model.partial_fit(X[rows], y[rows], classes=np.unique(y))
    np.testing.assert_allclose(model.predict_proba(X), whole.fit(X, y).predict_proba(X), atol=1e-4)
    np.testing.assert_allclose(model.mutual_information_, whole.mutual_information_, atol=1e-5)


def test_partial_fit_cuts_again_from_all_rows_so_far():
    X = np.tile(np.arange(8.0) + 1.7e9, 25)[:, None]
    y = X[:, 0] > 1.7e9 + 2
    model = plain().partial_fit(X[:8], np.arange(8) % 2 == 0).partial_fit(X, y)
    assert model.score(X, y) == 1
    assert "cut at 1700000002" in model.to_text()
    with pytest.raises(ValueError, match="every label must be"):
        model.partial_fit(X[:1], [7])


def test_thousands_of_columns():
    rng = np.random.default_rng(0)
    y = np.arange(100) % 2
    X = (rng.random((100, 3000)) < 0.3 + 0.2 * y[:, None]) + 5
    assert plain(categorical=range(3000)).fit(X, y).score(X, y) == 1
