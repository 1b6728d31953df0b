"""The report knows a family only by what the registry and the family's class declare."""

from dataclasses import replace
from pathlib import Path

import pytest

from jaxnb import store
from jaxnb.models.registry import FAMILIES, predictor_type
from jaxnb.report import page, plots

SAVED = Path(__file__).with_name("saved") / "version-1"


def test_every_declared_picture_exists_and_none_is_unused():
    declared = {kind for name in FAMILIES for kind in predictor_type(name).pictures}
    assert declared == set(plots.PICTURES)


def test_a_section_leaves_out_a_curve_that_has_nothing_to_show():
    tuned = store.load(SAVED / "tree.jaxnb")
    assert len(page._section("", tuned).images) == 2
    assert len(page._section("", replace(tuned, tuning=None)).images) == 1


def test_a_family_without_pictures_is_shown_as_text(monkeypatch):
    classifier = store.load(SAVED / "naive-bayes.jaxnb")
    monkeypatch.setattr(type(classifier), "pictures", ())
    assert page._section("", classifier).text == classifier.to_text()
    with pytest.raises(ValueError, match="has no picture"):
        plots.plot(classifier)
