"""A report in headless Chromium, wide and narrow."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import jaxnb

CHROMIUM = shutil.which(os.environ.get("CHROMIUM", "chromium"))
MARKUP = "<img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH, or in $CHROMIUM")


@pytest.mark.parametrize("width", [400, 1200])
def test_a_large_tree_can_be_explored_by_keyboard(tmp_path, width):
    rng = np.random.default_rng(0)
    X = {MARKUP: rng.random(600), "long_name" * 6: rng.choice([MARKUP, "b", "c"], 600)}
    X["twin"] = X[MARKUP] + rng.normal(size=600) / 9
    y = np.where(rng.random(600) < X[MARKUP], MARKUP, "no")
    model = jaxnb.TreeClassifier(prune=None, max_leaves=56).fit(X, y)
    jaxnb.evaluate(model, X, y, loss_matrix=[[0, 4], [1, 0]]).to_html(tmp_path / "r.html")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_viewport_size({"width": width, "height": 800})
        fetched = []
        page.on("request", lambda request: fetched.append(request.url.partition(":")[0]))
        page.goto((tmp_path / "r.html").as_uri())
        assert [scheme for scheme in fetched if scheme != "data"] == ["file"]
        assert page.locator("img[onerror], script").count() == 0
        assert MARKUP in page.locator(".summary").inner_text()

        leaves = page.locator(".outline summary b:visible")
        assert leaves.count() < 9
        page.locator(".outline summary").first.focus()
        for _ in range(page.locator(".outline summary").count() - 1):
            page.keyboard.press("Tab")
            if not page.evaluate("document.activeElement.parentElement.open"):
                page.keyboard.press("Enter")
        assert leaves.count() == model.get_n_leaves() == 56
        assert "agreement" in page.locator(".outline").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        widths = page.locator(".outline summary").evaluate_all(
            "all => all.map(one => one.offsetWidth)"
        )
        assert min(widths) > 200
