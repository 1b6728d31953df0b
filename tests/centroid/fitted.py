"""The toy family's file in models/."""

from dataclasses import dataclass
from typing import ClassVar

from jaxnb.core.scoring.scores import curve_of_refits, refit_scores
from jaxnb.models.base import Classifier
from jaxnb.models.training import Plan
from jaxnb.models.tuning import Tuning
from jaxnb.runtime.optimisation import Level
from tests import centroid


def validated(schedule, config, data, masks, key, validation):
    def fit_and_predict(training):
        model = schedule.call(centroid.fit, config, training)
        return schedule.call(centroid.predict_proba, model, data.x)

    scores = refit_scores(schedule, fit_and_predict, data, masks)
    curve = schedule.call(curve_of_refits, [0.0], [scores], data, masks)
    return schedule.call(centroid.fit, config, data), curve


@dataclass(frozen=True, eq=False)
class FittedCentroids(Classifier):
    name = "centroid"
    family = centroid
    records: ClassVar = {
        "centroid.model": {"home": "tests.centroid:Model", "fields": ("means", "sharpness")}
    }

    @classmethod
    def _fit(cls, training, config, options, validate):
        model, curve = training.run(validated, config, Plan(Level.NONE), training.folds(5))
        tuning = Tuning.of(curve)
        return cls(training.schema.without_knots(), model, options, tuning=tuning)

    @property
    def size(self):
        return len(self.model.means), "means"

    def to_text(self):
        return f"Means {self.model.means.tolist()}"
