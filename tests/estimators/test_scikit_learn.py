"""scikit-learn's own estimator checks."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from jaxnb.models.registry import estimator_type, registered

EXPECTED_FAILURES = {
    "MLPClassifier": {
        "check_sample_weight_equivalence_on_dense_data": (
            "weights cannot equal repeated rows where batches are drawn at random"
        )
    }
}


@parametrize_with_checks(
    [estimator_type(name)() for name in registered()],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES.get(type(estimator).__name__, {}),
)
def test_estimator_checks(estimator, check):
    check(estimator)
