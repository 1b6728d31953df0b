"""Users' text, made safe for a terminal."""


def printable(text: object) -> str:
    """Text with line breaks and control codes spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
