"""The models' flags follow from the declarations, and a command's messages name flags."""

import pytest

from jaxnb.cli.model_flags import offered, parsed
from jaxnb.cli.spelling import as_flag
from jaxnb.core.options.spelling import spelling, spelt
from jaxnb.models.registry import FAMILIES


@pytest.mark.parametrize(
    ("option", "in_python", "in_a_command"),
    [
        (("max_depth",), "max_depth", "--max-depth"),
        (("day_first", True), "day_first=True", "--day-first"),
        (("day_first", False), "day_first=False", "--month-first"),
        (("early_stopping", False), "early_stopping=False", "--no-early-stopping"),
        (("header", 0), "header=0", "--header 0"),
        (("header", 1), "header=1", "--header 1"),
        (("prune", None), "prune=None", "--prune none"),
        (("na", ["x"]), "na=['x']", "--na x"),
        (("na", ["x", "n a"]), "na=['x', 'n a']", "--na x --na 'n a'"),
    ],
)
def test_spelling(option, in_python, in_a_command):
    with spelling(as_flag):
        assert spelt(*option) == in_a_command
    assert spelt(*option) == in_python


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-depth -1", "--max-depth must be a whole number of at least 0"),
        ("--criterion gino", "--criterion gino is not known"),
        ("--penalty auto", '--penalty, unless "cv", must be'),
        ("--loss-matrix 0,1;x,0", "--loss-matrix must be a square matrix"),
        ("--model mlp --cv 1", "--cv must be a whole number of at least 2"),
        ("--model mlp --max-depth 2", "--max-depth is not an option of --model mlp"),
    ],
)
def test_an_error_names_the_flag(run, flags, message):
    assert message in run(f"fit votes.csv --target party {flags}", 1).err


@pytest.mark.parametrize(
    ("family", "name", "text", "value"),
    [
        ("tree", "penalty", "cv", "cv"),
        ("tree", "penalty", "0.5", 0.5),
        ("tree", "max_bins", "None", None),
        ("tree", "loss_matrix", "0,1;5,0", [[0, 1], [5, 0]]),
        ("mlp", "hidden_layer_sizes", "64,32", (64, 32)),
        ("mlp", "hidden_layer_sizes", "none", ()),
        ("mlp", "devices", "all", "all"),
        ("bayes-net", "structure", "a > b,a>c", [["a", "b"], ["a", "c"]]),
    ],
)
def test_text_becomes_a_value(family, name, text, value):
    assert parsed({name: text}, offered(family)) == {name: value}


@pytest.mark.parametrize("family", FAMILIES)
def test_help_gives_every_meaning(run, family):
    def letters(text):
        return "".join(filter(str.isalnum, text))

    printed = run("fit --help").out
    for name, option in offered(family).items():
        assert as_flag(name) in printed
        assert letters(option.meaning) in letters(printed)
