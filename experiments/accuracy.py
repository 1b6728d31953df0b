"""Accuracy and log-loss of each model on some tables: python accuracy.py [--model NAME] TABLE ...

Each TABLE is a CSV file whose last column has the labels, and in which only an empty cell is
missing. Every row is predicted once, on five stratified folds, and any tuning is done inside them.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars

import jaxnb

N_FOLDS = 5
LEAST_PROBABILITY = 1e-6
MODELS: dict[str, Callable[[], Any]] = {
    "tree": jaxnb.TreeClassifier,
    "shrunk-tree": partial(jaxnb.TreeClassifier, scoring="log-loss"),
    "naive-bayes": jaxnb.NaiveBayesClassifier,
    "naive-bayes-weights": partial(jaxnb.NaiveBayesClassifier, selection="weights"),
    "bayes-net": jaxnb.BayesNetClassifier,
    "aode": partial(jaxnb.BayesNetClassifier, structure="aode"),
    "mlp": jaxnb.MLPClassifier,
    "mlp-for-log-loss": partial(jaxnb.MLPClassifier, scoring="log-loss"),
    "greedy-depth-3": partial(jaxnb.TreeClassifier, max_depth=3, prune=None),
    "lookahead-depth-3": partial(jaxnb.TreeClassifier, max_depth=3, prune=None, search="lookahead"),
}


def scores(make_model: Callable[[], Any], path: str) -> tuple[float, float]:
    table = polars.read_csv(path, infer_schema_length=None)
    X = table[:, :-1]
    classes, y = np.unique(table[:, -1].cast(polars.String).to_numpy(), return_inverse=True)
    shuffled = np.random.RandomState(0).permutation(len(y))  # its stream is frozen
    fold = np.argsort(shuffled[np.argsort(y[shuffled], kind="stable")]) % N_FOLDS

    shares = np.zeros((len(y), len(classes)))
    for held_out in fold == np.arange(N_FOLDS)[:, None]:
        model = make_model().fit(X.filter(~held_out), y[~held_out])
        shares[np.ix_(held_out, model.classes_)] = model.predict_proba(X.filter(held_out))
    own_share = np.maximum(shares[np.arange(len(y)), y], LEAST_PROBABILITY)
    return np.mean(shares.argmax(1) == y), -np.log(own_share).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="TABLE")
    parser.add_argument("--model", action="append", choices=MODELS, help="only this; repeatable")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Model | Accuracy | Log-loss |\n|---|---|---|")
    for name in arguments.model or MODELS:
        accuracy, log_loss = np.mean([scores(MODELS[name], path) for path in arguments.tables], 0)
        print(f"| `{name}` | {accuracy:.3f} | {log_loss:.3f} |", flush=True)
