"""Models pass between the pure functions and the estimators."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

import jaxnb
from jaxnb import bayesnet, mlp, naive_bayes, tree
from jaxnb.models.registry import FAMILIES, estimator_type, predictor_type
from tests.networks import SPRINKLER

KEY = jax.random.key(0)
each_family = pytest.mark.parametrize("name", FAMILIES)


def pure(name, X, y):
    """The family's default model, from the core."""
    family = predictor_type(name).family
    schema, data = jaxnb.encode(X, y)
    return family.fit(family.Config(), data, KEY), schema


@each_family
def test_a_pure_model_predicts_prints_draws_and_is_saved(name, penguins, tmp_path):
    X, y = penguins
    model, schema = pure(name, X, y)
    assert len(repr(model).splitlines()) <= 25
    expected = predictor_type(name).family.predict_proba(model, schema.encode(X))
    estimator = estimator_type(name).from_model(model, schema)
    jaxnb.save(estimator, tmp_path / "m")
    loaded = jaxnb.load(tmp_path / "m")
    np.testing.assert_allclose(loaded.predict_proba(X), expected, atol=1e-5)
    assert loaded.to_text() == estimator.to_text()
    assert loaded.config_ == estimator.config_
    assert loaded.plot(figure=Figure()).axes


@each_family
def test_an_estimators_model_and_schema_make_its_like(name, penguins):
    X, y = penguins
    estimator = estimator_type(name)().fit(X, y)
    copy = estimator_type(name).from_model(estimator.model_, estimator.schema_)
    np.testing.assert_array_equal(copy.predict_proba(X), estimator.predict_proba(X))
    if name != "mlp":  # whose text also says how it was trained
        assert copy.to_text() == estimator.to_text()
    with pytest.raises(NotFittedError):
        _ = estimator_type(name)().model_


@each_family
def test_the_core_refits_the_model_from_a_loaded_config(name, penguins, tmp_path):
    X, y = penguins
    brief = {"max_epochs": 20} if name == "mlp" else {}  # rounding errors grow with each epoch
    jaxnb.save(estimator_type(name)(**brief).fit(X, y), tmp_path / "m")
    estimator = jaxnb.load(tmp_path / "m")
    schema, data = jaxnb.encode(X, y)
    model = predictor_type(name).family.fit(estimator.config_, data, KEY)
    refitted = estimator.from_model(model, schema)
    np.testing.assert_allclose(refitted.predict_proba(X), estimator.predict_proba(X), atol=1e-4)
    if "penalty" in estimator.get_params():
        assert estimator.config_.penalty == estimator.penalty_
        assert refitted.to_text() == estimator.to_text()


@pytest.mark.parametrize("name", ["tree", "naive-bayes", "bayes-net"])
def test_a_schema_serves_a_model_with_other_thresholds(name, penguins):
    X, y = penguins
    family = predictor_type(name).family
    schema = estimator_type(name)().fit(X, y).schema_
    data = schema.encode_labelled(X, y, np.arange(len(y)) % 3 == 0)
    model = family.fit(family.Config(), jax.device_put(data), KEY)
    estimator = estimator_type(name).from_model(model, schema)
    trained_on = data.weight > 0
    expected = family.predict_proba(model, data.x)[trained_on]
    np.testing.assert_allclose(estimator.predict_proba(X)[trained_on], expected, atol=1e-5)
    assert estimator.to_text()


@each_family
def test_a_model_of_another_table_is_refused(name, penguins):
    X, y = penguins
    model, schema = pure(name, X, y)
    from_model = estimator_type(name).from_model
    others = {
        "6 columns, and the schema 5": jaxnb.encode(X.iloc[:, 1:], y),
        "3 classes, and the schema 2": jaxnb.encode(X, y == "Adelie"),
        "column 'bill_length_mm'": jaxnb.encode(X, y, categorical=["bill_length_mm"]),
        "column 'island'": jaxnb.encode(X.assign(island="one"), y),
    }
    for cause, (other, _) in others.items():
        with pytest.raises(ValueError, match=f"does not fit the schema: .*{cause}"):
            from_model(model, other)
    with pytest.raises(ValueError, match="a batch of models"):
        from_model(jax.tree.map(lambda array: np.stack([array] * 2), model), schema)
    with pytest.raises(TypeError, match=r"must be a jaxnb\.\w+\.Model"):
        from_model(schema, model)


def test_a_trees_options_are_those_that_it_shows():
    X = {"x": list("aabbcc"), "v": [1, 2, 3, 4, 5, 6]}
    schema, data = jaxnb.encode(X, [0, 0, 1, 1, 0, 1])
    config = tree.Config(splits="multiway", loss_matrix=[[0, 1], [5, 0]], max_surrogates=1)
    model = tree.fit(config, data)
    estimator = jaxnb.TreeClassifier.from_model(model, schema)
    assert (estimator.splits, estimator.max_surrogates) == ("multiway", 1)
    assert estimator.loss_matrix == [[0, 1], [5, 0]]
    assert estimator.penalty_ is None
    assert estimator.predict(X).tolist() == tree.predict(model, data.x).tolist()


def test_a_network_shows_its_shape_but_not_its_training(penguins):
    schema, data = jaxnb.encode(*penguins)
    config = mlp.Config((4,), "tanh", protocol="batch", max_epochs=3, flag_holes=False)
    model = mlp.fit(config, data, KEY)
    padded = replace(model, loss_curve=np.append(model.loss_curve, np.float32("nan")))
    padded = replace(padded, validation_curve=np.full(4, np.nan, np.float32))
    estimator = jaxnb.MLPClassifier.from_model(padded, schema)
    assert (estimator.hidden_layer_sizes, estimator.activation) == ((4,), "tanh")
    assert len(estimator.loss_curve_) == 3
    assert "minibatch" not in estimator.to_text()
    assert "adam" not in estimator.to_text()
    assert len(estimator.partial_fit(*penguins).loss_curve_) == 4


def test_naive_bayes_shows_its_options_and_learns_on(penguins):
    schema, data = jaxnb.encode(*penguins)
    model = naive_bayes.fit(naive_bayes.Config(numeric="gaussian", selection=None), data)
    estimator = jaxnb.NaiveBayesClassifier.from_model(model, schema)
    assert (estimator.numeric, estimator.selection) == ("gaussian", None)
    assert estimator.partial_fit(*penguins).model_.statistics.classes.sum() == 2 * 344


def test_given_edges_go_by_name_in_the_estimator_and_by_number_in_the_config():
    schema, data = jaxnb.encode({"a": list("xxyy"), "b": list("xyxy")}, [0, 0, 1, 1])
    model = bayesnet.fit(bayesnet.Config(structure=[(0, 1)]), data)
    estimator = jaxnb.BayesNetClassifier.from_model(model, schema)
    assert set(estimator.structure) == {(-1, "a"), (-1, "b"), ("a", "b")}
    assert bayesnet.fit(estimator.config_, data).network.graph == model.network.graph


def test_a_pure_network_takes_the_names(tmp_path):
    (tmp_path / "n.bif").write_text(SPRINKLER)
    net = jaxnb.BayesNet.read(tmp_path / "n.bif")
    before = net.to_dict()
    uniform = jax.tree.map(lambda table: np.full_like(table, 1 / table.shape[-1]), net.network)
    assert net.with_network(uniform).query()["rain"] == pytest.approx({"<5": 0.5, ">=5": 0.5})
    assert net.to_dict() == before
    with pytest.raises(ValueError, match="add up to 1"):
        net.with_network(jax.tree.map(np.ones_like, net.network))
    with pytest.raises(ValueError, match="1 variables, not 3"):
        net.with_network(bayesnet.Network(([0.5, 0.5],), bayesnet.Graph((2,), ((),))))
    wider = bayesnet.Graph((5, 5, 5), ((), (), ()))
    with pytest.raises(ValueError, match="5 states, not 2"):
        net.with_network(bayesnet.Network(([0.2] * 5,) * 3, wider))
