import jax
import numpy as np
import optax
import pytest

import jaxnb
from jaxnb import MLPClassifier

XOR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def test_xor_needs_a_hidden_layer():
    assert (
        MLPClassifier((8,), activation="tanh", loss="squared", learning_rate=0.05)
        .fit(*XOR)
        .score(*XOR)
        == 1
    )
    assert MLPClassifier(()).fit(*XOR).score(*XOR) <= 0.75


def test_defaults_learn_from_fifty_rows_and_the_seed_decides(penguins):
    X, y = penguins
    first, again, other = (
        MLPClassifier(random_state=seed).fit(X[::7], y[::7]) for seed in (0, 0, 1)
    )
    assert first.score(X, y) > 0.96
    assert np.array_equal(first.predict_proba(X), again.predict_proba(X))
    assert not np.array_equal(first.predict_proba(X), other.predict_proba(X))
    assert (len(first.loss_curve_), len(first.validation_curve_)) == (200, 0)


def test_nanosecond_timestamps_are_learnt_and_an_id_is_left_out():
    X = {
        "t": np.datetime64("2024-01-01", "ns") + np.arange(200),
        "id": [f"r{i}" for i in range(200)],
    }
    model = MLPClassifier().fit(X, np.arange(200) > 80)
    assert model.score(X | {"id": ["new"] * 200}, np.arange(200) > 80) > 0.97


def test_the_users_validation_rows_stop_training(penguins, capsys):
    X, y = penguins
    model = MLPClassifier(patience=3, progress=True).fit(
        X[::7], y[::7], X_val=X[:200], y_val=y[:200][::-1]
    )
    assert len(model.loss_curve_) == len(model.validation_curve_) == model.best_epoch_ + 3
    assert "whose weights are kept" in model.to_text()
    assert "Fitting" in capsys.readouterr().err


def test_divergence_suggests_a_lower_rate(penguins):
    with pytest.raises(ValueError, match=r"diverged.*lower learning rate than 1000"):
        MLPClassifier(optimizer="sgd", learning_rate=1000).fit(*penguins)


def test_chunks_equal_one_online_pass_even_through_a_file(penguins, tmp_path):
    X, y = penguins[0].sample(frac=1, random_state=0), penguins[1]
    y = y[X.index]
    model = MLPClassifier(protocol="online").partial_fit(X[:100], y[:100])
    jaxnb.save(model, tmp_path / "m")
    model = (
        jaxnb.load(tmp_path / "m").partial_fit(X[100:101], y[100:101]).partial_fit(X[101:], y[101:])
    )
    whole = MLPClassifier(protocol="online").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-5)
    assert (len(model.loss_curve_), model.score(X, y) > 0.95) == (3, True)


def test_levels_and_columns_that_arrive_late_are_learnt_and_nothing_is_forgotten():
    early = {"late": [None] * 40, "c": list("ab") * 20, "v": np.arange(40.0)}
    late = {"late": np.arange(40.0), "c": list("cd") * 20, "v": np.arange(40.0)}
    y, model = np.arange(40) % 2, MLPClassifier((8,), learning_rate=0.05)
    for _ in range(10):
        model.partial_fit(early, y)
    before = model.predict_proba(early)
    model.set_params(learning_rate=0).partial_fit(late, y)
    np.testing.assert_allclose(model.predict_proba(early), before, atol=1e-5)
    for _ in range(10):
        model.set_params(learning_rate=0.05).partial_fit(late, y)
    assert model.score(late, y) == 1


def test_a_model_with_an_optax_optimizer_can_be_saved(tmp_path):
    model = MLPClassifier(optimizer=optax.chain(optax.clip(1.0), optax.lion(0.003))).fit(*XOR)
    jaxnb.save(model, tmp_path / "m")
    assert jaxnb.load(tmp_path / "m").score(*XOR) == 1
    assert len(jax.tree.leaves(model._predictor.model.optimizer_state)) == 5


def test_an_optimizer_with_a_line_search():
    model = MLPClassifier(
        (8,), activation="tanh", protocol="batch", optimizer=optax.lbfgs(), max_epochs=30
    ).fit(*XOR)
    assert model.score(*XOR) == 1


def test_log_loss_tunes_the_decay_and_gives_the_network_of_that_decay(penguins, tmp_path):
    tuned = MLPClassifier(scoring="log-loss", max_epochs=30, cv=3).fit(*penguins)
    curve = tuned._predictor.tuning
    assert tuned.weight_decay_ == curve.penalties[curve.mean_score.argmax()]
    assert tuned.config_.weight_decay == tuned.weight_decay_
    given = MLPClassifier(weight_decay=tuned.weight_decay_, max_epochs=30).fit(*penguins)
    assert given.weight_decay_ is None
    jaxnb.save(tuned, tmp_path / "m")
    shares = jaxnb.load(tmp_path / "m").predict_proba(penguins[0])
    np.testing.assert_allclose(shares, given.predict_proba(penguins[0]), atol=2e-3)


def test_functions_as_options_train_but_are_not_saved(penguins, tmp_path):
    rate = optax.cosine_decay_schedule(0.01, 200)
    model = MLPClassifier(8, activation=jax.nn.gelu, learning_rate=rate, dropout=0.1, max_epochs=20)
    assert model.fit(*penguins).score(*penguins) > 0.95
    assert "gelu" in model.to_text()
    with pytest.raises(ValueError, match="is a function, and a model file holds no code"):
        jaxnb.save(model, tmp_path / "m")
    assert not list(tmp_path.iterdir())
