"""The toy family's file in models/."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp

from jaxnb.core.pytree import pytree
from jaxnb.core.scoring.scores import Tuned, curve_of, scores_of
from jaxnb.core.scoring.search import Task
from jaxnb.models.base import Classifier
from jaxnb.models.training import Compilation
from jaxnb.models.tuning import Tuning
from jaxnb.runtime.optimisation import Level
from tests import centroid


@pytree
class CentroidTask(Task):
    """A fit in closed form, with one candidate."""

    config: centroid.Config
    data: object
    masks: object

    def problem(self, training, fold):
        return centroid.fit(self.config, training)

    def model(self, fitted):
        return fitted.problem

    def grid(self, whole):
        return jnp.zeros(1)

    def sweep(self, fitted, grid, held_out):
        return scores_of(centroid.predict_proba(fitted.problem, held_out.x), held_out)

    def choose(self, whole, grid, swept):
        scores = jax.tree.map(lambda of_folds: of_folds[None], swept)
        return Tuned(whole.problem, curve_of(grid, scores, grid, self.data, self.masks))


def centroid_task(config, data, key, validation, masks):
    return CentroidTask(config, data, masks)


@dataclass(frozen=True, eq=False)
class FittedCentroids(Classifier):
    name = "centroid"
    family = centroid
    records: ClassVar = {
        "centroid.model": {"home": "tests.centroid:Model", "fields": ("means", "sharpness")}
    }

    @classmethod
    def _fit(cls, training, config, options, validate):
        model, curve = training.run(
            centroid_task, config, Compilation(Level.NONE), training.folds(5)
        )
        tuning = Tuning.of(curve)
        return cls(training.schema.without_knots(), model, options, tuning=tuning)

    @property
    def size(self):
        return len(self.model.means), "means"

    def to_text(self):
        return f"Means {self.model.means.tolist()}"
