"""Python's CSV parser, for cells as long as a line.

The `csv` module's limit on a cell belongs to the whole program. An instance of the parser's module
has a limit of its own.
"""

from importlib.util import find_spec, module_from_spec
from typing import Any

from jaxnb.formats.text import LONGEST_LINE

_spec: Any = find_spec("_csv")
csv: Any = module_from_spec(_spec)
_spec.loader.exec_module(csv)
csv.field_size_limit(LONGEST_LINE)
