"""The accelerator at hand beside this machine's CPU, and beside XGBoost's trees on a GPU.

    python experiments/accelerator.py [--scale SHARE] [CASE ...]

The cases are those of benchmark.py. Each time is from a process of its own with an empty cache:
"cold" is its first call, and "warm" the best of three more, or one long one.
"""

import argparse
import os
import warnings
from importlib.util import find_spec

import jax
from benchmark import CASES, clusters, describe_device, fitting, in_new_process, timed

USUAL = ["tree-large", "tree-tuned", "naive-bayes-search", "mlp-minibatch", "network-batch"]


def ours(name: str, scale: float) -> str:
    warnings.simplefilter("ignore")
    job = CASES[name](scale).ours
    cold, _ = timed(job, 1)
    warm, accuracy = timed(job, 3)
    return f"{cold:.2f} | {warm:.3f} | {accuracy():.3f}"


def xgboost_tree(scale: float) -> str:
    """One tree on the table of tree-large."""
    from xgboost import XGBClassifier

    peer = XGBClassifier(n_estimators=1, max_depth=10, learning_rate=1, device="cuda")
    job = fitting(peer, *clusters(1e6 * scale))
    cold, _ = timed(job, 1)
    warm, accuracy = timed(job, 3)
    return f"{cold:.2f} | {warm:.3f} | {accuracy():.3f}"


def default_platform() -> str:
    return jax.default_backend()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scale", type=float, default=1, help="a share of the rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(CASES)}")

    # This process never starts JAX, which would take the accelerator's memory.
    os.environ["JAXNB_CACHE"] = "0"
    platform = in_new_process(default_platform)
    places = {"CPU": "cpu"}
    if platform == "cpu":
        print("JAX finds no accelerator, so only the CPU is timed.")
    else:
        places[in_new_process(describe_device)] = os.environ.get("JAX_PLATFORMS", "")
    print("| Case | On | Cold, s | Warm, s | Accuracy |\n|---|---|---|---|---|")
    for name in arguments.cases or USUAL:
        for place, platforms in places.items():
            os.environ["JAX_PLATFORMS"] = platforms
            figures = in_new_process(ours, name, arguments.scale)
            print(f"| `{name}` | {place} | {figures} |", flush=True)
        if name == "tree-large" and platform == "gpu" and find_spec("xgboost"):
            figures = in_new_process(xgboost_tree, arguments.scale)
            print(f"| `{name}` | XGBoost on the GPU | {figures} |", flush=True)
