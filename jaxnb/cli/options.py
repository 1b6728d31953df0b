"""The flags that say how a table is read, and which of its columns are used."""

from jaxnb.cli.groups import flag


def reading_flags() -> dict[str, object]:
    return {
        "sheet": flag(str, "A spreadsheet's sheet, by name or counted from 1.", metavar="NAME"),
        "separator": flag(str, "One character, tab or space.", metavar="MARK"),
        "encoding": flag(str, "Such as utf-8, utf-16 or cp1252.", metavar="NAME"),
        "header": flag(int, "The line of the column names; 0 if there are none.", metavar="LINE"),
        "below_header": flag(int, "How many rows under the header are not data.", metavar="ROWS"),
        "footer": flag(int, "How many of the last rows are not data.", metavar="ROWS"),
        "quotes": flag(
            str, "What encloses cells: double, single, backslash, none.", metavar="KIND"
        ),
        "decimal": flag(str, "The decimal mark, . or ,", metavar="MARK"),
        "day_first": flag(bool, "Whether 01/02/2024 is in February.", "--day-first/--month-first"),
        "last_year": flag(int, "The latest year that two digits may stand for.", metavar="YEAR"),
        "na": flag(list[str], "One more word for a missing value; repeatable.", metavar="WORD"),
        "not_na": flag(list[str], "A word, such as NA, to keep; repeatable.", metavar="WORD"),
        "fold_case": flag(bool, "Merge levels that differ only in case.", "--fold-case"),
    }


def column_flags() -> dict[str, object]:
    meanings = {
        "categorical": "A column of numbers that stand for categories",
        "drop": "A column to leave out",
        "keep": "A column to use though it looks like an id",
    }
    return {
        name: flag(list[str], f"{meaning}; repeatable.", metavar="COLUMN")
        for name, meaning in meanings.items()
    }
