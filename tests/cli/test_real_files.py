import io
import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest

import jaxnb
from jaxnb.models.mlp.fitted import FittedMLP

NAIVE = "--model naive-bayes --selection none"


def test_fit_says_how_it_read_and_what_it_left_out(run, penguins):
    X, y = penguins
    messy = X.assign(
        species=y,
        id=range(len(X)),
        note=[f"seen on the beach at low tide, bird {i}" for i in range(len(X))],
    )
    messy.loc[len(X)] = messy.loc[0].mask(messy.columns == "species")
    Path("t.csv").write_text(
        "Penguins\n\n" + messy.to_csv(sep=";", decimal=",", index=False, float_format="%g")
    )
    result = run(f"fit t.csv --target species {NAIVE}")
    assert result.out == run(f"fit penguins.csv --target species {NAIVE}").out
    assert result.err.splitlines() == [
        "Read 345 rows from t.csv (semicolons, utf-8, decimal commas).",
        "The header is line 3; skipped 1 line above it.",
        "Left out 1 row without a label.",
        "Left out 'id': it looks like an id (--keep id uses it).",
        "Left out 'note': it looks like free text (--keep note uses it).",
        "Predicting 'species' (3 classes) from 6 columns (4 numeric, 2 nominal), "
        "with 19 missing values.",
    ]
    assert "\nid " in run(f"fit t.csv --target species --keep id --drop sex {NAIVE}").out + "\n"


def test_predict_reads_as_training_did_and_carries_ids(run, monkeypatch):
    Path("t.csv").write_text(
        "day;v;c;y\n" + "25/01/2024;1,5;NA;1.1\n25/02/2024;2,5;EU;1.2\n25/02/2024;-9;EU;1.2\n" * 9
    )
    assert "continuous" in run("fit t.csv --target y --model mlp", 1).err
    run(f"fit t.csv --target y --categorical y --na -9 --not-na NA --out m {NAIVE}")
    new = "key;c;v;day\n007;;;01/02/2024\n=1+1;NA;-9;\n-2;new;2,500;\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(new.encode())))
    result = run("predict m - --id key")
    assert result.out == "key,prediction\n007,1.1\n'=1+1,1.1\n-2,1.2\n"
    assert "never saw, such as 'new'" in result.err
    Path("new.csv").write_text("Day,w\n2024-01-01,2\n")
    assert "no column 'day' or 'v' or 'c'; did you mean 'Day'" in run("predict m new.csv", 1).err
    Path("new.csv").write_text("day,v,c\n2024-01-01,many,EU\n")
    assert "line 2: column 'v' holds numbers, but has 'many'" in run("predict m new.csv", 1).err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,y\n", "has no rows"),
        ("a,y\n1,\n", "no rows with a label"),
        ("y\np\nq\n", "no column besides"),
        (
            "a,y\n" + "".join(f"1,{i // 3}\n" for i in range(6003)),
            "2,001 different labels, and the limit",
        ),
    ],
    ids=lambda value: value[:8],
)
def test_tables_with_nothing_to_learn(run, content, cause):
    Path("t.csv").write_text(content)
    assert cause in run("fit t.csv --target y", 1).err


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_compare_ranks_saves_and_reports(run):
    Path("t.csv").write_text(
        Path("penguins.csv")
        .read_text()
        .replace("Adelie", "<i>A</i>")
        .replace("island", "<script>$^$")
    )
    ranking = json.loads(run("compare t.csv --target species --json --report r.html --out m").out)
    assert [row["accuracy"] for row in ranking] == sorted(
        (row["accuracy"] for row in ranking), reverse=True
    )
    assert ranking[-2]["accuracy"] > 0.93
    assert (ranking[-1]["model"], ranking[-1]["accuracy"], ranking[-1]["balanced_accuracy"]) == (
        "majority",
        152 / 344,
        1 / 3,
    )
    assert ranking[-1]["log_loss"] == pytest.approx(1.05, abs=0.01)
    assert jaxnb.load("m")._predictor.name == ranking[0]["model"]
    page = Page(Path("r.html").read_text())
    assert "<i>A</i>" in page.text and "<script>$^$" in page.text
    assert not {"i", "script", "link"} & {tag for tag, _ in page.tags}
    assert [attributes["src"][:5] for tag, attributes in page.tags if tag == "img"] == [
        "data:"
    ] * 14


def test_compare_does_not_peek_and_outlives_a_family(run, monkeypatch, penguins):
    def fail(*_, **__):
        raise MemoryError("no room")

    monkeypatch.setattr(FittedMLP, "_fit", fail)
    penguins[0].assign(
        y=pd.Series(["p", "q"] * 172).sample(frac=1, random_state=0).to_numpy()
    ).to_csv("t.csv", index=False)
    result = run("compare t.csv --target y --model mlp --model tree --report r.html")
    assert "mlp failed: no room" in result.err
    assert sorted(line.split()[0] for line in result.out.splitlines()) == [
        "Model",
        "majority",
        "tree",
    ]
    assert all(float(line.split()[1].rstrip("%")) < 58 for line in result.out.splitlines()[1:])
