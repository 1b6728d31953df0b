"""Users' text, made safe for a terminal and for DOT."""


def printable(text: object) -> str:
    """Text with line breaks and control codes spelt out."""
    return "".join(map(_printable_character, str(text)))


def _printable_character(character: str) -> str:
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def dot_string(*lines: str) -> str:
    """Quoted for DOT, which would otherwise act on backslashes, quotes and HTML entities."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    text = "\\n".join(line.translate(escapes) for line in lines)
    return f'"{text}"'


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"
