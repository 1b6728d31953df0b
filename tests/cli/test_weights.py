import json
from pathlib import Path

import pytest

CELLS = [("control", "ill", 900), ("control", "well", 100)]
CELLS += [("treated", "ill", 200), ("treated", "well", 800)]
ARFF = "@relation trial\n@attribute arm {control,treated}\n@attribute outcome {ill,well}\n@data\n"


@pytest.fixture(params=["trial.csv --weights n", "trial.arff"])
def trial(request, run):
    Path("trial.csv").write_text("arm,outcome,n\n" + "".join(f"{a},{b},{n}\n" for a, b, n in CELLS))
    Path("trial.arff").write_text(ARFF + "".join(f"{a},{b},{{{n}}}\n" for a, b, n in CELLS))
    return request.param


def test_fit_and_evaluate_count_the_copies(run, trial):
    assert "85.0%" in run(f"fit {trial} --target outcome --out m.jaxnb --report fit.html").out
    figures = json.loads(run(f"evaluate m.jaxnb {trial} --json").out)
    assert (figures["rows"], figures["confusion"]) == (2000, [[900, 200], [100, 800]])


def test_compare_deals_out_the_copies(run, trial):
    ranking = json.loads(run(f"compare {trial} --target outcome --model tree --cv 2 --json").out)
    assert [round(row["accuracy"], 2) for row in ranking] == [0.85, 0.55]


def test_a_weight_that_is_no_number_is_named(run):
    told = run("fit penguins.csv --target species --weights island", status=1).err
    assert "--weights needs a number" in told
    assert "'island'" in told
