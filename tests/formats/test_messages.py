"""A message names an option as its reader would type it, and a warning points at their line."""

import re
import sys
import warnings

import pytest

from jaxnb import cli, read_chunks, read_table

CASE = "a,y\nyes,p\nYes,q\nyes,p\n"
MOSTLY_NUMBERS = "v,y\n" + "".join(f"{cell},p\n" for cell in [*range(20), *"abcdef"])

# A file, the options that it is read with, and the way out in Python and in a command.
ERRORS = {
    "day": (
        "d,y\n01/02/2024,q\n",
        {},
        "give day_first=True or day_first=False",
        "give --day-first or --month-first",
    ),
    "decimal": (
        "v;y\n1.234;p\n",
        {},
        "give decimal='.' or decimal=','",
        "give --decimal . or --decimal ,",
    ),
    "word among numbers": (
        "v,y\n1,p\n2,p\noops,q\n3,q\n",
        {},
        "give na=['oops'] if it is a missing value, or categorical=['v'] to read",
        "give --na oops if it is a missing value, or --categorical v to read",
    ),
    "no header": (
        "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        {},
        "give header=1 if it has the names, or header=0 if",
        "give --header 1 if it has the names, or --header 0 if",
    ),
    "wrong header": ("a,y\n1,p\n", {"header": 9}, "correct header", "correct --header"),
    "long row": (
        "a,y\n1,2\n1,2,3\n4,5\n",
        {},
        "with separator, header or footer",
        "with --separator, --header or --footer",
    ),
    "encoding": ("a,y\né,p\n", {"encoding": "ascii"}, "give encoding", "give --encoding"),
    "separator": ("a,y\n", {"separator": "ab"}, "separator must be", "--separator must be"),
}
WARNINGS = {
    "case": (CASE, "unless you give fold_case=True", "unless you give --fold-case"),
    "mostly numbers": (MOSTLY_NUMBERS, "give na for each", "give --na for each"),
}


def written(folder, content):
    path = folder / "t.csv"
    path.write_text(content, encoding="utf-8")
    return path


@pytest.mark.parametrize("case", ERRORS)
def test_an_error_in_python_names_the_argument(case, tmp_path):
    content, options, way_out, _ = ERRORS[case]
    with pytest.raises(ValueError, match=re.escape(way_out)) as error:
        read_table(written(tmp_path, content), **options)
    assert " --" not in str(error.value)


@pytest.mark.parametrize("case", WARNINGS)
def test_a_warning_names_the_argument_and_points_at_the_caller(case, tmp_path):
    content, way_out, _ = WARNINGS[case]
    path = written(tmp_path, content)
    with pytest.warns(UserWarning, match=way_out) as records:
        read_table(path)
        list(read_chunks(path))
    assert [record.filename for record in records] == [__file__, __file__]


@pytest.fixture
def failed_fit(tmp_path, monkeypatch, capfd):
    """What `jaxnb fit` says of a file, on one line."""

    def failed_fit(content, flags):
        path = written(tmp_path, content)
        monkeypatch.setattr(sys, "argv", ["jaxnb", "fit", str(path), "--target", "y", *flags])
        with pytest.raises(SystemExit) as ended, warnings.catch_warnings():
            warnings.simplefilter("default")
            cli.main()
        assert ended.value.code == 1
        return " ".join(capfd.readouterr().err.split())

    return failed_fit


@pytest.mark.parametrize("case", ERRORS)
def test_an_error_in_a_command_names_the_flag(case, failed_fit):
    content, options, _, way_out = ERRORS[case]
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert way_out in failed_fit(content, flags)


@pytest.mark.parametrize("case", WARNINGS)
def test_a_warning_in_a_command_names_the_flag(case, failed_fit):
    content, _, way_out = WARNINGS[case]
    # With no labels, the command ends once it has read the file, and compiles nothing.
    assert way_out in failed_fit(content, ["--na=p", "--na=q"])
