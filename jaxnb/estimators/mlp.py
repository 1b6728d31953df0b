"""The network estimator."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxnb.estimators.base import IncrementalEstimator, ValidatedEstimator
from jaxnb.models.mlp.fitted import FittedMLP
from jaxnb.table.schema import Categorical


class MLPClassifier(ValidatedEstimator[FittedMLP], IncrementalEstimator[FittedMLP]):
    """A multilayer perceptron.

    It standardises numbers, one-hot encodes levels, and imputes and flags missing values.

    Attributes:
        loss_curve_: The mean loss of each epoch.
        validation_curve_: The mean loss of the validation rows after each epoch.
        best_epoch_: The epoch whose weights were kept.
        weight_decay_: The weight decay that the folds chose, if they did.

    Example:
        >>> model = jaxnb.MLPClassifier().fit(X, y)
        >>> model.score(X, y) > 0.98, len(model.loss_curve_)
        (True, 200)
    """

    _predictor_type = FittedMLP

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (128,),
        *,
        activation: str | Callable[..., Any] = "relu",
        loss: str = "cross-entropy",
        protocol: str = "minibatch",
        optimizer: Any = "adam",
        learning_rate: float | Callable[..., Any] | None = None,
        momentum: float = 0,
        weight_decay: float | str | None = None,
        batch_size: int | str = "auto",
        max_epochs: int = 200,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        patience: int = 20,
        flag_holes: bool | Sequence[int] = True,
        dropout: float | None = None,
        cv: Any = 5,
        scoring: str = "accuracy",
        progress: bool | None = None,
        weight_kind: str = "auto",
        categorical: Categorical = None,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: int | None = 0,
        devices: int | str | None = None,
    ) -> None:
        self._keep(locals())

    @property
    def loss_curve_(self) -> Float[np.ndarray, " epochs"]:
        """The mean loss of each epoch's patterns, as they were presented."""
        return np.array(self._fitted().model.loss_curve, float)

    @property
    def validation_curve_(self) -> Float[np.ndarray, " epochs"]:
        """The mean loss of the validation rows after each epoch; empty if there were none."""
        curve = np.array(self._fitted().model.validation_curve, float)
        return curve[:0] if np.isnan(curve).all() else curve

    @property
    def best_epoch_(self) -> int:
        """The epoch whose weights were kept, counted from 1."""
        return int(self._fitted().model.best_epoch)

    @property
    def weight_decay_(self) -> float | None:
        """The weight decay that the folds chose; None if it was not left to them."""
        return self._fitted().chosen_decay
