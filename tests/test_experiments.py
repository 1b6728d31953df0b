"""Every experiment runs at a small size, and shows what it is there to show."""

import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "experiments"
FINDINGS = {
    "xor": r"(?s)Bayes +\| 2 of 4 +\| 4 of.*two-.*?\| 3.*three-.*?\| 4.*tree +\| 4.*pruned +\| 3",
    "mislabelled": r"\| 40 +\| (3\d|40) ",
    "protocols": r"online +(\| 0\.\d+ +){3}",
    "votes": r"\| 1 +\| 95\.6%",
    "missing_values": r"surrogates +\| 9\d\.\d%",
    "independence": r"collider.*\| nothing +\| True +\| 0\.00",
    "bootstrap": r"root +\| flipper_length_mm",
    "encoder": r"(?s)network +\| (7[5-9]|8\d)\.\d%.*alone +\| [5-7]\d",
    "factorial_hmm": r"(?s)elimination +(\| \S+\d)\d +(\| \S+\d)\d .*brute force +\1\d +\2",
    "forest": r"\| 15 +\| 9[4-9]\.\d% +\| 9",
    "boosting": r"\| 20 +\| 8[3-9]\.\d% +\| 8",
    "smoothing": r"\| 7 +\| [1-6]\.\d+",
}


@pytest.fixture
def output_of(monkeypatch, tmp_path, capsys):
    def run(name):
        monkeypatch.syspath_prepend(FOLDER)
        monkeypatch.setattr(sys, "argv", [name, "--small", "--out", str(tmp_path)])
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return capsys.readouterr().out

    return run


def test_none_is_left_out():
    others = {
        "accelerator",
        "accuracy",
        "batches",
        "benchmark",
        "cart",
        "common",
        "launches",
        "many_hosts",
        "scaling",
        "starting",
    }
    assert {path.stem for path in FOLDER.glob("*.py")} == FINDINGS.keys() | others


@pytest.mark.parametrize("name", FINDINGS)
def test_experiment(name, output_of):
    assert re.search(FINDINGS[name], output_of(name))


def figures_of(problem, output):
    """The first number in each cell of the problem's row, by the cell's heading."""
    rows = [re.findall(r"\| +([^|]*[^| ])", line) for line in output.splitlines()]
    (row,) = (row for row in rows if row[:1] == [problem])
    numbers = [float(re.match(r"[\d.]+", cell)[0]) for cell in row[1:]]
    return dict(zip(rows[0][1:], numbers, strict=True))


def test_our_trees_come_close_to_the_published_cart(output_of):
    """Over 100 training sets, they score 67.5% ± 2.4% on LED-24 and 71.1% ± 1.6% on the waveforms.

    The lower bounds are about 2.5 standard errors below that, for a mean of two sets.
    """
    output = output_of("cart")
    led = figures_of("LED-24", output)
    assert 63 < led["Tree"] < led["Bayes rule"]
    assert 9 <= led["Leaves"] <= 25  # about one for each digit; unpruned trees have 70
    assert 73 <= led["Bayes rule"] < 76
    waveform = figures_of("waveform", output)
    assert 68.5 < waveform["Tree"] < 76
    assert 5 <= waveform["Leaves"] <= 30  # unpruned trees have 40
    assert 85 <= waveform["Bayes rule"] < 88


@pytest.mark.parametrize(
    ("command", "row"),
    [
        ("benchmark.py --scale 0.01 network-batch", "`network-batch`"),
        ("accuracy.py --model naive-bayes ../jaxnb/data/votes.csv", "`naive-bayes`"),
        ("starting.py estimator", "`estimator`"),
        ("scaling.py --rows 500 naive-bayes", "`naive-bayes`"),
    ],
)
def test_measurements_run(command, row):
    output = subprocess.check_output(
        [sys.executable, *command.split()], cwd=FOLDER, encoding="utf-8"
    )
    assert f"| {row} |" in output


@pytest.fixture
def experiments(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)


@pytest.mark.parametrize("case", ["tiny-trees", "boosting"])
def test_a_batch_is_timed_and_checked(case, experiments):
    run = importlib.import_module("accelerator").ours(case, 0.002)
    assert run.repeats and run.accuracy > 0.6


def test_launches_and_waits_are_counted_through_loops(experiments):
    hlo = """
%kernels (x: f32[]) -> f32[] {
  %a = f32[] fusion(%x), calls=%fused
  %b = f32[] bitcast(%a)
  ROOT %c = f32[] copy(%b)
}
%test (x: f32[]) -> pred[] {
  ROOT %d = pred[] fusion(%x), calls=%fused
}
ENTRY %main (x: f32[]) -> f32[] {
  %e = f32[] while(%x), condition=%test, body=%kernels, config={"known_trip_count":{"n":"10"}}
  ROOT %f = f32[] while(%e), condition=%test, body=%kernels
}"""
    counts = importlib.import_module("launches").demands(hlo, n_turns=4)
    assert counts == {"launches": 10 * 2 + 4 * 3, "waits": 4}
