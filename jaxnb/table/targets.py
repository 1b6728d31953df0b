"""Labels and weights."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Float32, Float64, Int, Int32, Real, Shaped
from numpy.typing import ArrayLike

from jaxnb.core.options.checks import listed, suggestion
from jaxnb.core.options.spelling import spelt
from jaxnb.table.cells import Cells
from jaxnb.table.inputs import as_cells
from jaxnb.table.nominal import distinct

# Squares of sums of weights must fit in float32.
_LEAST_TOTAL_WEIGHT = 1e-15
_MOST_TOTAL_WEIGHT = 1e15
_LARGEST_TARGET = 1e140  # sums of its squares must fit in float64


def encode_labels(
    y: Any, n_rows: int, classes: Shaped[np.ndarray, " classes"] | None = None
) -> tuple[Shaped[np.ndarray, " classes"], Int32[np.ndarray, " rows"]]:
    """The classes, ascending, and each row's class number. Given `classes`, y may hold no more."""
    found, index = _classes_in(y, n_rows)
    if classes is None:
        return found, index
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in number_of]:
        raise ValueError(
            f"y holds {listed(unknown)}, but the classes are {listed(number_of)}; every label "
            "must be among the first rows fitted, or be listed in partial_fit's classes="
        )
    numbers = np.array([number_of[label] for label in found.tolist()], np.int32)
    return classes, numbers[index]


def class_number(classes: Shaped[np.ndarray, " classes"], label: object) -> int:
    """Of a label, or of its text as a command has it."""
    texts = list(map(str, classes))
    if label in classes.tolist():
        return classes.tolist().index(label)
    if str(label) in texts:
        return texts.index(str(label))
    if classes.dtype.kind == "b" and str(label).capitalize() in texts:  # files write true and false
        return texts.index(str(label).capitalize())
    if classes.dtype.kind == "M":
        with suppress(ValueError):
            return list(classes).index(np.datetime64(str(label)))
    if classes.dtype.kind == "f" and f"{label}.0" in texts:
        return texts.index(f"{label}.0")
    raise ValueError(f"there is no class {label!r}; {suggestion(label, classes.tolist())}")


def with_new_labels(
    classes: Shaped[np.ndarray, " classes"], y: Any, wanted: Bool[np.ndarray, " rows"]
) -> tuple[Shaped[np.ndarray, " more_classes"], Int[np.ndarray, " wanted"]]:
    """The classes, followed by any other labels of the wanted rows; and those rows' numbers."""
    labels, index = distinct(_cells_of(y, len(wanted)).of_rows(np.flatnonzero(wanted)))
    numbers = []
    new: list[Hashable] = []
    for label in labels if labels.dtype.kind == "M" else labels.tolist():
        try:
            numbers.append(class_number(classes, label))
        except ValueError:
            numbers.append(len(classes) + len(new))
            new.append(label)
    if new:
        classes = np.array([*classes.tolist(), *new], object)
    return classes, np.array(numbers)[index]


def _classes_in(
    y: Any, n_rows: int
) -> tuple[Shaped[np.ndarray, " classes"], Int32[np.ndarray, " rows"]]:
    cells = _cells_of(y, n_rows)
    classes, index = distinct(cells)
    if classes.dtype.kind == "f" and not cells.categorical:
        _check_whole(classes)
    if classes.dtype == object:
        # Labels of mixed types cannot be compared, so they go by their text, with strings last.
        keys = [(isinstance(label, str), str(label)) for label in classes]
        order = sorted(range(len(classes)), key=keys.__getitem__)
        classes = classes[order]
        index = np.argsort(order)[index]
        came_as_objects = getattr(y, "dtype", None) == object  # noqa: E721
        if not came_as_objects and all(isinstance(label, str) for label in classes):
            classes = classes.astype(str)
    return classes, index.astype(np.int32)


def _cells_of(y: Any, n_rows: int) -> Cells:
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    cells = as_cells("y", y)
    if len(cells.values) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows, but y has {len(cells.values)}: inconsistent numbers of samples"
        )
    if cells.missing.any():
        raise ValueError(
            f"the target is missing (NaN) in {cells.missing.sum()} of {n_rows} rows, first in row "
            f"{cells.missing.argmax()}; drop those rows"
        )
    return cells


def checked_values(y: Any, n_rows: int) -> Float64[np.ndarray, " rows"]:
    """A numeric target."""
    cells = _cells_of(y, n_rows)
    if cells.values.dtype.kind not in "fiub":
        raise ValueError(
            f"Unknown label type: a regression needs numbers, not a target of {cells.values[0]!s}"
        )
    values = cells.values.astype(float)
    if not (np.abs(values) < _LARGEST_TARGET).all():
        raise ValueError(f"the target contains infinity, or a number beyond ±{_LARGEST_TARGET:g}")
    if 0 < np.ptp(values) < 1 / _LARGEST_TARGET:
        raise ValueError(f"the target varies by less than {1 / _LARGEST_TARGET:g}; rescale it")
    return values


def _check_whole(classes: Float[np.ndarray, " classes"]) -> None:
    if np.isinf(classes).any():
        raise ValueError("the target contains infinity")
    fractions = classes[classes != np.rint(classes)]
    if len(fractions):
        raise ValueError(
            f"Unknown label type: the target is continuous, with values such as {fractions[0]:g}; "
            "a classifier needs classes, so use TreeRegressor, cut it into ranges, or pass the "
            "labels as text"
        )


def checked_weights(sample_weight: ArrayLike | None, n_rows: int) -> Float64[np.ndarray, " rows"]:
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weight = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError):
        raise ValueError("sample_weight must hold numbers") from None
    if weight.shape not in ((), (n_rows,)):
        raise ValueError(
            f"X has {n_rows} rows, so sample_weight must have shape ({n_rows},), not {weight.shape}"
        )
    weight = np.broadcast_to(weight, n_rows)
    faults = {"negative": weight < 0, "not a finite number": ~np.isfinite(weight)}
    for fault, is_bad in faults.items():
        if is_bad.any():
            row = is_bad.argmax()
            raise ValueError(f"sample_weight is {fault} in row {row}: {weight[row]:g}")
    if not weight.any():
        raise ValueError("every weight is zero, which leaves no row to learn from")
    return weight


def encode_weights(sample_weight: ArrayLike | None, n_rows: int) -> Float32[np.ndarray, " rows"]:
    """As copies, for the core."""
    if sample_weight is None:
        return np.ones(n_rows, np.float32)
    weight = checked_weights(sample_weight, n_rows)
    total = weight.sum()
    if not _LEAST_TOTAL_WEIGHT <= total <= _MOST_TOTAL_WEIGHT:
        raise ValueError(
            f"the weights add up to {total:g}, which float32 cannot work with; rescale them"
        )
    return weight.astype(np.float32)


def class_factors(
    class_weight: Mapping[Any, float] | str | None,
    classes: Shaped[np.ndarray, " classes"],
    totals: Real[np.ndarray, " classes"],
) -> Float[np.ndarray, " classes"]:
    """What each class's row weights are multiplied by. "balanced" gives all the same total."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        mean_total = totals.sum() / np.count_nonzero(totals)
        return mean_total / np.where(totals > 0, totals, 1)
    option = spelt("class_weight")
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f'{option} must be None, "balanced" or a dict from label to weight, '
            f"not {class_weight!r}"
        )
    labels = classes.tolist()
    # A class may be absent from a fold, so an unknown key is a mistake only if a class has none.
    unknown = [label for label in class_weight if label not in labels]
    if unknown and set(labels) - set(class_weight):
        raise ValueError(f"{option} names {listed(unknown)}, but the classes are {listed(labels)}")
    factors = np.array([class_weight.get(label, 1) for label in labels], np.float64)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"{option} must be finite and not negative, not {class_weight!r}")
    return factors
