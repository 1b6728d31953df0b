"""Network files, in the format that their extension names."""

import gzip
from io import BytesIO
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import IO

from jaxnb.formats.networks import bif, hugin, xmlbif
from jaxnb.formats.networks.parts import Mistake, assembled
from jaxnb.formats.text import CODE_PAGE, doubt_about_code_page, encoding_of, lines_of
from jaxnb.runtime.files import replacing
from jaxnb.runtime.warning import warn
from jaxnb.table.variables import NamedNetwork

MOST_BYTES = 2**28
_FORMATS = {".bif": bif, ".net": hugin, ".bifxml": xmlbif, ".xmlbif": xmlbif, ".xml": xmlbif}


def format_of(path: str | PathLike[str]) -> ModuleType | None:
    """Each has the functions `read` and `write`."""
    return _FORMATS.get(Path(str(path).lower().removesuffix(".gz")).suffix)


def read_network(file: IO[bytes], source: str) -> NamedNetwork:
    content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise ValueError(f"{source} is larger than {MOST_BYTES >> 20} MiB, the limit for a network")
    form = format_of(source) or bif
    try:
        return assembled(*form.read(content if form is xmlbif else _text_in(content, source)))
    except Mistake as mistake:
        raise ValueError(f"{source}, {mistake}") from None


def _text_in(content: bytes, source: str) -> str:
    """XML needs no such step, since it declares its encoding."""
    file = BytesIO(content)
    encoding = encoding_of(file)
    lines = list(lines_of(file, source, encoding, MOST_BYTES))
    if encoding == CODE_PAGE:
        warn(f"{doubt_about_code_page(iter(lines), source)}; to be sure, save it as UTF-8")
    return "".join(lines).removesuffix("\x1a")  # the end of a file, in DOS


def write_network(named: NamedNetwork, path: Path) -> None:
    content = (format_of(path) or bif).write(named).encode()
    with replacing(path) as file:
        file.write(gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)
