"""jaxnb beside its peers: python experiments/benchmark.py [--scale SHARE] [CASE ...]

Times are for whole calls on host data, encoding included, on JAX's default device. "Cold" is the
first call in a new process with an empty cache, and "cached" in another with the cache that that
left. "Warm" and the peer's time are the best of three, or one long run.
"""

import argparse
import gzip
import multiprocessing
import os
import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import jax
import numpy as np
import polars
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import CategoricalNB
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

import jaxnb
from jaxnb import mlp

HEADINGS = [
    "Case",
    "Cold, s",
    "Cached, s",
    "Warm, s",
    "Peer, s",
    "Cold speed-up",
    "Warm speed-up",
    "Accuracy, ours / peer",
    "Peak, GB",
]
TEST_ROWS = 10_000
LONG = 5  # seconds; a job that takes longer is not repeated
FASHION = Path(
    os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
)  # where Debian installs it


class Contest(NamedTuple):
    """Two jobs that give the same kind of answer. Each returns a function for its accuracy."""

    ours: Callable[[], Callable[[], float]]
    peer: Callable[[], Callable[[], float]]
    peer_name: str


CASES: dict[str, Callable[[float], Contest]] = {}


def case(make: Callable[[float], Contest]) -> Callable[[float], Contest]:
    CASES[make.__name__.replace("_", "-")] = make
    return make


def clusters(rows: float, columns: int = 28, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Four Gaussian clusters per class, apart in half of the columns; 5% of labels are random."""
    rng = np.random.default_rng(0)
    rows = int(rows) + TEST_ROWS
    centres = rng.normal(size=(4 * classes, columns)).astype(np.float32) * (
        np.arange(columns) < columns // 2
    )
    cluster = rng.integers(len(centres), size=rows)
    X = rng.standard_normal((rows, columns), np.float32)
    X += centres[cluster]
    return X, np.where(rng.random(rows) < 0.05, rng.integers(classes, size=rows), cluster % classes)


def fitting(model: Any, X: Any, y: np.ndarray) -> Callable[[], Callable[[], float]]:
    def job() -> Callable[[], float]:
        model.fit(X[TEST_ROWS:], y[TEST_ROWS:]).predict(X[:8])
        return lambda: model.score(X[:TEST_ROWS], y[:TEST_ROWS])

    return job


@case
def tree_small(scale: float) -> Contest:
    """500 × 8, 3 classes; 10 folds try our 48 penalties, or the peer's 10."""
    return tuned_trees(*clusters(500 * scale, 8, 3))


@case
def tree_middling(scale: float) -> Contest:
    """The same on 5,000 × 14, with 2 classes."""
    return tuned_trees(*clusters(5000 * scale, 14))


def tuned_trees(X: np.ndarray, y: np.ndarray) -> Contest:
    grid = {"ccp_alpha": [0, *np.geomspace(1e-4, 0.05, 9)]}
    peer = GridSearchCV(DecisionTreeClassifier(), grid, cv=10)
    return Contest(fitting(jaxnb.TreeClassifier(), X, y), fitting(peer, X, y), "scikit-learn")


@case
def predict_one(scale: float) -> Contest:
    """300 polars frames of one row through a tree of depth 6, one call each."""
    X, y = clusters(500, 8)
    frame = polars.DataFrame(X)
    rows = [frame[row] for row in range(max(1, int(300 * scale)))]

    def predicting(model: Any) -> Callable[[], Callable[[], float]]:
        model.fit(frame[TEST_ROWS:], y[TEST_ROWS:])

        def job() -> Callable[[], float]:
            labels = [model.predict(row)[0] for row in rows]
            return lambda: np.mean(labels == y[: len(rows)])

        return job

    ours = jaxnb.TreeClassifier(max_depth=6, prune=None)
    peer = DecisionTreeClassifier(max_depth=6)
    return Contest(predicting(ours), predicting(peer), "scikit-learn")


@case
def tree_large(scale: float) -> Contest:
    """1,000,000 × 28, depth 10, 256 bins."""
    table = clusters(1e6 * scale)
    ours = jaxnb.TreeClassifier(max_depth=10, prune=None, max_surrogates=0)

    def peer() -> Callable[[], float]:
        from lightgbm import LGBMClassifier

        sizes = {"n_estimators": 1, "max_depth": 10, "num_leaves": 1024, "min_child_samples": 1}
        return fitting(LGBMClassifier(**sizes, learning_rate=1, verbose=-1), *table)()

    return Contest(fitting(ours, *table), peer, "LightGBM")


@case
def tree_exact(scale: float) -> Contest:
    """100,000 × 28, fully grown, exact thresholds."""
    table = clusters(1e5 * scale)
    ours = jaxnb.TreeClassifier(prune=None, max_surrogates=0, max_bins=None)
    return Contest(fitting(ours, *table), fitting(DecisionTreeClassifier(), *table), "scikit-learn")


@case
def tree_tuned(scale: float) -> Contest:
    """16,000 × 16 small integers, 26 classes; 10 folds try our 48 penalties, or the peer's 4."""
    X, y = clusters(16e3 * scale, 16, 26)
    X = np.clip(np.round(X * 2), -8, 7)
    peer = GridSearchCV(DecisionTreeClassifier(), {"ccp_alpha": [1e-4, 3e-4, 1e-3, 3e-3]}, cv=10)
    return Contest(fitting(jaxnb.TreeClassifier(), X, y), fitting(peer, X, y), "scikit-learn")


@case
def tree_predict(scale: float) -> Contest:
    """1,000,000 × 28 through a tree of depth 10."""
    X, y = clusters(1e6 * scale)

    def predicting(model: Any) -> Callable[[], Callable[[], float]]:
        model.fit(X[:30_000], y[:30_000])

        def job() -> Callable[[], float]:
            labels = model.predict(X)
            return lambda: np.mean(labels == y)

        return job

    ours = jaxnb.TreeClassifier(max_depth=10, prune=None)
    peer = DecisionTreeClassifier(max_depth=10)
    return Contest(predicting(ours), predicting(peer), "scikit-learn")


@case
def naive_bayes_search(scale: float) -> Contest:
    """200,000 × 100 nominal, 4 classes: our 10-fold search for λ, or the peer's fit and predict."""
    X, y = clusters(2e5 * scale, 100, 4)
    X = np.clip(np.round(X + 3.5), 0, 7).astype(int)

    def peer() -> Callable[[], float]:
        labels = CategoricalNB(min_categories=8).fit(X[TEST_ROWS:], y[TEST_ROWS:]).predict(X)
        return lambda: np.mean(labels[:TEST_ROWS] == y[:TEST_ROWS])

    return Contest(
        fitting(jaxnb.NaiveBayesClassifier(categorical=range(100)), X, y), peer, "scikit-learn"
    )


@case
def mlp_stochastic(scale: float) -> Contest:
    """16,000 rows, a 16-64-26 network, one update per pattern, 3 epochs."""
    table = clusters(16e3 * scale, 16, 26)
    shared = {"hidden_layer_sizes": (64,), "activation": "tanh"}
    ours = jaxnb.MLPClassifier(
        **shared, protocol="stochastic", optimizer="sgd", max_epochs=3, early_stopping=False
    )
    peer = MLPClassifier(
        **shared, solver="sgd", batch_size=1, momentum=0, learning_rate_init=0.01, max_iter=3
    )
    return Contest(fitting(ours, *table), fitting(peer, *table), "scikit-learn")


@case
def mlp_minibatch(scale: float) -> Contest:
    """60,000 rows, a 784-128-10 network, Adam on batches of 128, 5 epochs."""
    table = clusters(6e4 * scale, 784, 10)
    shared = {"hidden_layer_sizes": (128,), "batch_size": 128}
    ours = jaxnb.MLPClassifier(**shared, learning_rate=1e-3, max_epochs=5, early_stopping=False)
    return Contest(
        fitting(ours, *table), fitting(MLPClassifier(**shared, max_iter=5), *table), "scikit-learn"
    )


@case
def mlp_sweep(scale: float) -> Contest:
    """64 networks of 8-16-2 with 16 learning rates, on 2,000 rows: one program, or a loop."""
    X, y = clusters(2e3 * scale, 8)
    test = slice(TEST_ROWS)
    train = slice(TEST_ROWS, None)
    rates = np.repeat(np.geomspace(1e-4, 0.1, 16), 4)
    seeds = np.arange(64)
    shared = {"hidden_layer_sizes": (16,), "batch_size": 32}

    @jax.jit
    def sweep(data: jaxnb.Dataset) -> mlp.Model:
        def one(rate: jax.Array, seed: jax.Array) -> mlp.Model:
            config = mlp.Config(
                **shared, learning_rate=rate, max_epochs=20, early_stopping=False, flag_holes=False
            )
            return mlp.fit(config, data, jax.random.key(seed))

        return jax.vmap(one)(rates, seeds)

    def ours() -> Callable[[], float]:
        models = jax.block_until_ready(sweep(jaxnb.encode(X[train], y[train])[1]))
        return lambda: np.mean(
            jax.vmap(mlp.predict_proba, (0, None))(models, X[test]).argmax(-1) == y[test]
        )

    def peer() -> Callable[[], float]:
        models = [
            MLPClassifier(**shared, learning_rate_init=rate, max_iter=20, random_state=seed).fit(
                X[train], y[train]
            )
            for rate, seed in zip(rates, seeds, strict=True)
        ]
        return lambda: np.mean([model.score(X[test], y[test]) for model in models])

    return Contest(ours, peer, "scikit-learn")


@case
def network_batch(scale: float) -> Contest:
    """Every posterior of a random network of 40 variables, for 5,000 rows with 70% unobserved."""
    return posteriors(random_network(40), max(1, int(5000 * scale)))


@case
def network_large(scale: float) -> Contest:
    """The same for 500 variables and 100 rows."""
    return posteriors(random_network(max(10, int(500 * scale))), 100)


def posteriors(net: jaxnb.BayesNet, n_rows: int) -> Contest:
    truth = net.sample(n_rows)
    hidden = np.random.default_rng(0).random(truth.shape) < 0.7
    rows = {
        name: np.where(hidden[:, i], None, truth[name].to_numpy())
        for i, name in enumerate(truth.columns)
    }

    @cache
    def peer_engine() -> Any:
        import pyagrum

        with TemporaryDirectory() as folder:
            net.write(path := f"{folder}/network.bif")
            return pyagrum.LazyPropagation(pyagrum.loadBN(path))

    def accuracy(shares: Any) -> Callable[[], float]:
        return lambda: np.mean(
            np.array(net.states["v0"])[np.argmax(shares, axis=1)] == truth["v0"].to_numpy()
        )

    def by_peer(row: int) -> np.ndarray:
        engine = peer_engine()
        engine.setEvidence({name: values[row] for name, values in rows.items() if values[row]})
        return {name: engine.posterior(name) for name in rows}["v0"].toarray()

    table = polars.DataFrame({name: values.tolist() for name, values in rows.items()})
    return Contest(
        lambda: accuracy(net.query_many(table)["v0"]),
        lambda: accuracy(list(map(by_peer, range(len(truth))))),
        "pyAgrum",
    )


@case
def network_tabu(scale: float) -> Contest:
    """Tabu search on 10,000 rows of a random network of 37 variables, or of the one in $NETWORK.

    The accuracy is the share of the true and the learnt edges that are both, directions aside.
    """
    import pyagrum

    path = os.environ.get("NETWORK")
    net = jaxnb.BayesNet.read(path) if path else random_network(37)
    rows = net.sample(max(100, int(10_000 * scale)))
    for_peer = rows.to_pandas()

    def accuracy(edges: list[tuple[str, str]]) -> Callable[[], float]:
        true = set(map(frozenset, net.edges))
        learnt = set(map(frozenset, edges))
        return lambda: len(true & learnt) / len(true | learnt)

    def by_peer() -> list[tuple[str, str]]:
        learner = pyagrum.BNLearner(for_peer)
        learner.useLocalSearchWithTabuList()
        learnt = learner.learnBN()
        return [(learnt.variable(a).name(), learnt.variable(b).name()) for a, b in learnt.arcs()]

    return Contest(
        lambda: accuracy(jaxnb.BayesNet.learn(rows, method="tabu").edges),
        lambda: accuracy(by_peer()),
        "pyAgrum",
    )


def random_network(size: int) -> jaxnb.BayesNet:
    """Three states to a variable, and up to two parents among the six before it."""
    rng = np.random.default_rng(0)
    edges = [
        (f"v{parent}", f"v{child}")
        for child in range(1, size)
        for parent in rng.integers(max(0, child - 6), child, 2)
    ]
    table = {f"v{variable}": rng.choice(list("abc"), 30) for variable in range(size)}
    return jaxnb.BayesNet.from_edges(edges).fit(table, alpha=0.3)


@case
def tree_levels(scale: float) -> Contest:
    """50,000 × 8, fully grown. Two columns have 1,000 levels, which the peer takes for numbers."""
    X, y = clusters(5e4 * scale, 8, 3)
    X[:, :2] = np.random.default_rng(0).permutation(1000)[
        X[:, :2].argsort(0).argsort(0) * 1000 // len(X)
    ]
    ours = jaxnb.TreeClassifier(prune=None, categorical=[0, 1])
    return Contest(fitting(ours, X, y), fitting(DecisionTreeClassifier(), X, y), "scikit-learn")


def tree_fashion(scale: float) -> Contest:
    """Fashion-MNIST's 60,000 × 784 pixels, depth 10, entropy; ours with surrogates."""

    def read(name: str, header: int) -> np.ndarray:
        parts = (
            gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes())
            for part in ("t10k", "train")
        )
        return np.concatenate([np.frombuffer(part, np.uint8, offset=header) for part in parts])

    rows = TEST_ROWS + int(6e4 * scale)
    shared = {"criterion": "entropy", "max_depth": 10}
    table = read("images-idx3", 16).reshape(-1, 784)[:rows], read("labels-idx1", 8)[:rows]
    ours = jaxnb.TreeClassifier(**shared, prune=None)
    peer = DecisionTreeClassifier(**shared)
    return Contest(fitting(ours, *table), fitting(peer, *table), "scikit-learn")


if FASHION.is_dir():
    case(tree_fashion)


def timed(
    job: Callable[[], Callable[[], float]], repeats: int
) -> tuple[float, Callable[[], float]]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        accuracy = job()
        times.append(time.perf_counter() - start)
        if times[0] > LONG:
            break
    return min(times), accuracy


def first_time(name: str, scale: float) -> float:
    warnings.simplefilter("ignore")
    return timed(CASES[name](scale).ours, 1)[0]


def measure(name: str, scale: float, cold: float) -> str:
    warnings.simplefilter("ignore")
    contest = CASES[name](scale)
    cached, _ = timed(contest.ours, 1)
    warm, ours = timed(contest.ours, 3)
    units_per_gigabyte = 1e9 if sys.platform == "darwin" else 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_gigabyte
    peer_time, peers = timed(contest.peer, 3)
    cells = [
        f"`{name}`",
        f"{cold:.2f}",
        f"{cached:.2f}",
        f"{warm:.3f}",
        f"{contest.peer_name} {peer_time:.3f}",
        f"{peer_time / cold:.2f}×",
        f"{peer_time / warm:.1f}×",
        f"{ours():.3f} / {peers():.3f}",
        f"{peak:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def describe_device() -> str:
    return f"JAX {jax.__version__} on {jax.devices()[0].device_kind}"


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1, help="a share of the rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(CASES)}")
    print(in_new_process(describe_device))
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for name in arguments.cases or CASES:
        with TemporaryDirectory() as empty:
            os.environ["XDG_CACHE_HOME"] = empty
            cold = in_new_process(first_time, name, arguments.scale)
            print(in_new_process(measure, name, arguments.scale, cold), flush=True)
