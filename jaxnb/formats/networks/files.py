"""Network files, in the format that their extension names."""

import gzip
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO

from jaxnb.formats.networks.bif_reader import read_bif
from jaxnb.formats.networks.parts import Mistake
from jaxnb.formats.text import CODE_PAGE, doubt_about_code_page, encoding_of, lines_of
from jaxnb.runtime.files import replacing
from jaxnb.runtime.warning import warn
from jaxnb.table.variables import NamedNetwork

MOST_BYTES = 2**28
_FORMATS = {
    ".bif": "BIF",
    ".net": "Hugin",
    ".bifxml": "XMLBIF",
    ".xmlbif": "XMLBIF",
    ".xml": "XMLBIF",
}


def format_of(path: str | PathLike[str]) -> str | None:
    return _FORMATS.get(Path(str(path).lower().removesuffix(".gz")).suffix)


def read_network(file: IO[bytes], source: str) -> NamedNetwork:
    content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise ValueError(f"{source} is larger than {MOST_BYTES >> 20} MiB, the limit for a network")
    try:
        if format_of(source) == "XMLBIF":
            from jaxnb.formats.networks.xmlbif import read_xmlbif

            return read_xmlbif(content)
        file = BytesIO(content)
        encoding = encoding_of(file)
        lines = list(lines_of(file, source, encoding, MOST_BYTES))
        if encoding == CODE_PAGE:
            warn(f"{doubt_about_code_page(iter(lines), source)}; to be sure, save it as UTF-8")
        text = "".join(lines).removesuffix("\x1a")  # the end of a file, in DOS
        if format_of(source) == "Hugin":
            from jaxnb.formats.networks.hugin import read_hugin

            return read_hugin(text)
        return read_bif(text)
    except Mistake as mistake:
        raise ValueError(f"{source}, {mistake}") from None


def write_network(named: NamedNetwork, path: Path) -> None:
    from jaxnb.formats.networks.bif_writer import write_bif
    from jaxnb.formats.networks.hugin import write_hugin
    from jaxnb.formats.networks.xmlbif import write_xmlbif

    writers = {"BIF": write_bif, "Hugin": write_hugin, "XMLBIF": write_xmlbif}
    content = writers[format_of(path) or "BIF"](named).encode()
    with replacing(path) as file:
        file.write(gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)
