from functools import partial

import jax
import numpy as np
import pytest

from jaxnb import bayesnet, selection
from jaxnb.bayesnet.classifiers import tuning
from jaxnb.core.schedule import TRACED
from tests.tables import dataset


@pytest.mark.parametrize("structure", ["tan", "aode"])
def test_a_fold_scored_in_chunks_has_the_hits_of_a_refit(structure, monkeypatch):
    monkeypatch.setattr(tuning, "rows_at_once", lambda network: 16)
    data = dataset(0)
    key = jax.random.key(0)
    masks = selection.fold_masks(key, data.y, 3)
    config = bayesnet.Config(structure=structure, penalty=0.0, max_bins=8)
    search = jax.jit(partial(tuning.search_penalty, TRACED, penalties=(0.0,)))
    (hits,) = search(config, data, masks, key).curve.hits

    for held_out, found in zip(masks, hits, strict=True):
        model = bayesnet.fit(config, data.masked(~held_out))
        is_right = bayesnet.predict_proba(model, data.x).argmax(1) == data.y
        np.testing.assert_allclose(found, data.weight[is_right & held_out].sum(), rtol=1e-5)
