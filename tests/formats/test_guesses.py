"""A guess that the file proves is silent, another warns, and an unlikely one is an error."""

import csv
import datetime as dt
import io
import re
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import jaxnb
from tests.formats.files import rewritten, with_rows, workbook

pytestmark = pytest.mark.filterwarnings("error")

FIRMS = "firm,sales,staff\nShell,381,93\nBP,241,67\nEni,132,32\n"
SURVEY = (
    'Done,Q1,Q2\nDone,Your age?,Again?\n"{""id"":0}","{""id"":1}","{""id"":2}"\n'
    + "100,34,y\n80,51,n\n" * 3
)

# The file, the warning, the option that settles it, and the first column after that.
DOUBTS = {
    "cyrillic": (
        "a,b\nМосква,1\n".encode("cp1251"),
        "line 2 has 'Ìîñêâà'; give encoding",
        {"encoding": "cp1251"},
        ["Москва"],
    ),
    "western": (
        "a,b\nZoë,1\n".encode("cp1252"),
        "line 2 has 'Zoë'",
        {"encoding": "cp1252"},
        ["Zoë"],
    ),
    "quoted NA": ('a,b\n"NA",1\n"Europe",2\n', "not_na=['NA']", {"not_na": "NA"}, ["NA", "Europe"]),
    "NA among codes": (
        "a,b\nNA,1\nDE,2\n",
        "line 2: in column 'a', 'NA'",
        {"na": "NA"},
        [None, "DE"],
    ),
    "decimal": ("a,b\n987,p\n1.234,q\n", "is taken for a decimal", {"decimal": ","}, [987, 1234]),
    "century": (
        "a,b\n13/01/55,p\n",
        "the year 1955; give last_year",
        {"last_year": 2068},
        [dt.datetime(2055, 1, 13)],
    ),
    "names that count": (
        "1,2\n1,2\n3,1\n",
        "but is taken for them; give header=1",
        {"header": 1},
        [1, 3],
    ),
    "firm": (
        FIRMS + "Total,263,\n",
        "does not quite add up, and is kept; give footer=1",
        {"footer": 0},
        ["Shell", "BP", "Eni", "Total"],
    ),
}


@pytest.mark.parametrize("case", DOUBTS)
def test_an_unproven_guess_warns_until_an_option_settles_it(read, case):
    content, message, options, expected = DOUBTS[case]
    with pytest.warns(UserWarning, match=re.escape(message)):
        assert len(read(content)) == len(expected)
    assert read(content, **options)[:, 0].to_list() == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a,b\n"north",1\nNA,2\n', ["north", None]),
        ("a\tb\n987\t0.5\n1.230\t2\n", [987, 1.23]),
        ("a,b\n1.234,p\n2.500,q\n", [1.234, 2.5]),
        ("a,b\n13/01/99,p\n13/01/24,q\n", [dt.datetime(1999, 1, 13), dt.datetime(2024, 1, 13)]),
        ("k,a,b\nx,30.2,9.8\ny,43.8,9.9\nGrand Total,74.1,19.7\n", ["x", "y"]),
        ('\ufeff"a","b"\n"x",1\n\ufeff"a","b"\n"y",2\n', ["x", "y"]),
        ('"a" "b"\n"x" ""\n"y" "p" \n', ["x", "y"]),
        ('a,b\n"x" ,1\n"two\nlines",2\n', ["x", "two\nlines"]),
        ("'a','b'\n'x',1\n\"O'Hara, Jr\",2\n'y',3\n", ["x", "O'Hara, Jr", "y"]),
        (FIRMS + "Total,754,\n", ["Shell", "BP", "Eni"]),
        ("\ufeffa,b\nx,1\n\ufeffa,b\ny,2\n\x1a", ["x", "y"]),
    ],
)
def test_a_proven_guess_is_silent(read, content, expected):
    assert read(content)[:, 0].to_list() == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a\tb\n987\tp\n12.500\tq\n", {}, "give decimal='.' or decimal=','"),
        (SURVEY, {}, "give header=2 if it has the names, or below_header=2 if line 1 has"),
        ('a,b\n1,"x" \n2,"open\n', {}, "line 3: a quotation mark is left open"),
        ('a,b\nWhy?,How?\n"{""id"":1}","{""id"":2}"\nx,y\nu,v\n', {}, "below_header=2"),
        (",X1,X2\nid,age,late\n1,31,0\n2,24,1\n", {}, "give header=2"),
        ("X1,X2\nage,town\n31,a\n24,b\n50,a\n", {}, "header=2 if its row has the names"),
        (
            "a\n" + "".join(f"${n}\n" for n in range(20)) + "¥5\n",
            {},
            "line 22: column 'a' has numbers in '$' and in '¥'",
        ),
        ("a\nKöln\n".encode() + b"Gen\xe8ve\n", {"encoding": "utf-8"}, "line 3: this is not utf-8"),
    ],
)
def test_no_likely_reading_is_an_error(read, content, options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(content, **options)


def test_a_surveys_names_are_its_first_row(read):
    assert read(SURVEY, below_header=2).columns == ["Done", "Q1", "Q2"]
    with pytest.warns(UserWarning, match="skipped as below_header=2 would"):
        assert read(SURVEY, header=1).shape == (6, 3)


@pytest.mark.parametrize("label", ["Total", "合計"])
def test_chunks_add_up_as_the_whole_table_does(read, tmp_path, label):
    rows = "".join(f"k{n % 7};{n},5;{-n}\n" for n in range(100))
    whole = read(f"kind;a;b\n{rows}{label};5000,0;-4950\n")
    assert len(whole) == 100
    assert pl.concat(jaxnb.read_chunks(tmp_path / "t", rows=30)).equals(whole)


def test_a_later_chunk_warns_of_its_own_doubt_and_none_twice(tmp_path):
    (tmp_path / "t").write_text("a,b\n" + "yes,x\nYes,x\n" * 30 + "yes,X\nYes,x\n" * 30)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        list(jaxnb.read_chunks(tmp_path / "t", rows=20))
    assert [re.search("column '(.)'", str(one.message))[1] for one in heard] == ["a", "b"]


def test_notes_are_not_the_table(read):
    def fill(book, sheet):
        with_rows(sheet, [["About these data"], ["Collected in May"]])
        with_rows(
            book.add_worksheet("Read me"), [["name", "meaning"], ["a", "size"], ["b", "kind"]]
        )
        with_rows(book.add_worksheet("2024"), [["a", "b"], [1, "p"]])

    with pytest.warns(UserWarning, match="besides the sheet '2024', which is read; give sheet"):
        assert read(workbook(fill)).rows() == [(1, "p")]
    assert read(workbook(lambda book, _: with_rows(book.add_worksheet(), [["a"], [1]]))).rows() == [
        (1,)
    ]


def test_a_number_in_a_sheet_keeps_its_digits_and_its_mark(read):
    rows = [["size", "mass", "price"], [1.125, 1.125, "2,5"], ["XL", 2, "3,25"], ["S", 3, "1"]]
    table = read(workbook(lambda _, sheet: with_rows(sheet, rows)))
    assert table.row(0) == ("1.125", 1.125, 2.5)


def test_an_uncalculated_formula_is_found_without_addresses(read):
    def fill(book, sheet):
        with_rows(sheet, [["a", "b"], [1, "=A2"], [2, "=A3"]])

    content = rewritten(workbook(fill), lambda xml: re.sub(rb' r="\w+"', b"", xml))
    with pytest.raises(ValueError, match="row 2: column 'b' has a formula without a stored"):
        read(content)


def test_an_index_without_a_name_is_no_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3]}, index=[7, 0, 4]).to_parquet(tmp_path / "t")
    assert jaxnb.read_table(tmp_path / "t").columns == ["a"]


@pytest.mark.parametrize(
    "values",
    [
        ["1.1", "1.10"],
        ["007", "7"],
        [1e-5, 2.0],
        [False, True],
        ["a/b", "c d"],
        [dt.date(2024, 1, day) for day in (1, 2)],
    ],
)
def test_partitions_come_back_as_they_were(tmp_path, values):
    pd.DataFrame({"part": values, "n": [0, 1]}).to_parquet(tmp_path / "t", partition_cols=["part"])
    assert jaxnb.read_table(tmp_path / "t").sort("n")["part"].to_list() == values


def arff_date(pattern, cell):
    return f'@relation r\n@attribute d date "{pattern}"\n@data\n"{cell}"\n'


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("dd.MM.yy", "02.01.55", "1955-01-02"),
        ("dd.MM.yy", "02.01.2155", "2155-01-02"),
        ("yyyyMMddHHmm", "202401021530", "2024-01-02 15:30"),
        ("yyyy-MM-dd'T'HH:mm:ss.SSS", "2024-01-02T03:04:05.7", "2024-01-02 03:04:05.007"),
        ("EEE, d MMM yyyy h:mm a z", "Tue, 2 Jan 2024 12:30 AM GMT+02:00", "2024-01-01 22:30Z"),
        ("yyyy-MM-dd HH:mm Z", "2024-01-02 10:00 -0330", "2024-01-02 13:30Z"),
    ],
)
def test_arff_dates_are_javas(read, pattern, cell, expected):
    assert read(arff_date(pattern, cell))["d"][0] == dt.datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    ("pattern", "cell", "message"),
    [
        ("hh:mm", "15:04", "from 1 to 12"),
        ("yyyy-DDD", "2024-123", "'D' cannot be read"),
        ("yyyy z", "2024 CST", "only UTC and offsets"),
    ],
)
def test_what_java_would_read_otherwise_is_refused(read, pattern, cell, message):
    with pytest.raises(ValueError, match=message):
        read(arff_date(pattern, cell))


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ("62", "38%", "had bare numbers"),
        ("987", "1.234", "decimal"),
        ("yes", "Yes", "fold_case"),
        ("DE", "NA", "not_na"),
    ],
)
def test_a_chunk_is_held_against_the_earlier_ones(tmp_path, first, later, message):
    (tmp_path / "t").write_text("a,b\n" + f"{first},p\n" * 20 + f"{later},p\n" * 20 + ",p\n" * 20)
    with pytest.warns(UserWarning, match=message):
        chunks = list(jaxnb.read_chunks(tmp_path / "t", rows=20))
    assert chunks[2].schema == chunks[1].schema


def test_parts_are_matched_by_name_and_never_coerced(tmp_path):
    pl.DataFrame({"a": [1], "b": ["x"]}).write_parquet(tmp_path / "0.parquet")
    pl.DataFrame({"b": ["y"], "a": [2]}).write_parquet(tmp_path / "1.parquet")
    assert jaxnb.read_table(tmp_path).rows() == [(1, "x"), (2, "y")]
    pl.DataFrame({"a": [dt.date.min], "b": ["z"]}).write_parquet(tmp_path / "2.parquet")
    with pytest.raises(ValueError, match="cannot be read as Parquet"):
        jaxnb.read_table(tmp_path)


def test_a_named_range_is_a_column(tmp_path):
    pd.DataFrame({"a": [1, 2]}, pd.RangeIndex(2020, 2030, 5, name="year")).to_parquet(
        tmp_path / "t"
    )
    assert jaxnb.read_table(tmp_path / "t")["year"].to_list() == [2020, 2025]


def test_parts_may_differ_in_how_wide_their_types_are(tmp_path):
    pl.DataFrame({"a": [1], "b": [None]}).write_parquet(tmp_path / "0.parquet")
    pl.DataFrame({"a": [1.5], "b": ["x"]}).write_parquet(tmp_path / "1.parquet")
    assert jaxnb.read_table(tmp_path).rows() == [(1, None), (1.5, "x")]


def test_sparks_timestamps_keep_far_years_and_their_zone(tmp_path):
    times = pd.Series([dt.datetime(9999, 12, 31), dt.datetime(2024, 1, 1)], dtype="M8[us]")
    frame = pd.DataFrame({"plain": times, "zoned": times.dt.tz_localize("UTC")})
    frame.to_parquet(tmp_path / "t", use_deprecated_int96_timestamps=True)
    assert jaxnb.read_table(tmp_path / "t").rows() == list(frame.itertuples(index=False))


def test_a_column_called_star_stands_for_no_other(tmp_path):
    frame = pd.DataFrame({"*": [1, 2], "^a$": [3, 4], "a": ["p", "q"]})
    frame.to_parquet(tmp_path / "t", partition_cols=["a"])
    assert jaxnb.read_table(tmp_path / "t").rows() == [(1, 3, "p"), (2, 4, "q")]


def test_na_leaves_a_category_its_order(tmp_path):
    sizes = pl.Series("size", ["S", "unknown", "L"], pl.Enum(["S", "L", "unknown"]))
    sizes.to_frame().write_parquet(tmp_path / "t")
    again = jaxnb.read_table(tmp_path / "t", na="unknown")["size"]
    assert (again.dtype, again.to_list()) == (sizes.dtype, ["S", None, "L"])


@pytest.mark.parametrize("later", ["", "maybe"])
def test_chunks_of_booleans_among_others(tmp_path, later):
    rows = "true,p\n" * 20 + f"{later},p\n" * 20 + "false,p\n" * 20
    (tmp_path / "t").write_text("a,b\n" + rows)
    firsts = [chunk[0, "a"] for chunk in jaxnb.read_chunks(tmp_path / "t", rows=20)]
    assert firsts == [True, later or None, False]


def test_currencies_differ_though_a_word_follows_both(read):
    with pytest.warns(UserWarning, match="line 3: column 'a' has numbers in '.' and in '¥'"):
        assert read("a,b\n$5m,p\n¥500m,q\n")["a"].to_list() == ["$5m", "¥500m"]


@pytest.mark.parametrize("n_before", [0, 400])
@pytest.mark.parametrize(
    "texts",
    [
        ["x, 'a' , b", "x | 'a' | b", 'a "big" , old one'],
        ["a 'good' film", "the 'best' one", "'Heroes'"],
        ["'Heroes'", "'Til Death'", "Hello, Dolly", "Oh, no"],
    ],
)
def test_quotes_inside_cells_are_left_as_they_are(read, texts, n_before):
    rows = list(enumerate(["plain"] * n_before + texts))
    content = io.StringIO()
    csv.writer(content).writerows([("n", "title"), *rows])
    assert read(content.getvalue()).rows() == rows


def test_double_quotes_among_single_ones(read):
    content = 'n,t\n1,\'a\'\n2,\'b\'\n3,"a ""big"" one"\n4,he said "b" ok\n'
    assert read(content)["t"].to_list() == ["a", "b", 'a "big" one', 'he said "b" ok']


def test_quoted_cells_show_that_spaces_separate(read):
    assert read('Title\n"a"  "b"\n"x"  "1" \n"y"  "2"\n').rows() == [("x", 1), ("y", 2)]


def test_na_may_be_zero_or_an_array(read):
    for na in (0, np.array([0, 9])):
        assert read("a,b\n0,p\n1,q\n", na=na)["a"].to_list() == [None, 1]


def test_a_name_that_polars_cannot_take_is_refused(read):
    with pytest.raises(ValueError, match=re.escape("rename '^a$'")):
        read("^a$,b\nx,1\n")


def test_parquet_with_names_and_types_that_polars_lacks(tmp_path):
    columns = {
        "wide": pa.array([Decimal("1.5")], pa.decimal256(76, 38)),
        "": [7],
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 1))),
    }
    parquet.write_table(pa.table(columns), tmp_path / "t")
    expected = [{"wide": 1.5, "column_1": 7, "tensor": [1, 1]}]
    assert jaxnb.read_table(tmp_path / "t").to_dicts() == expected


def test_a_part_that_lacks_a_column_is_named(tmp_path):
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "0.parquet")
    pl.DataFrame({"a": [2], "b": [3]}).write_parquet(tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"0\.parquet lacks the column 'b'"):
        jaxnb.read_table(tmp_path)


@pytest.mark.parametrize("dtype", [pa.decimal128(10, 2), pa.decimal256(76, 38)])
def test_a_decimal_becomes_the_nearest_float(tmp_path, dtype):
    cents = pa.array([Decimal(number) / 100 for number in range(500)], dtype)
    parquet.write_table(pa.table({"a": cents}), tmp_path / "t")
    assert jaxnb.read_table(tmp_path / "t")["a"].to_list() == [n / 100 for n in range(500)]
