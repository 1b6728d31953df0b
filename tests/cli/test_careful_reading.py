"""What the commands make of counters, empty records, weights, and networks."""

import io
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import jaxnb
from tests.networks import SPRINKLER

ROWS = [f"{['ash', 'elm'][i % 2]},{i % 5},{'ab'[i >= 15]}" for i in range(30)]


@pytest.mark.parametrize(
    ("name", "numbers", "is_used"),
    [
        ("Lfd. Nr.", range(1, 31), False),
        ("_c0", range(100, 190, 3), False),
        ("year", range(1990, 2020), True),
    ],
)
def test_a_row_counter_is_left_out_whatever_its_name(run, name, numbers, is_used):
    rows = [f"{number},{row}" for number, row in zip(numbers, ROWS, strict=True)]
    Path("t.csv").write_text("\n".join([f"{name},wood,size,y", *rows]))
    done = run("fit t.csv --target y")
    assert (name in done.out, "row counter" in done.err) == (is_used, not is_used)


def test_empty_records_and_units_in_prediction(run):
    rows = [f"{size} cm,{'ab'[size > 9]}" for size in range(20)]
    Path("t.csv").write_text("\n".join(["size,y", *rows[:9], ",", *rows[9:]]))
    assert "Read 'size' as numbers in 'cm'" in run("fit t.csv --target y --out m").err
    Path("new.csv").write_text("size,id\n19cm,1\n,\n\n2,3\n,\n")
    assert run("predict m new.csv --id id").out.split()[1::2] == ["1,b", "3,a"]
    Path("new.csv").write_text("size\n19 mm\n")
    assert "in 'cm' and in 'mm'" in run("predict m new.csv", status=1).err


def test_a_row_of_units_must_agree_with_training(run):
    rows = [f"{mass},{'ab'[mass > 9]}" for mass in range(20)]
    Path("t.csv").write_text("\n".join(["mass,y", "[kg],", *rows]))
    run("fit t.csv --target y --out m")
    for alike in ("kg,\n19,\n2,", "19 kg,\n2 kg,", "19,\n2,"):
        Path("new.csv").write_text(f"mass,y\n{alike}\n")
        assert run("predict m new.csv").out.split() == ["prediction", "b", "a"]
    for unlike in ("lb,\n19,\n2,", "19 lb,\n2 lb,"):
        Path("new.csv").write_text(f"mass,y\n{unlike}\n")
        assert "'lb'" in run("predict m new.csv", status=1).err


@pytest.mark.parametrize(
    ("form", "later", "message"),
    [
        ("${}", "¥3000", "numbers in '$' and in '¥'"),
        ("{}%", "20", "20 has no sign"),
        ("{} kg", "$3", "in 'kg' and in '$'"),
    ],
)
def test_a_sign_that_differs_from_training_is_refused(run, form, later, message):
    rows = [f"{form.format(value)},{'ab'[value > 50]}" for value in range(0, 100, 5)]
    Path("t.csv").write_text("\n".join(["v,y", *rows]), "utf-8")
    run("fit t.csv --target y --out m")
    assert "warning" not in run("predict m t.csv").err
    Path("new.csv").write_text(f"v\n{later}\n", "utf-8")
    assert message in run("predict m new.csv", status=1).err


def test_what_a_file_declares_reaches_the_model(run):
    rows = [f"{i % 3}\t{i % 7}\t{'ab'[i % 3 == 1]}" for i in range(30)]
    Path("t.tab").write_text("\n".join(["code\tnote\ty", "d\tc\td", "\tmeta\tclass", *rows]))
    run("fit t.tab --target y --out m")
    schema = jaxnb.load("m").schema_
    assert (schema.names, schema.n_levels) == (("code",), (3,))

    header = "@relation r\n@attribute x {u}\n@attribute y {a,b}\n@data\n"
    Path("t.arff").write_text(header + "u,a\n" * 6 + "u,b,{10}\n" * 3)
    run("fit t.arff --target y --out m")
    assert jaxnb.load("m").predict_proba({"x": ["u"]})[0, 1] == pytest.approx(30 / 36)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a killed process leaves its draft")
def test_a_killed_write_leaves_nothing(tmp_path):
    script = f"""from jaxnb.runtime.files import replacing
import os
with replacing("out") as file:
    file.write(b"half")
    os.kill(os.getpid(), {int(signal.SIGKILL)})"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    assert not any(tmp_path.iterdir())


def test_what_if_queries(run):
    Path("n.bif").write_text(SPRINKLER)
    net = jaxnb.BayesNet.read("n.bif")
    net.write("n.net")
    forced = run("query n.net --do sprinkler=off --likelihood lawn=1,2,4 --variable rain").out
    expected = net.do({"sprinkler": "off"}).query(likelihoods={"lawn": [1, 2, 4]})["rain"]
    assert forced.split() == [
        "rain",
        "<5",
        f"{expected['<5']:.4f}",
        ">=5",
        f"{expected['>=5']:.4f}",
    ]
    assert (
        "effective number of samples is 2,000"
        in run("query n.net --method sample --n-samples 2000").err
    )
    by_name = run(
        "query n.net --do sprinkler=off --variable rain "
        "--likelihood lawn=table:4,5-12:2,Asy/Patch:1"
    )
    assert by_name.out == forced
    assert "a flag of its own" in run("query n.net --do sprinkler=off lawn=table", status=1).err
    assert run("show n.net --variable sprinkler").out.splitlines()[0] == "P(sprinkler | rain)"

    Path("rows.csv").write_text(
        "id,sprinkler,lawn=Asy/Patch,lawn=5-12,lawn=table\n007,off,1,2,4\nb,,,,\n"
    )
    out = run("query n.net --table rows.csv --do sprinkler --variable rain").out
    answers = pd.read_csv(io.StringIO(out), dtype={"id": str})
    assert answers["id"].tolist() == ["007", "b"]
    assert answers["P(rain=<5)"].tolist() == pytest.approx([expected["<5"], 0.8], abs=1e-5)


def test_a_named_index_is_kept_but_is_no_feature(run):
    table = pd.DataFrame({"x": [0, 1] * 15, "y": ["a"] * 15 + ["b"] * 15}).rename_axis("place")
    table.sample(frac=1, random_state=0).to_parquet("t.parquet")
    assert "place" in jaxnb.read_table("t.parquet")
    assert "Left out 'place'" in run("fit t.parquet --target y").err


def test_a_model_reads_short_years_as_its_training_file_was_read(run):
    rows = [f"13/01/{year},{'ab'[year > 40]}" for year in range(31, 51)]
    Path("t.csv").write_text("\n".join(["born,y", *rows]))
    run("fit t.csv --target y --last-year 1999 --out m")
    assert "born ≤ 1940" in run("show m").out
    assert run("predict m t.csv").out.split()[1:] == [row[-1] for row in rows]


def test_control_codes_reach_a_file_but_not_a_terminal(run, monkeypatch):
    Path("t.csv").write_text("c\x1b[2J,y\n" + "a,p\x1b]0;x\x07\nb,q\n" * 10)
    run("fit t.csv --target y --out m")
    run("learn t.csv --out n.jaxnb --resamples 0")
    commands = ["predict m t.csv --reasons", "show m --format sql", "query n.jaxnb --table t.csv"]
    assert all("\x1b" in run(command).out for command in commands)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for command in commands:
        shown = run(command).out
        assert "\x1b" not in shown and r"\x1b" in shown


def test_chunks_of_a_folder_that_is_parted_by_the_target(run):
    table = pd.DataFrame({"x": ["u", "v"] * 30, "y": ["a", "b"] * 30})
    table.to_parquet("parts", partition_cols=["y"])
    run("fit parts --target y --model naive-bayes --chunk-rows 40 --out m")
    assert jaxnb.load("m").predict({"x": ["u", "v"]}).tolist() == ["a", "b"]


def test_a_parquet_column_that_polars_takes_for_a_pattern_is_refused_by_name(run):
    pd.DataFrame({"^a$": list("pq") * 15, "b": [1, 2] * 15}).to_parquet("t.parquet")
    for target in ("b", "^a$"):
        assert "rename '^a$'" in run(f"fit t.parquet --target {target}", status=1).err
    jaxnb.save(jaxnb.TreeClassifier().fit({"b": [1, 2] * 15}, list("pq") * 15), "m")
    assert "rename '^a$'" in run("evaluate m t.parquet --target ^a$", status=1).err


@pytest.mark.parametrize("values", [["p", "q"], [1, 2]])
def test_such_a_column_can_be_dropped_or_predicted_from(run, values):
    table = pd.DataFrame({"^a$": values * 15, "b": [5, 6] * 15, "y": ["u", "v"] * 15})
    table.to_parquet("t.parquet")
    assert "^a$" not in run("fit t.parquet --target y --drop ^a$").out
    jaxnb.save(jaxnb.TreeClassifier().fit(table[["^a$"]], table["y"]), "m")
    predicted = pd.read_csv(io.StringIO(run("predict m t.parquet").out))
    assert predicted.iloc[:, 0].tolist() == table["y"].tolist()
