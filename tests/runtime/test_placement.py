"""Beside an accelerator, small work goes to the CPU. A virtual CPU device plays the card."""

import jax
import numpy as np
import pytest

import jaxnb
from jaxnb.runtime import placement, programs


@pytest.fixture
def devices_used(monkeypatch):
    """Whether each program ran on "cpu" or "card"."""
    cpu, card = jax.local_devices(backend="cpu")[:2]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: [cpu if backend else card])
    monkeypatch.setattr(placement, "_VALUES_OF_AN_ACCELERATOR", 1000)
    used = set()
    find = programs._program

    def note(signature):
        used.add("card" if signature.setting.device == card else "cpu")
        return find(signature)

    monkeypatch.setattr(programs, "_program", note)
    return used


def table(n_rows):
    x = np.random.default_rng(0).normal(size=(n_rows, 2))
    return x, x[:, 0] > 0


def test_a_large_table_goes_to_the_card_and_its_single_rows_to_the_cpu(devices_used):
    x, y = table(600)
    model = jaxnb.NaiveBayesClassifier(selection=None).fit(x, y)
    labels = model.predict(x)
    assert devices_used == {"card"}
    devices_used.clear()
    assert model.predict(x[:1]) == labels[:1]
    assert devices_used == {"cpu"}


@pytest.mark.parametrize(
    ("model", "n_rows"),
    [
        (jaxnb.TreeClassifier(), 100),
        (jaxnb.MLPClassifier(protocol="stochastic", max_epochs=1), 600),
    ],
    ids=["small", "stochastic"],
)
def test_small_work_goes_to_the_cpu(devices_used, model, n_rows):
    x, y = table(n_rows)
    model.fit(x, y).predict(x[:5])
    assert devices_used == {"cpu"}


def test_one_query_goes_to_the_cpu(devices_used):
    net = jaxnb.BayesNet.from_edges([("a", "b")]).fit({"a": [0, 1, 1], "b": [0, 1, 0]})
    net.query({"b": 1})
    assert devices_used == {"cpu"}


def test_the_users_choice_stands(devices_used):
    with jax.default_device(jax.local_devices()[0]):
        jaxnb.NaiveBayesClassifier(selection=None).fit(*table(100)).predict(table(1)[0])
    assert devices_used == {"card"}
