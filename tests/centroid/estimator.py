"""The toy family's estimator."""

from jaxnb.estimators.base import Estimator
from tests.centroid.fitted import FittedCentroids


class CentroidClassifier(Estimator):
    """The nearest class mean wins."""

    _predictor_type = FittedCentroids

    def __init__(
        self,
        *,
        sharpness=1,
        categorical=None,
        class_weight=None,
        random_state=0,
        devices=None,
        progress=None,
        weight_kind="auto",
    ):
        self._keep(locals())
