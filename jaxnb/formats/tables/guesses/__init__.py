"""Every guess at a file's layout. Each is reported, and an option of `Reading` overrules it.

`dialect` has the separator and the quotes, `header` the row of names, `notes` and `totals` the rows
that are not data, `units` the words after numbers, and `ids` the columns that are not features. A
column's type needs no guess at layout, but all of its cells; see `kinds`.
"""
