"""The training rows that a fitted tree keeps in memory, so that it can simplify its rules."""

import numpy as np

from jaxnb import tree
from jaxnb.core.host import HostDataset
from jaxnb.explain.short_rules import Sample
from jaxnb.table.schema import Schema

MOST_ROWS = 2**16
MOST_LEAVES_SAVED = 256  # a file keeps no rows, so the rules of such a tree are made on saving
_MOST_CELLS = 2**22


def sample_for(schema: Schema, model: tree.Model, encoded_by: Schema, data: HostDataset) -> Sample:
    """All the rows; or of a large table, as many as fit, drawn at random."""
    used = np.unique(model.nodes.splits.column[model.nodes.n_children > 0, 0]).tolist()
    size = min(MOST_ROWS, _MOST_CELLS // max(len(used), 1))
    rows = np.flatnonzero(data.weight > 0)
    if len(rows) > size:
        rows = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    x, y, weight = (np.asarray(one).take(rows, axis=0) for one in (data.x, data.y, data.weight))
    return Sample(schema, encoded_by, used, x.take(used, axis=1), y, weight)
