"""A stream of tokens, for the parsers of network files."""

import re
from typing import Any

from jaxnb.formats.networks.parts import Mistake, Token


class Tokens:
    """The pattern has a group for each kind of token. The last is "end", and is never used up."""

    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        self.text = text
        self._pattern = pattern
        self.next = Token("", 1)  # setting it to an earlier token goes back there
        self.take()

    def take(self) -> Token:
        token = self.next
        match: Any = self._pattern.match(self.text, token.end)
        kind = match.lastgroup
        line = token.line + self.text.count("\n", token.start, match.start(kind))
        self.next = Token(match[kind], line, kind, match.start(kind), match.end())
        return token

    def is_at(self, *texts: str) -> bool:
        return self.next.kind in ("mark", "word") and self.next.text.lower() in texts

    def takes(self, *texts: str) -> bool:
        """Take the next token if it is one of these, and say whether it was."""
        matches = self.is_at(*texts)
        if matches:
            self.take()
        return matches

    def expect(self, text: str) -> None:
        if not self.takes(text):
            raise self.unexpected(repr(text))

    def unexpected(self, wanted: str) -> Mistake:
        if self.next.kind == "stray":
            return Mistake(self.next, "a quotation or a comment is never closed")
        described = {"end": "the end of the file", "property": "a property"}
        found = described.get(self.next.kind, repr(self.next.text[:40]))
        return Mistake(self.next, f"expected {wanted}, but found {found}")
