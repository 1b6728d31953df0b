"""The accelerator at hand beside this machine's CPU, and beside XGBoost's trees on a GPU.

    python experiments/accelerator.py [--scale SHARE] [CASE ...]

A case is a batch of fits from batches.py, with its rows on the device already; or an estimator's
from benchmark.py, with its rows on the host. Each has a process of its own with an empty cache:
"cold" is its first call, and "warm" the best of three more, or one long one.

For a batch it also checks that the card gives the same models twice, bit for bit, and counts the
test rows on which it agrees with the CPU. Without a card, it compiles the batches for an H100.
"""

import argparse
import os
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax
import launches
import numpy as np
from batches import BATCHES
from benchmark import CASES, describe_device, in_new_process, timed

USUAL = [
    *BATCHES,
    "tree-large",
    "tree-tuned",
    "naive-bayes-search",
    "mlp-minibatch",
    "network-batch",
]


class Run(NamedTuple):
    """Of a case on one platform. Only a batch has `labels`, and says if it `repeats`."""

    cold: float
    warm: float
    accuracy: float
    labels: np.ndarray | None = None
    repeats: bool | None = None

    def __str__(self) -> str:
        return f"{self.cold:.2f} | {self.warm:.3f} | {self.accuracy:.3f}"


def times(job: Callable[[], Any]) -> tuple[float, float, Any, Any]:
    """Cold and warm, and the first and the last result."""
    warnings.simplefilter("ignore")
    cold, first = timed(job, 1)
    warm, last = timed(job, 3)
    return cold, warm, first, last


def ours(name: str, scale: float) -> Run:
    if name not in BATCHES:
        cold, warm, _, accuracy = times(CASES[name](scale).ours)
        return Run(cold, warm, accuracy())
    batch = BATCHES[name](scale)
    arrays = jax.device_put(batch.arrays)
    function = jax.jit(batch.function)
    cold, warm, first, last = times(lambda: jax.block_until_ready(function(*arrays)))
    repeats = jax.tree.all(jax.tree.map(np.array_equal, first, last))
    return Run(cold, warm, batch.accuracy(last[1]), np.argmax(np.asarray(last[1]), axis=1), repeats)


def xgboost(name: str, scale: float) -> Run | None:
    from xgboost import XGBClassifier

    batch = BATCHES[name](scale)
    if batch.xgboost is None:
        return None
    x, y, x_test = batch.arrays
    peer = XGBClassifier(max_depth=batch.depth, device="cuda", **batch.xgboost)
    cold, warm, _, shares = times(lambda: peer.fit(x, y).predict_proba(x_test))
    return Run(cold, warm, batch.accuracy(shares))


def compare(names: list[str], scale: float, platform: str) -> None:
    card = in_new_process(describe_device)
    platforms = os.environ.get("JAX_PLATFORMS", "")
    print("| Case | On | Cold, s | Warm, s | Accuracy | The same twice | Labels as on the CPU |")
    print("|---" * 7 + "|")
    for name in names:
        os.environ["JAX_PLATFORMS"] = "cpu"
        on_cpu = in_new_process(ours, name, scale)
        os.environ["JAX_PLATFORMS"] = platforms
        print(f"| `{name}` | CPU | {on_cpu} | | |", flush=True)
        on_card = in_new_process(ours, name, scale)
        checks = "|"
        if name in BATCHES:
            agreement = np.mean(on_card.labels == on_cpu.labels)
            checks = f"{'yes' if on_card.repeats else 'no'} | {agreement:.1%}"
        print(f"| `{name}` | {card} | {on_card} | {checks} |", flush=True)
        has_peer = name in BATCHES and platform == "gpu" and find_spec("xgboost")
        if has_peer and (of_peer := in_new_process(xgboost, name, scale)):
            print(f"| `{name}` | XGBoost on the GPU | {of_peer} | | |", flush=True)


def print_demands(names: list[str], scale: float) -> None:
    try:
        card = launches.absent_card()
    except (RuntimeError, NotImplementedError):
        print("To compile for an H100 without one, install JAX's plug-in: pip install '.[cuda]'")
        return
    print("Compiled for an H100, and not run:\n")
    print("| Case | Launches | Waits for the host | Memory, GB |\n|---|---|---|---|")
    for name in names:
        batch = BATCHES[name](scale)
        compiled = launches.compiled_for(card, batch.function, *batch.arrays)
        counts = launches.demands(compiled.as_text(), batch.depth)
        memory = compiled.memory_analysis()
        gigabytes = (memory.temp_size_in_bytes + memory.output_size_in_bytes) / 1e9
        print(
            f"| `{name}` | {counts['launches']:,} | {counts['waits']} | {gigabytes:.2f} |",
            flush=True,
        )


def default_platform() -> str:
    return jax.default_backend()


if __name__ == "__main__":
    known = [*BATCHES, *CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(known))
    parser.add_argument("--scale", type=float, default=1, help="a share of the rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(known):
        parser.error(f"unknown case {unknown.pop()}; choose from {', '.join(known)}")
    names = arguments.cases or USUAL

    # This process never starts JAX, which would take the accelerator's memory.
    os.environ["JAXNB_CACHE"] = "0"
    platform = in_new_process(default_platform)
    if platform != "cpu":
        compare(names, arguments.scale, platform)
    else:
        print("JAX finds no accelerator; benchmark.py times the CPU.")
        os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
        in_new_process(print_demands, [name for name in names if name in BATCHES], arguments.scale)
