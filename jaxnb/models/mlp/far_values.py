"""Noticing the columns that standardising would ruin."""

import numpy as np

from jaxnb.core.options.checks import listed
from jaxnb.mlp.inputs import Inputs
from jaxnb.models.training import Training
from jaxnb.runtime.warning import warn

_ROWS_SAMPLED = 2**9
_TAIL = 50  # one value in so many, at either end, is not central
_MOST_SQUEEZE = 100


def warn_of_far_values(training: Training, inputs: Inputs) -> None:
    """Where the standard deviation dwarfs the range of the central values."""
    numeric = inputs.sources.numeric
    x = np.asarray(training.host.x)
    if not len(x):  # one of several hosts may have no rows
        return
    sample = np.sort(x[:: len(x) // _ROWS_SAMPLED + 1][:, numeric].T)  # NaN goes last
    n_known = (~np.isnan(sample)).sum(1)
    lane = np.arange(len(sample))
    spread = sample[lane, n_known - 1 - n_known // _TAIL] - sample[lane, n_known // _TAIL]
    weight, _, scatter = inputs.seen.moments
    deviation = np.sqrt(np.asarray(scatter) / np.where(weight > 0, weight, 1))
    squeezed = numeric[(spread > 0) & (deviation > _MOST_SQUEEZE * spread)]
    if len(squeezed):
        names = listed([training.schema.names[column] for column in squeezed])
        warn(
            f"a few values of {names} lie so far from the rest that, once standardised, the rest "
            "look alike to a perceptron; clip them, or take logarithms"
        )
