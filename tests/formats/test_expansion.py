"""A small file that stands for a huge one is refused before it is parsed."""

import gzip

import numpy as np
import polars as pl
import pytest

import jaxnb
from tests.formats.files import ods_of, rewritten, with_rows, workbook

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


SMALL_FILES = {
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
    monkeypatch.setattr(
        "jaxnb.formats.tables.parquet.PARQUET", jaxnb.formats.expansion.Limit(2**20, 16)
    )
    pl.DataFrame({"a": np.zeros(2**20, bool)}).write_parquet(tmp_path / "t")
    with pytest.raises(ValueError, match=PAST_THE_LIMIT):
        jaxnb.read_table(tmp_path / "t")
    assert len(next(jaxnb.read_chunks(tmp_path / "t", rows=100))) == 100
