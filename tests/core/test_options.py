import dataclasses

import jax
import numpy as np
import pytest

from jaxnb.core.options.declarations import Choice, Integer, Number, Options, Switch, option


class Config(Options):
    """A summary.

    Example:
        Last.
    """

    rate: float = option(0.5, Number(0, 1), "How fast.")
    depth: int | str = option("auto", Integer(1, also=("auto",)), "How deep.", static=True)
    rule: str | None = option(None, Choice(("gini", None)), "How scored.", static=True)
    eager: bool = option(False, Switch(), "Whether at once.", static=True)


def test_a_config_is_a_frozen_pytree_whose_numbers_are_floats():
    config = Config(np.float32(1), 3)
    assert repr(config) == "Config(rate=1.0, depth=3, rule=None, eager=False)"
    assert jax.tree.leaves(config) == [1.0]
    assert jax.tree.map(lambda _: "unchecked", config).rate == "unchecked"
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.rate = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 2}, "rate must be a finite number from 0 to 1, not 2"),
        ({"rate": float("nan")}, "rate must be a finite number"),
        ({"rate": None}, "rate must be a finite number"),
        ({"depth": True}, 'depth, unless "auto", must be a whole number of at least 1, not True'),
        ({"rule": "gino"}, "rule='gino' is not known; did you mean 'gini'"),
        ({"eager": "no"}, "eager must be True or False, not 'no'"),
    ],
)
def test_each_option_is_checked(options, message):
    with pytest.raises(ValueError, match=message):
        Config(**options)


def test_the_docstring_gains_the_arguments():
    assert Config.__doc__.splitlines() == [
        "A summary.",
        "",
        "Args:",
        "    rate: How fast. Default: 0.5.",
        '    depth: How deep. Default: "auto".',
        "    rule: How scored. Default: None.",
        "    eager: Whether at once. Default: False.",
        "",
        "Example:",
        "    Last.",
    ]
