"""Tables as other programs and people really save them: each gives the clean file's rows."""

import datetime as dt
import io
import logging
import re
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import jaxnb
from tests.formats.files import ods_of, with_rows, workbook, xls_of

NAMES = ["fruit", "mass", "ripe"]
ROWS = [(["fig", "key lime", "plum"][i % 3], 10.5 + i % 5, ["no", "yes"][i % 2]) for i in range(12)]
TOTAL = sum(mass for _, mass, _ in ROWS)


def lines(rows, mark=",", form="{}"):
    return "".join(mark.join(map(form.format, row)) + "\n" for row in rows)


HEADER = lines([NAMES])
BODY = lines(ROWS)


FORMS = {
    "short types and roles": lines([NAMES, "dcd", ["", "", "class"], *ROWS], "\t"),
    "long types, blank roles": lines(
        [NAMES, ["discrete", "continuous", "no yes"], [""] * 3, *ROWS], "\t"
    ),
    "types alone": HEADER + "<chr>,<dbl>,<fct>\n" + BODY,
    "many notes": HEADER + BODY + "".join(f"Note: number {i}\n" for i in range(9)),
    "a source": HEADER + BODY + "\nSource: a market, in May\n",
    "padded notes": HEADER + BODY + ",,\nNote: weighed wet,,\nSource: a market,,\n",
    "totals and a source": HEADER + BODY + f"Total,{TOTAL},\n\nSource: a market\n\n",
    "units row": HEADER + ",g,\n" + BODY,
    "bracketed units row": HEADER + "(name),[stone],-\n" + BODY,
    "units in cells": HEADER + "".join(f"{a},{b} kg,{c}\n" for a, b, c in ROWS),
    "units without a space": HEADER + "".join(f"{a},{b}°C,{c}\n" for a, b, c in ROWS),
    "single quotes": lines([NAMES, *ROWS], ", ", "'{}'"),
    "single quotes where needed": (HEADER + BODY).replace("key lime", "'key lime'"),
    "totals": HEADER + BODY + f"Total,{TOTAL},\n",
    "totals and means after a gap": HEADER
    + BODY
    + f",,\nGrand total:,{TOTAL},all\nAverage,12.2,\n",
    "totals in any language": HEADER + BODY + f"合計,{TOTAL},NA\n",
    "short totals and a source": HEADER + BODY + f"**Total**,{TOTAL}\nSource: a farm,,\n",
    "capital types, then units": HEADER + "D,C,D\n,,class\n,kg,\n" + BODY,
    "roles alone": HEADER + ",,class\n" + BODY,
    "single quotes and blanks": lines([NAMES, *ROWS], " , ", "'{}'"),
    "single quotes and spaces": lines([NAMES, *ROWS], " ", "'{}'"),
    "unlabelled totals": HEADER + BODY + f",{TOTAL},\n",
    "row names": HEADER + lines((f"r{i}", *row) for i, row in enumerate(ROWS)),
    "row names and spaces": lines([NAMES, *((i, *row) for i, row in enumerate(ROWS))], " ", '"{}"'),
    "fence": f"Here it is, as asked:\n\n```csv title=x\n{HEADER}{BODY}```\nAnything else?\n",
    "Markdown table": "```\n"
    + lines(
        [["", *NAMES, ""], ["", ":--", "--:", "---", ""], *(["", *row, ""] for row in ROWS)], "|"
    )
    + "```",
}


@pytest.mark.parametrize("form", FORMS)
def test_the_rows_are_the_clean_files(read, form, tmp_path):
    table = read(FORMS[form])
    assert table.select(NAMES).rows() == ROWS
    assert table.width == 3 + ("row names" in form)
    chunks = pl.concat(jaxnb.read_chunks(tmp_path / "t", rows=5))
    assert chunks.select(NAMES).rows() == ROWS


def test_each_guess_is_reported_and_can_be_overruled(read, caplog):
    with caplog.at_level(logging.INFO, "jaxnb"):
        read(HEADER + "-,g,-\n" + BODY + f"Total,{TOTAL},\n")
    assert "1 line of units" in caplog.text and "totals from line 15 on (footer=0" in caplog.text
    assert len(read(FORMS["totals"], footer=0)) == 13
    assert read(HEADER + "a,b,c\n" + BODY + "the end\n\n", below_header=1, footer=1).rows() == ROWS
    assert read(FORMS["units row"], below_header=0, categorical="mass")["mass"][0] == "g"
    assert read(FORMS["units in cells"], categorical="mass")["mass"][0] == "10.5 kg"
    assert read(FORMS["single quotes where needed"], quotes="none")["fruit"][1] == "'key lime'"


@pytest.mark.parametrize(
    ("content", "first", "last"),
    [
        (HEADER + BODY + "Total,11.5,no\n", ROWS[0], ("Total", 11.5, "no")),
        ("a,b\nc,d\ns,c\nd,t\nx,y\n", ("c", "d"), ("x", "y")),
        ("n,q,y\n1,good,\n3,poor,\n2,average,\n", (1, "good", None), (2, "average", None)),
        (
            "t,n,y\nUp,1,a\nIt,2,b\nTotal Recall,1990,\n",
            ("Up", 1, "a"),
            ("Total Recall", 1990, None),
        ),
        ("x,c\n1,y\n0,n\n1,y\n0,n\n2,\n", (1, "y"), (2, None)),
        ("full name\nAnn B Lee\nBob C Day\n", ("Ann B Lee",), ("Bob C Day",)),
        ("a,b\n007B,12 Main\n012B,14 Main\n", ("007B", "12 Main"), ("012B", "14 Main")),
        ("a,b\nc,d\n,\nx,y\nc,d\n", ("c", "d"), ("c", "d")),
        ("field,type\ndate,datetime\nage,int\nname,str\n", ("date", "datetime"), ("name", "str")),
        ("a,b\n'x',1\n\"p, q\",2\n", ("'x'", 1), ("p, q", 2)),
        ("Scores\nname,score\nann,3\nbob,4\n", ("ann", 3), ("bob", 4)),
        ("a,b\nm,3\nk,4\ng,7\n", ("m", 3), ("g", 7)),
        ("a,b\n4WD,1st\n2WD,2nd\n", ("4WD", "1st"), ("2WD", "2nd")),
        ("a,b\n's-Gravenhage,1\nd'Arc,2\n", ("'s-Gravenhage", 1), ("d'Arc", 2)),
        ('a,b\n"C:\\dir\\",1\nx,2\n', ("C:\\dir\\", 1), ("x", 2)),
        ('a,b\n"see\n```\ncode\n```",1\nx,2\n', ("see\n```\ncode\n```", 1), ("x", 2)),
        ('a\tb\n1\t"two\nlines"\n2\tx\n', (1, "two\nlines"), (2, "x")),
    ],
)
def test_data_that_only_looks_like_such_forms_is_kept(read, content, first, last):
    rows = read(content).rows()
    assert (rows[0], rows[-1]) == (first, last)


@pytest.mark.parametrize("n_before", [0, 2000])
@pytest.mark.parametrize(
    ("mark", "written", "meant"),
    [
        (",", r'"3\" nail, C:\x"', '3" nail, C:\\x'),
        (",", '"a \\"big\\"\nnail"', 'a "big"\nnail'),
        (",", '"a\n\\"big\\", old nail"', 'a\n"big", old nail'),
        ("\t", '"Help" she said', '"Help" she said'),
        ("\t", '"unfinished', '"unfinished'),
    ],
)
def test_odd_quotes_anywhere_in_a_file(read, n_before, mark, written, meant):
    before = [("plain", 1)] * n_before
    after = [("bolt", 2), ("nut", 3), ('5" rod', 4)]
    table = read(lines([("part", "n"), *before, (written, 1), *after], mark))
    assert table.rows() == [*before, (meant, 1), *after]


def test_single_quotes_that_start_late(read):
    table = read("n,town\n" + "1,Bath\n" * 400 + "2,'New York'\n3,'San Jose, CA'\n")
    assert table["town"][-3:].to_list() == ["Bath", "New York", "San Jose, CA"]


@pytest.mark.parametrize("mark", ", ")
@pytest.mark.parametrize("values", [[3.5, 4.5, 5.5], ["red", "blue", "red"]])
def test_one_column_with_row_names(read, mark, values):
    rows = list(zip(["ann", "bob", "cy"], values, strict=True))
    table = read('"x"\n' + lines(rows, mark, '"{}"'))
    assert table.columns == ["column 1", "x"]
    assert table.rows() == rows


def test_arff_in_a_fence(read):
    arff = "@relation r\n@attribute a real\n@attribute b {x,y}\n@data\n1.5,x\n2,y\n"
    assert read(f"Here:\n```arff\n{arff}```\nEnjoy\n").rows() == [(1.5, "x"), (2, "y")]


def test_partition_columns_return_to_their_places(tmp_path):
    table = pd.DataFrame({"year": [1, 2], "mass": [1.5, 2.5], "kind": ["u", "v"], "y": ["p", "q"]})
    table.to_parquet(tmp_path / "parts", partition_cols=["year", "kind"])
    assert jaxnb.read_table(tmp_path / "parts").rows() == list(table.itertuples(index=False))


@pytest.mark.parametrize("banner", ["|the test set\n", "Harvest 2020,,\n\n"])
def test_a_banner_above_rows_without_names(read, banner):
    assert read(banner + BODY, header=0).rows() == ROWS


def test_mixed_units_are_an_error_but_not_their_spellings(read):
    def with_units(usual, last):
        return read("a,b\n" + "".join(f"{n} {usual},p\n" for n in range(20)) + f"3 {last},q\n")

    for usual, last in [("kg", "lb"), ("mPa", "MPa")]:
        with pytest.raises(ValueError, match=f"line 22: column 'a' has numbers in '{usual}' and"):
            with_units(usual, last)
    for usual, last in [("kg", "KG"), ("min", "Minutes")]:
        assert with_units(usual, last)["a"][-1] == 3


def test_an_apostrophe_inside_single_quotes(read):
    table = read("'a','b'\n'O\\'Neil',1\n\"O'Hara\",2\n'd''Arc',3\n")
    assert table["a"].to_list() == ["O'Neil", "O'Hara", "d'Arc"]


def test_a_header_of_two_merged_rows_becomes_one(read):
    def fill(book, sheet):
        with_rows(
            sheet, [["", "first", "last", "cm"], ["a", "Ann", "Lee", 1], ["b", "Bo", "Day", 2]], 1
        )
        sheet.merge_range(0, 0, 1, 0, "team")
        sheet.merge_range(0, 1, 0, 2, "name")
        sheet.write(0, 3, "height")

    table = read(workbook(fill))
    assert (table.columns, len(table)) == (["team", "name first", "name last", "height"], 2)


def test_parts_are_read_in_the_order_of_their_numbers(tmp_path):
    (folder := tmp_path / "run=3").mkdir()
    (folder / "README.md").write_text("twelve parts")
    for number in range(12):
        pl.DataFrame({"n": [number]}).write_parquet(folder / f"part.{number}.parquet")
    assert jaxnb.read_table(folder).rows() == [(number,) for number in range(12)]


@pytest.mark.parametrize(
    "name", ["sales [2024]*.parquet", "year=2024/~sales", "parts [1]/0.parquet"]
)
def test_a_parquet_file_is_read_again_and_again_whatever_its_name(name, penguins, tmp_path):
    table = pl.from_pandas(penguins[0])
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    table.write_parquet(path)
    path = path.parent if name.startswith("parts") else path
    assert jaxnb.read_table(path).equals(table)
    assert pl.concat(jaxnb.read_chunks(path, rows=100)).equals(table)


def test_an_empty_record_between_others_is_a_row(read, tmp_path):
    content = "a,b\n" + ("1,x\n" + ",\n" * 3 + "\n") * 200 + "2,y\n,\n,\n"
    expected = [(1, "x"), *[(None, None)] * 3] * 200 + [(2, "y")]
    assert read(content).rows() == expected
    assert (
        pl.concat(jaxnb.read_chunks(tmp_path / "t", rows=7), how="vertical_relaxed").rows()
        == expected
    )


ARFF = """@relation'r' % made by hand
@attribute a real%cm
@attribute b {x y 'p, q'} % was {u,v}
@attribute c integer [0,9]
@data % at last
1.5 x 3
2\t'p, q' ,4 % why
? ? ?
{0 7 , 1 y}
"""


def test_arff_as_weka_reads_it(read):
    expected = [(1.5, "x", 3), (2, "p, q", 4), (None, None, None), (7, "y", 0)]
    assert read(ARFF).rows() == expected
    weighted = ARFF.replace("x 3", "x 3, {2.5}").replace("1 y}", "1 y} {3}")
    with pytest.warns(UserWarning, match="gives its rows weights"):
        assert read(weighted).rows() == expected


def test_ods_with_merged_and_repeated_cells(read):
    def cell(text, rows=1, times=1):
        return (
            f'<table:table-cell office:value-type="string" table:number-rows-spanned="{rows}" '
            f'table:number-columns-repeated="{times}"><text:p>{text}</text:p></table:table-cell>'
        )

    header = [cell("a"), cell("b"), cell("c")]
    first = [header, [cell("x", times=2), cell("fig", rows=2)], [cell("y", times=2)]]
    first[-1].append("<table:covered-table-cell/>")
    too_long = [header, [cell("u", rows=9), cell("u", times=2)], [cell("v", times=3)]]
    content = ods_of(first=first, second=too_long)
    assert read(content).rows() == [("x", "x", "fig"), ("y", "y", "fig")]
    assert read(content, sheet="second").rows() == [("u",) * 3, ("v",) * 3]


def test_xls(read):
    def fill(sheet):
        for row, cells in enumerate([["mass", "day"], [1.125, "2024-01-02"], [2, "2024-01-03"]]):
            sheet.write(row, 1, cells[0])
            sheet.write(row, 2, cells[1])
        sheet.write(0, 0, "who")
        sheet.write_merge(1, 2, 0, 0, "Zoë")

    days = [dt.datetime(2024, 1, day) for day in (2, 3)]
    assert read(xls_of(fill)).rows() == [("Zoë", 1.125, days[0]), ("Zoë", 2, days[1])]
    with pytest.raises(ValueError, match="cannot be read as a spreadsheet"):
        read(xls_of(fill)[:2000])


def test_merged_cells_hold_for_all_that_they_cover(read):
    def fill(book, sheet):
        sheet.merge_range(0, 0, 0, 2, "Harvest")
        with_rows(sheet, [["farm", "spring", "autumn"], ["", 1, 2], ["", 3, 4], ["west"]], 1)
        sheet.merge_range(2, 0, 3, 0, "east")
        sheet.merge_range(4, 1, 4, 2, 5)

    assert read(workbook(fill)).rows() == [("east", 1, 2), ("east", 3, 4), ("west", 5, 5)]


@pytest.mark.parametrize("form", ["[h]:mm:ss", "h:mm"])
def test_durations_past_a_day(read, form):
    def fill(book, sheet):
        sheet.write_row(0, 0, ["took", "y"])
        sheet.write_column(1, 0, [0.5, 1.25, 3], book.add_format({"num_format": form}))
        sheet.write_column(1, 1, list("aba"))

    expected = [dt.timedelta(hours=hours) for hours in (12, 30, 72)]
    assert read(workbook(fill))["took"].to_list() == expected
    assert read("took,y\n12:00,a\n30:00:00,b\n3 days 00:00:00,a\n")["took"].to_list() == expected


@pytest.mark.parametrize("stored", ["", 0])
def test_a_formula_without_a_stored_value_is_named(read, stored):
    def fill(book, sheet):
        with_rows(sheet, [NAMES, *ROWS])
        sheet.write_formula(2, 1, "=B2+1", None, stored)

    with pytest.raises(ValueError, match="row 3: column 'mass' has a formula without a stored"):
        read(workbook(fill))


def test_calculated_formulas_and_uncalculated_totals_are_fine(read):
    def fill(book, sheet):
        with_rows(sheet, [NAMES, *ROWS, ["Total"]])
        sheet.write_formula(2, 1, "=B2+1", None, 11.5)
        sheet.write_formula(13, 1, "=SUM(B2:B13)", None, "")

    assert read(workbook(fill)).rows() == ROWS


def test_a_stray_cell_far_away_is_refused_before_it_fills_the_memory(read):
    def fill(book, sheet):
        with_rows(sheet, [NAMES, *ROWS])
        sheet.write(900_000, 9000, "x")

    with pytest.raises(ValueError, match="reaches to row 900,001 and column 9,001"):
        read(workbook(fill))


def test_a_workbook_that_lacks_a_part_is_damaged(read):
    whole = zipfile.ZipFile(io.BytesIO(workbook(lambda _, sheet: with_rows(sheet, [NAMES, *ROWS]))))
    for part in ("xl/workbook.xml", "xl/worksheets/sheet1.xml", "xl/_rels/workbook.xml.rels"):
        for kept in (None, 0, 200):
            content = io.BytesIO()
            with zipfile.ZipFile(content, "w") as archive:
                for name in whole.namelist():
                    if name != part or kept is not None:
                        archive.writestr(name, whole.read(name)[: kept if name == part else None])
            with pytest.raises(ValueError, match=r"cannot be read as a spreadsheet|is empty"):
                read(content.getvalue())


def test_parquet_keeps_what_pandas_declared(tmp_path):
    frame = pd.DataFrame(
        {
            "code": pd.Categorical([30, 10, 30]),
            "size": pd.Categorical(["S", "L", "S"], ["S", "M", "L"], ordered=True),
            "at": pd.date_range("2024-01-01", periods=3, tz="+05:30"),
            "part": ["p", "q", "p"],
        }
    )
    frame.to_parquet(tmp_path / "one")
    frame.to_parquet(tmp_path / "many", partition_cols=["part"])
    (tmp_path / "many" / "_SUCCESS").write_text("done")
    for name in ("one", "many"):
        table = jaxnb.read_table(tmp_path / name).sort("at")
        assert table["code"].dtype == pl.Categorical
        assert table["size"].dtype == pl.Enum(["S", "M", "L"])
        assert table["at"][0] == dt.datetime(2023, 12, 31, 18, 30, tzinfo=dt.UTC)
        assert table["part"].to_list() == ["p", "q", "p"]


def test_a_wide_table_is_typed_as_a_narrow_one(read, monkeypatch):
    rng = np.random.default_rng(0)
    choices = [
        ["1", "-2", "", "30"],
        ["1.5", "2", "NA", "1e-3"],
        ["1.234", "5"],
        ["007", "1"],
        ["a b", "c"],
        ["true", "false"],
        ["-"],
        ["1e3", "2"],
        ["2024-01-02"],
        ["inf", "nan", "x"],
    ]
    cells = np.array([rng.choice(choices[column % 10], 20) for column in range(80)]).T
    content = lines([[f"c{column}" for column in range(80)], *cells])
    wide = read(content)
    monkeypatch.setattr("jaxnb.formats.tables.wide._FEWEST_COLUMNS", 1000)
    assert_frame_equal(wide, read(content), check_exact=True)


def test_an_endless_line_is_refused(read):
    with pytest.raises(ValueError, match="line 1 is past the limit of 16,777,216 characters"):
        read(b"," * 2**25)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "texts",
    [list(FORMS.values()), [ARFF, ARFF.replace("real", "date 'yy-MM'")]],
    ids=["delimited", "arff"],
)
def test_random_damage_gives_our_own_errors_only(read, texts, tmp_path):
    rng = np.random.default_rng(0)
    n_refused = 0
    for _ in range(400):
        text = texts[rng.integers(len(texts))]
        for start in rng.integers(len(text), size=3):
            inserted = rng.choice([*"\"'\\,;\t\n {}%?-.:e9²٣", "```\n", "Total", "1e999", ""])
            text = text[:start] + inserted + text[start + rng.choice([0, 0, 1, 9]) :]
        try:
            read(text)
        except ValueError as error:
            assert re.match(re.escape(str(tmp_path / "t")) + "[ ,]", str(error)), text
            n_refused += 1
    assert 40 < n_refused < 400


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$10", "12", "€20"], r"line 4: column 'v' has numbers in '\$' and in '€'"),
        (["60.5%", "0.5", "62"], "line 4: column 'v' holds percentages, but 62 has no sign"),
        (["2024-04-01 09:00+05:30", "2024-04-01 09:00"], "line 3: .* has no zone"),
    ],
)
def test_signs_and_zones_that_disagree_are_warned_of(read, cells, message):
    with pytest.warns(UserWarning, match=message):
        table = read(lines([["v", "y"], *([cell, "a"] for cell in cells)]))
    assert table.height == len(cells)
    assert not table["v"].dtype.is_numeric()


@pytest.mark.filterwarnings("error")
def test_a_sign_may_be_left_out_where_that_changes_nothing(read):
    table = read("price,share\n$10,60%\n12,0.5\n0,0\n")
    assert table.rows() == [(10, 0.6), (12, 0.5), (0, 0)]


@pytest.mark.parametrize("figures", [["Total", "Mean"], ["Mean", "Total"]])
def test_figures_that_are_labelled_in_the_last_column(read, figures):
    values = {"Total": TOTAL, "Mean": round(TOTAL / len(ROWS), 2)}
    rows = [row[1:] for row in ROWS]
    footer = [(values[name], name) for name in figures]
    assert read(lines([NAMES[1:], *rows, *footer])).rows() == rows


def test_totals_that_got_a_row_number(read):
    rows = [(number, *row) for number, row in enumerate(ROWS)]
    assert read(lines([["", *NAMES], *rows, [len(rows), "", TOTAL, ""]])).rows() == rows


@pytest.mark.parametrize(
    "content",
    [
        "stars,rating\n" + "1,Bad\n2,Bad\n5,Good\n4,Good\n" * 5 + "3,Average\n" * 3,
        "rating,stars\n" + "Bad,1\nBad,2\nGood,5\nGood,4\n" * 5 + "Average,3\n" * 2,
        "age,bmi,cut\n" + "50,20,partial\n" * 9 + ",27,total\n52,28,total\n",
        "id,kids,claims,y\n1,1,0,a\n2,0,1,b\n3,1,0,a\n4,0,1,b\n5,2,2,c\n",
        "subject,links\nhello,1\nbuy,\nsee you,2\nNote: meeting moved,\n",
        '"a","y"\n"1",5,"u"\n"1.1",5,"u"\n"1.2",5,"u"\n"2",7,"v"\n"2.1",7,"v"\n',
        "id|path|y\n1|C:\\a\\|u\n|C:\\b\\|v\n",
    ],
)
def test_every_row_of_data_is_kept(read, content):
    assert read(content).height == content.count("\n") - 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("unit", "form"),
    [
        ("metres", "{} m"),
        ("(kilograms)", "{} kg"),
        ("deg C", "{}°C"),
        ("count", "{} rooms"),
        ("%", "{}%"),
        ("($000)", "${}"),
        ("", "${}m"),
    ],
)
def test_one_unit_in_two_spellings(read, tmp_path, unit, form):
    rows = [(form.format(60 - i) if i < 4 else "", i % 3, "ab"[i % 2]) for i in range(30)]
    table = read(lines([["v", "w", "y"], [unit, "kg", ""], *rows]))
    assert (table.height, table["v"].dtype.is_numeric()) == (30, True)
    assert sum(map(len, jaxnb.read_chunks(tmp_path / "t", rows=2))) == 30


def test_a_note_among_the_rows_is_an_error(read):
    with pytest.raises(ValueError, match="line 14 has 1 cell"):
        read(HEADER + BODY + "Note: more follow\n" + BODY)


def test_measurements_are_not_the_names_of_rows(read):
    with pytest.raises(ValueError, match="line 2 has 3 cells, but the header has 2"):
        read("a,b\n20.37,1,ok\n20.74,2,ok\n21.11,1,bad\n")


@pytest.mark.parametrize("n_before", [1, 700])
def test_a_bar_that_markdown_escapes(read, n_before):
    rows = "| 1 | p |\n" * n_before + '| 2 | q\\|"r"\\|s |\n'
    table = read("| a | y |\n|--|--|\n" + rows)
    assert table.rows() == [(1, "p")] * n_before + [(2, 'q|"r"|s')]


def test_a_column_of_uncalculated_formulas_beside_calculated_ones(read):
    def fill(book, sheet):
        with_rows(sheet, [["a", "twice", "less"], [1], [2], [3]])
        for row in (1, 2, 3):
            sheet.write_formula(row, 1, f"=2*A{row + 1}")
            sheet.write_formula(row, 2, f"=A{row + 1}-1", None, row - 1)

    with pytest.raises(ValueError, match="row 2: column 'twice' has a formula without a stored"):
        read(workbook(fill))
    assert read(workbook(fill), na="#NOT-CALCULATED")["less"].to_list() == [0, 1, 2]


def test_periods_and_intervals_in_parquet(tmp_path):
    days = pd.to_datetime(["1969-11-20", None, "2024-05-17"])
    lengths = [*"YQMWDh", "W-WED", "Q-MAR", "Y-JUN", "2D", "ms"]
    periods = {length: days.to_period(length) for length in lengths}
    spans = pd.arrays.IntervalArray.from_tuples([(0, 1.5), None, (1.5, 3)], closed="left")
    pd.DataFrame(periods | {"span": spans}).to_parquet(tmp_path / "t")
    table = jaxnb.read_table(tmp_path / "t")
    for length, column in periods.items():
        assert table[length].to_list() == [column[0].start_time, None, column[2].start_time]
    assert table["span"].to_list() == ["[0.0, 1.5)", None, "[1.5, 3.0)"]
