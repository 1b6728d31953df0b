import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from scipy.special import betaincinv

import jaxnb
from jaxnb import TreeClassifier
from jaxnb.explain.short_rules import pessimistic_error


@pytest.fixture
def loans():
    """Bad if there is no job and the debt is high; or, rarely, if it is overdue."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "job": rng.integers(2, size=600),
            "debt": rng.uniform(0, 100, 600).round(1),
            "overdue": (rng.random(600) < 0.05).astype(int),
            "branch": rng.choice(["north", "south", "west"], 600),
            "children": rng.integers(3, size=600),
        }
    )
    return X, np.where(((X.job == 0) & (X.debt > 50)) | (X.overdue == 1), "bad", "good")


def meets(rule, X):
    rows = np.ones(len(X), bool)
    for condition in rule.conditions:
        values = X[condition.column]
        rows &= True if condition.levels is None else values.isin(condition.levels)
        rows &= True if condition.above is None else values > condition.above
        rows &= True if condition.at_most is None else values <= condition.at_most
    return np.asarray(rows)


def test_the_pessimistic_error_is_quinlans():
    np.testing.assert_allclose(
        pessimistic_error(0, np.array([6.0, 9, 1])), [0.206, 0.143, 0.75], 0.01
    )
    errors = np.array([1.0, 3, 20, 90])
    exact = betaincinv(errors + 1, 100 - errors, 0.75)
    np.testing.assert_allclose(pessimistic_error(errors, 100.0), exact, atol=2e-3)


def test_simplified_rules_drop_what_the_path_only_happened_to_ask(loans):
    X, y = loans
    model = TreeClassifier().fit(X, y)
    rules = model.rules(simplify=True)
    assert max(len(rule.conditions) for rule in model.rules()) == 3
    assert ["overdue = 1"] in [list(map(str, rule.conditions)) for rule in rules]
    assert str(rules[-1]).startswith("otherwise ")
    first_met = np.argmax([meets(rule, X) for rule in rules], axis=0)
    assert np.array([rule.label for rule in rules])[first_met].tolist() == y.tolist()


def test_simplified_rules_state_their_true_figures_and_are_kept(penguins, tmp_path):
    X, y = penguins
    model = TreeClassifier().fit(X, y)
    rules = model.rules(simplify=True)
    is_left = np.ones(len(X), bool)
    for rule in rules:
        decided = is_left & meets(rule, X)
        is_left &= ~decided
        assert rule.coverage == pytest.approx(decided.mean())
        assert rule.weight == 0 or rule.precision == pytest.approx(
            (y[decided] == rule.label).mean()
        )
    jaxnb.save(model, tmp_path / "model")
    for kept in (jaxnb.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert kept.rules(simplify=True) == rules
        assert kept._fitted().sample is None
    bare = TreeClassifier.from_model(model.model_, model.schema_)
    assert bare.rules(True, X, y) == rules
    with pytest.raises(ValueError, match="kept none"):
        bare.rules(simplify=True)


def test_flags_and_the_rate_of_the_rarer_class(loans):
    X, y = loans
    text = TreeClassifier().fit(X, y).to_text()
    assert text.startswith(f"all rows (600; {np.mean(y == 'bad'):.1%} bad)")
    assert "job = 0 (" in text and "overdue = 1 → bad" in text
    assert "children ≤ 0.5" in TreeClassifier().fit(X, X.children > 0).to_text()


def test_constraints_by_name_hold_and_are_saved(loans, tmp_path):
    X, y = loans
    y = np.where(X.debt.between(70, 80), "good", y)
    model = TreeClassifier(monotonic={"debt": -1}, max_leaves=4).fit(X, y)
    jaxnb.save(model, tmp_path / "model")
    model = jaxnb.load(tmp_path / "model")
    good = [model.predict_proba(X.assign(debt=debt))[:, 1] for debt in range(0, 100, 5)]
    assert np.diff(good, axis=0).max() <= 0 and np.ptp(good, axis=0).max() > 0.5
    assert model.get_n_leaves() <= 4 and model.config_.monotonic == ((1, -1),)


@pytest.mark.parametrize(
    ("monotonic", "message"),
    [({"dept": 1}, "'debt'"), ({"branch": 1}, "nominal"), ({"debt": 2}, r"\+1 or -1")],
)
def test_bad_constraints(loans, monotonic, message):
    with pytest.raises(ValueError, match=message):
        TreeClassifier(monotonic=monotonic).fit(*loans)


@pytest.mark.parametrize("dpi", [72, 100, 150])
def test_no_text_touches_its_box(votes, dpi):
    figure = Figure(dpi=dpi)
    FigureCanvasAgg(figure)
    axes = TreeClassifier(prune=None, max_depth=3).fit(*votes).plot(figure=figure).axes[0]
    boxes = [one.get_window_extent() for one in axes.patches if isinstance(one, FancyBboxPatch)]
    for text in axes.texts[2:]:  # after the legend
        extent = text.get_window_extent().padded(2 * dpi / 72)
        assert any(box.contains(*extent.min) and box.contains(*extent.max) for box in boxes)
