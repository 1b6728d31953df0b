import csv
import datetime as dt
import gzip
import io
import re

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

WORDS = ["None", "Zoë", "a, b", "x;y", 'say "hi"', "two\nlines", "a|b", "€5 note", "-"]
DATES = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%d-%b-%y",
    "%Y/%m/%d %H:%M",
    "%m/%d/%y %I:%M %p",
]


def random_table(rng):
    rows = rng.integers(15, 40)
    sizes = np.round(rng.normal(size=rows - 1) * 3000, 2).tolist()
    counts = rng.integers(-50_000, 2_000_000, rows).tolist()
    words = rng.choice(WORDS, rows).tolist()
    days = [0, *rng.integers(900, size=rows - 1).tolist()]
    columns = {
        "size, mm": [0.5, *sizes],
        "count": counts,
        "wörd": words,
        "day": [dt.datetime(2024, 1, 13) + dt.timedelta(day) for day in days],
        "flag": (rng.random(rows) < 0.5).tolist(),
    }
    # The first row stays, since its 0.5 and its 13th settle the decimal mark and the day's place.
    for values in columns.values():
        values[1:] = [value if rng.random() > 0.15 else None for value in values[1:]]
    shuffled = {name: columns[name] for name in rng.permutation(list(columns))}
    return pl.DataFrame(shuffled | {"y": rng.choice(["p", "q"], rows)})


def in_a_random_dialect(table, rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    separator = pick(*",;\t|")
    missing = pick("", "?", "NA", "N/A", "null")
    date = pick(*DATES)
    line_end = pick("\n", "\r\n", "\r")
    point, group = pick((".", ""), (".", ","), (",", ""), (",", "."), (",", " "), (".", "'"))
    quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    padding = pick("", " ")
    trailing = pick([], [""])
    boolean = pick(str.lower, str.upper)

    def text(value):
        if value is None:
            return missing
        if isinstance(value, bool):
            return boolean(str(value))
        if isinstance(value, int | float):
            return f"{value:,}".translate({ord("."): point, ord(","): group})
        return value.strftime(date) if isinstance(value, dt.datetime) else value

    rows = [[padding + text(value) + padding for value in row] + trailing for row in table.rows()]
    rows.insert(rng.integers(len(rows)), [])
    rows += pick([], [[""] * table.width])
    wide_title = ["Survey", *[""] * (table.width - 1)]
    titles = pick([], [["Survey of 2024"], []], [wide_title, ["Made by:", "a script"]])
    header = table.columns + pick([], trailing)
    content = as_csv([*titles, header, *rows], separator, quoting)
    content = content.replace("\r\n", "\n").replace("\n", line_end)
    encoding = pick("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
    pack = pick(bytes, gzip.compress)
    return pack(content.encode(encoding))


def as_csv(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    return text.getvalue()


@pytest.mark.filterwarnings("ignore:.*(not Unicode|taken for a missing)")
def test_random_tables_in_random_dialects_read_back(read):
    rng = np.random.default_rng(0)
    for _ in range(200):
        table = random_table(rng)
        assert_frame_equal(read(in_a_random_dialect(table, rng)), table, check_exact=True)


def test_parquet_and_xlsx_give_the_same_table(read, tmp_path):
    table = random_table(np.random.default_rng(0)).with_columns(tiny=1.234e-12, three_places=1.234)
    parquet = io.BytesIO()
    table.write_parquet(parquet)
    assert_frame_equal(read(parquet.getvalue()), table)
    xlsx = io.BytesIO()
    with xlsxwriter.Workbook(xlsx) as book:
        book.add_worksheet("notes").write_column(0, 0, ["note", "nothing here"])
        book.add_worksheet("data").write(0, 1, "A title")
        table.write_excel(book, "data", position="B3")
    for options in ({"sheet": "data"}, {"sheet": 2, "decimal": ","}):
        assert_frame_equal(read(xlsx.getvalue(), **options), table, check_exact=True)
    with pytest.raises(ValueError, match="did you mean 'data'"):
        read(xlsx.getvalue(), sheet="dta")
    for whole in (parquet, xlsx):
        with pytest.raises(ValueError, match="cannot be read as"):
            read(whole.getvalue()[:-30])


def test_arff(read):
    header = (
        "% c\n@RELATION r\n@attribute 'a b' REAL\n@attribute c {1, 'x, y', NA}\n"
        "@attribute d string\n@data\n"
    )
    table = read(header + "1.5, 'x, y', 'it\\'s' % why\n?,1,?\n\n{1 NA, 2 \"z z\"}\n")
    assert table.to_dict(as_series=False) == {
        "a b": [1.5, None, 0],
        "c": ["x, y", "1", "NA"],
        "d": ["it's", None, "z z"],
    }
    with pytest.raises(ValueError, match="line 7: '2' is not among the values declared for 'c'"):
        read(header + "1,2,x\n")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["007", "12"], {}, ["007", "12"]),
        ([str(2**63 + 1), "1"], {}, [2**63 + 1, 1]),
        ([str(10**20), str(10**20 + 1)], {}, [str(10**20), str(10**20 + 1)]),
        (["$1,200.50", "($3)", "−4", "-"], {}, [1200.5, -3, -4, None]),
        (["5%", "−0.5"], {}, [0.05, -0.5]),
        (["1", "2", "3", "more", "more", "2"], {}, ["1", "2", "3", "more", "more", "2"]),
        (["1,234", "2"], {"decimal": ","}, [1.234, 2]),
        (["1,234", "2"], {"decimal": "."}, [1234, 2]),
        (["01/02/2024"], {"day_first": False}, [dt.datetime(2024, 1, 2)]),
        (
            ["2024-01-01T00:30:00-01:30", "Tue, 2 Jan 2024 10:00:00 GMT"],
            {},
            [dt.datetime(2024, 1, 1, 2, tzinfo=dt.UTC), dt.datetime(2024, 1, 2, 10, tzinfo=dt.UTC)],
        ),
        (["01.02.2024"], {}, [dt.datetime(2024, 2, 1)]),
        (["01.02.2024"], {"day_first": False}, [dt.datetime(2024, 1, 2)]),
        (["9999-12-31 23:59:59.9999999"], {}, [dt.datetime.max]),
        (["1-", "1", "2-", "2"], {}, ["1-", "1", "2-", "2"]),
        (["9:30", "1:05 PM"], {}, [dt.time(9, 30), dt.time(13, 5)]),
        (["NA", "EU", "-9"], {"not_na": "NA", "na": [-9]}, ["NA", "EU", None]),
        (["Yes", "yes", "yes"], {"fold_case": True}, ["yes"] * 3),
        (["1.5", "2", "3", "oops"], {"categorical": "v"}, ["1.5", "2", "3", "oops"]),
        (["1"] * 5000 + ["1.5"], {}, [1] * 5000 + [1.5]),
    ],
)
def test_cells(read, cells, options, expected):
    content = "v\ty\n" + "".join(f"{cell}\tp\n" for cell in cells)
    assert read(content, **options)["v"].to_list() == expected


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("sep=;\na,b;c\n1;2\n", {}, {"a,b": [1], "c": [2]}),
        ('a, b\n"x, y" , "z"\n', {}, {"a": ["x, y"], "b": ["z"]}),
        ('a,b\n"say ""hi"" , ok",1\n', {}, {"a": ['say "hi" , ok'], "b": [1]}),
        ("Wine,2024\nx,y\n1,a\n", {}, {"x": [1], "y": ["a"]}),
        (
            '@relation r\n@attribute d date "yy-MM-dd"\n@data\n24-01-02\n',
            {},
            {"d": [dt.datetime(2024, 1, 2)]},
        ),
        ("a b\n1   2\n 3 4\n", {}, {"a": [1, 3], "b": [2, 4]}),
        ('my name\nx y z\n""\nw\n', {}, {"my name": ["x y z", None, "w"]}),
        (",a\n0,x\n,a\n1,y\n", {}, {"column 1": [0, 1], "a": ["x", "y"]}),
        ("a,,,d\nx,1,2,y\n", {}, {"a": ["x"], "column 2": [1], "column 3": [2], "d": ["y"]}),
        ("0,1,y\n5,7,p\n", {}, {"0": [5], "1": [7], "y": ["p"]}),
        ("5.1,3\n", {"header": 0}, {"column 1": [5.1], "column 2": [3]}),
        ("a,b\nc:d\n1:2\n", {"header": 2, "separator": ":"}, {"c": [1], "d": [2]}),
        ("a,b\n\xe9,1\n".encode("cp850"), {"encoding": "cp850"}, {"a": ["é"], "b": [1]}),
    ],
)
def test_layouts(read, content, options, expected):
    assert read(content, **options).to_dict(as_series=False) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "d,y\n01/01/2024,p\n01/02/2024,q\n",
            "line 3: in column 'd', '01/02/2024' could have the day or the month first; give",
        ),
        (
            "d,y\n13/01/2024,p\n01/13/2024,q\n",
            "line 3: column 'd' holds dates, but has '01/13/2024', written in another way",
        ),
        (
            "v;y\n1.234;p\n",
            "line 2: in column 'v', '1.234' could have a decimal or a thousands mark; give",
        ),
        ('a,b,c\n1,"x\ny",3\n1,2\n4,5,6\n', "line 4 has 2 cells, but the header has 3; mend"),
        ("a,b\n1,2\n1,2,3\n4,5\n", "line 3 has 3 cells"),
        ("a,y\n1,5,u\n1,7,v\n", "line 2 has 3 cells, but the header has 2"),
        (
            "v\n" + "".join(f"{i}\n" for i in range(60)) + "<1\n<2\n>5\nn.d.\n",
            "line 62: column 'v' holds numbers",
        ),
        ("a,b,a\n1,2,3\n", "more than one column called 'a'; rename"),
        (
            "v,y\n1,p\n2,p\n\noops,q\n3,q\n",
            "line 5: column 'v' holds numbers, but has 'oops'; correct it, or give",
        ),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "line 2: a quotation mark is left open"),
        (
            "5.1,3.5,setosa\n4.9,3.0,setosa\n",
            "line 1 looks like data, not column names; give",
        ),
        (b"name,size\n" + b"something,1\n" * 9 + b"\x00,2\n", "line 11: this is not"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0)[:-9], "damaged gzip"),
        ("", "is empty"),
        (",".join(f"c{i}" for i in range(50_001)), "50,001 columns, and the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_doubt_is_never_silent(read, content, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(content)


def test_levels_that_differ_in_case_get_a_warning(read):
    with pytest.warns(UserWarning, match="line 3: column 'a' has 'Yes' beside 'yes'"):
        assert read("a,b\nyes,1\nYes,2\nyes,3\n")["a"].n_unique() == 2


@pytest.mark.parametrize("separator", [",", "\t", "|", "^"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_long_file_with_a_few_awkward_rows(read, monkeypatch, separator, quoting):
    monkeypatch.setattr("jaxnb.formats.tables.rows.CELLS_AT_ONCE", 100)
    rng = np.random.default_rng(0)
    rows = []
    for number in range(1500):
        words = WORDS if rng.random() < 0.03 else ["p", "q r", ""]
        rows.append([str(number), str(rng.choice(words)), "z"])
    text = as_csv([["n", "word", "z"], *rows], separator, quoting)
    expected = [(int(number), word or None, z) for number, word, z in rows]
    assert read(text, separator=separator).rows() == expected
    good_row = f"1{separator}p{separator}z\n"
    bad_row = f"x{separator}p{separator}z"
    last_line = text.count("\n") + 100
    with pytest.raises(ValueError, match=f"line {last_line}: column 'n' holds numbers"):
        read(text + good_row * 99 + bad_row, separator=separator)


def test_long_runs_of_rows_with_another_length(read, monkeypatch):
    monkeypatch.setattr("jaxnb.formats.tables.rows.CELLS_AT_ONCE", 100)
    start = "a,b\n" + "1,2\n" * 400 + "1,2,\n" * 400
    assert read(start).rows() == [(1, 2)] * 800
    with pytest.raises(ValueError, match="line 802 has 3 cells"):
        read(start + "1,2,3\n" * 400)
