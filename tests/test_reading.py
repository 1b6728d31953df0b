"""What makes the source easy to read and to search, where ruff cannot check it."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = sorted([*ROOT.glob("jaxnb/**/*.py"), *ROOT.glob("experiments/*.py")])
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOT_THE_FIELDS_WORDS = (
    r"(?i)\b(holes?|stand-ins?|crumbs?|twins?|hasty|surprise|rivals?|boasters?)\b"
)


def lines_that_match(pattern, paths):
    return [
        f"{path.relative_to(ROOT)}: {line.strip()}"
        for path in paths
        for line in path.read_text(encoding="utf-8").splitlines()
        if re.search(pattern, line)
    ]


def test_the_words_are_the_fields_own():
    assert lines_that_match(NOT_THE_FIELDS_WORDS, SOURCES + PAGES) == []


def test_every_shape_is_one_that_the_tests_check():
    assert lines_that_match(r"Annotated\[(Array|ArrayLike|np\.ndarray),", SOURCES) == []


def test_no_line_packs_several_assignments():
    packed = [
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Assign)
        and isinstance(node.targets[0], ast.Tuple)
        and isinstance(node.value, ast.Tuple)
    ]
    assert packed == []


def test_a_wrong_shape_is_caught():
    with pytest.raises(AssertionError, match=r"first_best: scores is int32\[2\]"):
        import_module("jaxnb.kernels.scans").first_best(import_module("jax.numpy").arange(2), 0)
