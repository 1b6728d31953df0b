"""Real processes that meet on loopback."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxnb

SCRIPT = Path(__file__).parent.parent / "experiments" / "many_hosts.py"


@pytest.fixture
def launch(tmp_path):
    started = []

    def launch(parts, *options):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            shared = [
                "--coordinator",
                f"127.0.0.1:{probe.getsockname()[1]}",
                "--out",
                tmp_path / "m",
                *options,
            ]
        for host, part in enumerate(parts):
            part.to_parquet(tmp_path / f"{host}.parquet")
            command = [
                sys.executable,
                SCRIPT,
                *shared,
                "--host",
                str(host),
                tmp_path / f"{host}.parquet",
            ]
            started.append(
                subprocess.Popen(
                    command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
                )
            )
        return started

    yield launch
    for host in started:
        host.kill()


@pytest.fixture
def parts(penguins):
    """They differ in length, classes, levels and column order, and one has an empty column."""
    table = penguins[0].assign(
        species=penguins[1],
        seen=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(344) % 7, "s"),
    )
    return table[:20].assign(sex=None), table[20:][table.columns[::-1]]


@pytest.mark.parametrize("family", ["tree", "naive-bayes", "mlp", "bayes-net"])
def test_two_hosts_end_with_one_model(family, launch, parts, tmp_path):
    options = '{"max_epochs": 6, "learning_rate": 0.01}' if family == "mlp" else "{}"
    printed = [
        host.communicate(timeout=240)
        for host in launch(parts, "--model", family, "--options", options)
    ]
    assert (tmp_path / "m").exists(), printed
    model, whole = jaxnb.load(tmp_path / "m"), pd.concat(parts)
    assert all(model.to_text() in out for out, _ in printed)
    assert model.score(whole, whole["species"]) > 0.94
    if family == "bayes-net":
        alone = jaxnb.BayesNetClassifier().fit(whole.drop(columns="species"), whole["species"])
        np.testing.assert_allclose(
            model.predict_proba(whole), alone.predict_proba(whole), atol=1e-5
        )


@pytest.mark.parametrize("victim", [0, 1])
def test_when_a_host_dies_the_other_fails_and_saves_nothing(victim, launch, parts, tmp_path):
    hosts = launch(parts, "--timeout", "5")
    for host in hosts:  # one that has not joined yet would wait for the other to start
        assert any("has joined" in line for line in host.stderr)
    hosts[victim].kill()
    hosts[1 - victim].communicate(timeout=120)
    assert hosts[1 - victim].returncode
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.parquet", "1.parquet"]
