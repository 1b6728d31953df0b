import jax
import numpy as np
import pytest

from jaxnb import bayesnet, selection
from jaxnb.bayesnet.classifiers import task
from jaxnb.core.scoring.search import search
from tests.tables import dataset


@pytest.mark.parametrize("structure", ["tan", "aode"])
def test_a_fold_scored_in_chunks_has_the_hits_of_a_refit(structure, monkeypatch):
    monkeypatch.setattr(task, "rows_at_once", lambda network: 16)
    data = dataset(0)
    key = jax.random.key(0)
    masks = selection.fold_masks(key, data.y, 3)
    config = bayesnet.Config(structure=structure, penalty=0.0, max_bins=64)
    (hits,) = jax.jit(lambda: search(task.network_task(config, data, masks=masks)))().curve.hits

    for held_out, found in zip(masks, hits, strict=True):
        model = bayesnet.fit(config, data.masked(~held_out))
        is_right = bayesnet.predict_proba(model, data.x).argmax(1) == data.y
        np.testing.assert_allclose(found, data.weight[is_right & held_out].sum(), rtol=1e-5)
