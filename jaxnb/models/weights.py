"""What the host makes of the rows' weights."""

from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Bool, Float

from jaxnb.core.dataset import DOMINANCE
from jaxnb.core.host import HostDataset, as_jax
from jaxnb.runtime.devices import Devices
from jaxnb.table.targets import encode_weights, with_mean_one

_ROWS_PER_DOMINANT_ROW = 10


def in_copies(host: HostDataset, devices: Devices) -> HostDataset:
    """Weights that are all below 1, as boosting gives them, are shares. Their mean becomes 1."""
    if max(devices.from_each_host(float(host.weight.max()))) >= 1:
        return host
    total, n_rows = devices.total([host.weight.sum(dtype=float), np.count_nonzero(host.weight)])
    return replace(host, weight=as_jax(with_mean_one(host.weight, n_rows / total)))


def weighted(host: HostDataset, factors: Float[np.ndarray, " classes"]) -> HostDataset:
    """The rows that have weight, with their classes' factors."""
    if (factors != 1).any():
        weight = encode_weights(host.weight * factors[host.y], len(host.y))
        host = replace(host, weight=as_jax(weight))
    if host.weight.all():
        return host
    kept = host.weight > 0
    return jax.tree.map(lambda array: array[kept], host)


def are_dominant(weight: Float[np.ndarray, " rows"]) -> Bool[np.ndarray, " rows"]:
    """The rows above the mean weight, if they are few and each far outweighs all the others."""
    n_rows = np.count_nonzero(weight)
    is_heavy = weight > weight.sum(dtype=float) / n_rows
    if not 0 < is_heavy.sum() * _ROWS_PER_DOMINANT_ROW <= n_rows:
        return np.zeros_like(is_heavy)
    return is_heavy & (weight[is_heavy].min() > DOMINANCE * weight[~is_heavy].sum(dtype=float))
