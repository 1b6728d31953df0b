"""A stream of tokens, for the parsers of network files."""

import re
from collections import deque
from collections.abc import Iterator, Sequence

from jaxnb.formats.networks.parts import Mistake, Token


def _tokens(text: str, pattern: re.Pattern[str]) -> Iterator[Token]:
    token = Token("", 1)
    for match in pattern.finditer(text):
        kind = match.lastgroup or ""
        start = match.start(kind)
        token = Token(match[kind], token.line + text.count("\n", token.start, start), kind, start)
        yield token


class Tokens:
    """The pattern has a group for each kind of token. The last is "end", and is never used up."""

    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        self.text = text
        self._tokens = _tokens(text, pattern)
        self._put_back: deque[Token] = deque()
        self.next = next(self._tokens)

    def take(self) -> Token:
        token = self.next
        self.next = self._put_back.popleft() if self._put_back else next(self._tokens, token)
        return token

    def put_back(self, tokens: Sequence[Token]) -> None:
        self._put_back.extendleft(reversed([*tokens, self.next]))
        self.take()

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
