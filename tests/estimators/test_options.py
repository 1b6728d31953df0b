"""Each option is declared once, and the estimator is held to that declaration."""

import inspect
import re

import pytest

from jaxnb.core.options.declarations import options_of
from jaxnb.models.registry import FAMILIES, estimator_type, predictor_type

pytestmark = pytest.mark.parametrize("name", FAMILIES)


def test_the_signature_has_the_declared_names_and_defaults(name):
    parameters = inspect.signature(estimator_type(name)).parameters.values()
    assert {one.name: one.default for one in parameters} == predictor_type(name).defaults()


def test_each_argument_is_kept_as_it_is(name):
    given = {option: object() for option in predictor_type(name).declared()}
    assert vars(estimator_type(name)(**given)) == given


def test_the_defaults_pass_their_checks(name):
    family = predictor_type(name)
    assert isinstance(family.settings(family.defaults())[1], family.family.Config)


def test_docstrings_describe_every_option(name):
    family = predictor_type(name)
    config = family.family.Config
    for owner, declared in (
        (estimator_type(name), family.declared()),
        (config, options_of(config)),
    ):
        text = re.sub(r"\n {8}", " ", owner.__doc__)
        for option, declaration in declared.items():
            assert f"\n    {option}: {declaration.meaning} Default: " in text
