"""A small file that stands for a huge one is refused before it is parsed."""

import gzip
import io
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xlwt
from pyarrow import parquet

import jaxnb
from jaxnb.formats.expansion import Allowance
from jaxnb.formats.tables import xls
from tests.formats.files import ods_of, rewritten, with_rows, workbook, xls_of

PAST_THE_LIMIT = "past the limit for a file of"


@pytest.mark.parametrize(
    ("name", "piece"), [("n.net.gz", b"("), ("n.xml.gz", b"<A/>"), ("n.bif.gz", b"\n")]
)
def test_gzipped_networks(tmp_path, name, piece):
    (tmp_path / name).write_bytes(gzip.compress(piece * 2**20))
    with pytest.raises(ValueError, match=PAST_THE_LIMIT):
        jaxnb.BayesNet.read(tmp_path / name)


def ods_cell(inside, times=1):
    kind = f'office:value-type="string" table:number-columns-repeated="{times}"'
    return f"<table:table-cell {kind}><text:p>{inside}</text:p></table:table-cell>"


def one_long_string():
    content = workbook(lambda _, sheet: with_rows(sheet, [["a", "b"], *[["short", 1]] * 5000]))
    return rewritten(content, lambda xml: xml.replace(b"short", b"a" * 32_000))


def merged_far_and_wide():
    def fill(book, sheet):
        sheet.merge_range(0, 0, 200, 200, "a" * 32_000)
        sheet.write(201, 201, "x")

    return workbook(fill)


def one_long_string_in_xls(sheet):
    text = "a" * 32_000
    for row in range(3000):
        sheet.write(row, 0, text)


def far_corners_in_xls(sheet):
    sheet.write(0, 0, "a")
    sheet.write(65_535, 255, "b")


def parquet_of(column, **options):
    content = io.BytesIO()
    parquet.write_table(pa.table({"a": column}), content, compression="zstd", **options)
    return content.getvalue()


def repeated_text(n_times=20_000):
    return pa.DictionaryArray.from_arrays(np.zeros(n_times, np.int32), ["a" * 32_000])


def in_one_list(values):
    return pa.ListArray.from_arrays([0, len(values)], values)


def shared_prefixes():
    text = pa.array(["a" * 32_000] * 100)
    encoding = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    return parquet_of(pa.chunked_array([text] * 200), **encoding)


SMALL_FILES = {
    "xls shared string": lambda: xls_of(one_long_string_in_xls),
    "xls stray cell": lambda: xls_of(far_corners_in_xls),
    "Parquet category": lambda: parquet_of(repeated_text()),
    "Parquet text": lambda: parquet_of(repeated_text(), store_schema=False),
    "Parquet prefixes": shared_prefixes,
    "Parquet list": lambda: parquet_of(in_one_list(pa.array(np.zeros(2**26, bool)))),
    "Parquet list of texts": lambda: parquet_of(in_one_list(repeated_text()), store_schema=False),
    "Parquet struct": lambda: parquet_of(pa.StructArray.from_arrays([repeated_text()], ["b"])),
    "blank lines": lambda: gzip.compress(b"\n" * 2**23),
    "repeated ods cells": lambda: ods_of(s=[[ods_cell("x", 16_000)]] * 400),
    "ods spaces": lambda: ods_of(s=[[ods_cell('<text:s text:c="2000000000"/>')]]),
    "shared string": one_long_string,
    "merged cells": merged_far_and_wide,
    "sparse ARFF": lambda: (
        "@relation r\n"
        + "".join(f"@attribute a{n} real\n" for n in range(5000))
        + "@data\n"
        + "{}\n" * 20_000
    ),
    "short lines": lambda: ",".join(f"a{n}" for n in range(5000)) + "\n" + ",\n" * 20_000,
}


@pytest.mark.parametrize("case", SMALL_FILES)
def test_tables(read, case):
    with pytest.raises(ValueError, match=PAST_THE_LIMIT):
        read(SMALL_FILES[case]())


def test_parquet_of_one_value(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxnb.formats.tables.parquet_size.PARQUET", partial(Allowance, 2**20, 16))
    pl.DataFrame({"a": np.zeros(2**20, bool)}).write_parquet(tmp_path / "t")
    with pytest.raises(ValueError, match=PAST_THE_LIMIT):
        jaxnb.read_table(tmp_path / "t")
    assert len(next(jaxnb.read_chunks(tmp_path / "t", rows=100))) == 100


def test_parquet_within_the_limit_is_read_in_every_encoding(read):
    texts = ["a" * 1000, None, "ab"] * 100
    for encoding in ("PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"):
        content = parquet_of(texts, use_dictionary=False, column_encoding=encoding)
        assert read(content)["a"].to_list() == texts
    nested = [{"tags": texts[:3], "n": 1}, None]
    assert read(parquet_of(nested, row_group_size=1))["a"].to_list() == nested


@pytest.mark.parametrize("bit", [1, 2, 128])
def test_a_damaged_parquet_footer_is_read_or_refused_by_name(read, bit):
    """Some of these make pyarrow end the process, if it is asked for their sizes first."""
    content = parquet_of([["p", "q"], []], row_group_size=1, store_schema=False)
    end = len(content) - 8
    refusals = []
    for place in range(end - int.from_bytes(content[end : end + 4], "little"), end):
        damaged = bytearray(content)
        damaged[place] ^= bit
        try:
            read(bytes(damaged))
        except ValueError as error:
            refusals.append(str(error))
    assert refusals
    assert all("as Parquet" in one or PAST_THE_LIMIT in one for one in refusals)


def test_xlsb_is_refused_by_name_since_it_cannot_be_measured(read):
    content = workbook(lambda _, sheet: with_rows(sheet, [["a"], [1]]))
    with pytest.raises(ValueError, match="save xlsb as xlsx"):
        read(rewritten(content, lambda xml: xml.replace(b"workbook.xml", b"workbook.bin")))


@pytest.mark.parametrize(
    ("usual", "other"),
    [(b"workbook.xml", b"workbook2.xml"), (b"xl/workbook.", b"xl/Workbook."), (b"xl/", b"")],
)
def test_an_xlsx_is_measured_wherever_its_parts_lie(read, usual, other):
    def moved(content):
        return rewritten(content, lambda xml: xml.replace(usual, other))

    assert read(moved(workbook(lambda _, sheet: with_rows(sheet, [["a"], [1]])))).rows() == [(1,)]
    with pytest.raises(ValueError, match=PAST_THE_LIMIT):
        read(moved(one_long_string()))


def test_parquet_past_the_limit_is_read_in_chunks(tmp_path):
    (tmp_path / "t").write_bytes(parquet_of(repeated_text(), store_schema=False))
    assert len(next(jaxnb.read_chunks(tmp_path / "t", rows=100))) == 100


def test_an_xls_sheet_is_measured_exactly():
    """Its strings go on across records, in either width, and some have formatting."""
    rng = np.random.default_rng(0)
    texts = [str(rng.choice(["a", "é", "ж", "a😀"])) * n for n in range(1, 6000, 100)]

    def fill(sheet):
        for row, text in enumerate(texts):
            sheet.write(row, 0, text)
            sheet.write_rich_text(row, 1, ["a" * row, ("b", xlwt.Font())])
            for column in (2, 3, 4):
                sheet.write(row, column, column)

    (survey,) = xls.surveys(io.BytesIO(xls_of(fill)))
    n_characters = sum(len(text.encode("utf-16-le")) // 2 for text in texts) + sum(range(1, 61))
    assert (survey.n_rows, survey.n_columns, survey.n_characters) == (60, 5, n_characters)
