"""Impurity of a node's classes, and the gain of a question. Unbatched: `vmap` them over candidates.

Each function takes class shares, or counts, which it treats as shares of their sum.
"""

import math
from collections.abc import Callable
from typing import Annotated

from jax import Array

from jaxnb.core import information
from jaxnb.core.arrays import as_floats, ratio, sum_over, total

Impurity = Callable[[Annotated[Array, "classes"]], Annotated[Array, ""]]


def entropy(counts: Annotated[Array, "classes"]) -> Annotated[Array, ""]:
    """−Σ p log2 p"""
    return information.entropy(counts) / math.log(2)


def gini(counts: Annotated[Array, "classes"]) -> Annotated[Array, ""]:
    """1 − Σ p², summed as Σ p (1 − p), which stays precise in a nearly pure node."""
    counts = as_floats(counts)
    weight = total(counts)
    return ratio(sum_over(lambda n: n * (weight - n), counts), weight * weight)


def variance(counts: Annotated[Array, "classes"]) -> Annotated[Array, ""]:
    """Σ_{i<j} p_i p_j: p (1 − p) for two classes, and half of Gini for any number."""
    return gini(counts) / 2


def misclassification(counts: Annotated[Array, "classes"]) -> Annotated[Array, ""]:
    """1 − max p"""
    counts = as_floats(counts)
    weight = total(counts)
    return ratio(weight - counts.max(0), weight)


IMPURITIES: dict[str, Impurity] = {
    "gini": gini,
    "entropy": entropy,
    "variance": variance,
    "misclassification": misclassification,
}


def mass(counts: Annotated[Array, "classes"], impurity: Impurity) -> Annotated[Array, ""]:
    """W · i: a node's impurity times its weight."""
    return total(counts) * impurity(counts)


def gain(branches: Annotated[Array, "branches classes"], impurity: Impurity = gini) -> Annotated[Array, ""]:
    """W · i(node) − Σ_b W_b · i(branch b), from each branch's class counts."""
    branches = as_floats(branches)
    return mass(branches.sum(0), impurity) - sum(mass(branch, impurity) for branch in branches)
