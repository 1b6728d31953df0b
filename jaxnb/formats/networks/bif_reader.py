"""Reading the Bayesian Interchange Format."""

import re
from collections.abc import Iterator

from jaxnb.formats.networks.parts import (
    Entry,
    Mistake,
    Probability,
    Token,
    Variable,
    assembled,
    joined,
    probability_in,
)
from jaxnb.formats.networks.tokens import Tokens
from jaxnb.table.variables import NamedNetwork

_TOKEN = re.compile(
    r"""(?:\s+|//[^\n]*|/\*.*?\*/)*+"""  # spaces and comments are skipped
    r"""(?:"(?P<quoted>[^"\n]*)"|(?P<mark>[{}()\[\],;|])"""
    r"""|(?P<word>(?:[^\s{}()\[\],;|"/]+|/(?![/*]))+)|(?P<stray>.))""",
    re.DOTALL,
)
_PROPERTY = re.compile(r"""(?:"[^"\n]*"|[^;])*+;""")
_LONGEST_HEAD = 256  # tokens
_BLOCKS = ("network", "variable", "probability")


def read_bif(text: str) -> NamedNetwork:
    return assembled(*_Parser(text).blocks())


def _tokens(text: str) -> Iterator[Token]:
    position = 0
    line = 1
    previous = ""
    while match := _TOKEN.match(text, position):
        kind = match.lastgroup or ""
        start = match.start(kind)
        if start > position:
            line += text.count("\n", position, start)
        token = Token(match[kind], line, kind, start)
        position = match.end()
        opens_property = token.text == "property" and kind == "word" and previous in ("{", ";", "}")
        if opens_property and (rest := _property_at(text, position)):
            token = Token(rest[0], line, "property")
            position = rest.end()
            line += token.text.count("\n")
        yield token
        previous = ";" if token.kind == "property" else token.text
    yield Token("the end of the file", line + text.count("\n", position), "end")


def _property_at(text: str, position: int) -> re.Match[str] | None:
    """The free text after the word "property", unless that word is one in a list of states."""
    is_state = re.match(r"\s*[,}]", text[position : position + 80])
    return None if is_state else _PROPERTY.match(text, position)


def _mark_of(token: Token) -> str | None:
    return token.text if token.kind == "mark" else None


def _is_in_a_state(token: Token) -> bool:
    return token.kind == "word" or _mark_of(token) in ("(", "[", "]")


def _as_one(words: list[Token]) -> Token:
    return words[0] if len(words) == 1 else words[0]._replace(text=joined(words))


def _start_of_block(head: list[Token]) -> int | None:
    """Among the tokens before a brace."""

    def could_start(place: int) -> bool:
        keyword, *rest = head[place:]
        if keyword.kind != "word" or keyword.text.lower() not in _BLOCKS:
            return False
        if keyword.text.lower() == "probability":
            return bool(rest) and rest[0].text == "("
        return len(rest) == 1 or head[-1].line == keyword.line

    starts = list(filter(could_start, range(len(head))))
    opening_a_line = [one for one in starts if one == 0 or head[one - 1].line < head[one].line]
    return max(opening_a_line or starts, default=None)


class _Parser(Tokens):
    def __init__(self, text: str) -> None:
        super().__init__(_tokens(text))
        self.text = text

    def words(self, end: str, are_states: bool = False) -> list[Token]:
        """Up to `end`. Where commas divide them, each may contain spaces."""
        groups: list[list[Token]] = [[]]
        while (mark := _mark_of(self.next)) != end:
            if mark in (",", "|"):
                groups.append([])
                self.take()
            elif are_states and _is_in_a_state(self.next):
                groups[-1].append(self.state())
            elif self.next.kind in ("word", "quoted"):
                groups[-1].append(self.take())
            else:
                raise self.unexpected(repr(end))
        self.take()
        if len(groups) == 1 or end == ";":
            return [word for group in groups for word in group]
        return [_as_one(group) for group in groups if group]

    def state(self) -> Token:
        """Words and brackets with no space between them, such as the interval (4, 9]."""
        first = self.next
        end = first.start
        while self.next.start == end and _is_in_a_state(self.next):
            last = self.take()
            if last.kind == "mark":
                while not self.is_at(")", "]", "["):
                    if self.next.line > last.line or self.next.kind == "end":
                        raise Mistake(last, "a bracket in a state is never closed")
                    self.take()
                last = self.take()
            end = last.start + len(last.text)
        return Token(self.text[first.start : end], first.line, "word", first.start)

    def blocks(self) -> tuple[list[Variable], list[Probability]]:
        variables = []
        probabilities = []
        while self.skip_to_block():
            if self.takes("network"):
                self.words("{")
                while not self.takes("}"):
                    self.property("a property or '}'")
            elif self.takes("variable"):
                variables.append(self.variable())
            elif self.takes("probability"):
                probabilities.append(self.probability())
            else:
                raise self.unexpected("'network', 'variable' or 'probability'")
        return variables, probabilities

    def skip_to_block(self) -> bool:
        """Past any text between blocks. A block starts at the last keyword that opens a line."""
        head: list[Token] = []
        while self.next.kind != "end":
            if self.is_at("{") and (start := _start_of_block(head)) is not None:
                self.put_back(head[start:])
                return True
            if self.is_at("type", "table", "default") and head and head[-1].text == "{":
                self.put_back(head)  # a block with a misspelt keyword
                return True
            token = self.take()
            head = [] if token.text == "}" else [*head[-_LONGEST_HEAD:], token]
        return False

    def property(self, wanted: str) -> str:
        if self.next.kind != "property":
            raise self.unexpected(wanted)
        return self.take().text

    def variable(self) -> Variable:
        start = self.next
        name = self.words("{")
        if not name:
            raise Mistake(start, "a variable needs a name")
        variable = Variable(start._replace(text=joined(name)))
        while not self.takes("}"):
            if self.takes("type"):
                variable.states = self.states()
                continue
            variable.note(self.property("'type', a property or '}'"))
        return variable

    def states(self) -> list[str]:
        start = self.next
        self.expect("discrete")
        self.expect("[")
        count = "".join(word.text for word in self.words("]"))
        self.expect("{")
        words = self.words("}", are_states=True)
        self.takes(";")
        states = [joined(words)] if count == "1" else [word.text for word in words]
        if count != str(len(states)) or len(set(states)) < len(states):
            problem = f"the type announces {count} different states, but lists {states}"
            raise Mistake(start, problem)
        return states

    def probability(self) -> Probability:
        start = self.next
        self.expect("(")
        block = Probability(self.words(")"))
        if not block.family:
            raise Mistake(start, "a probability needs a variable")
        self.expect("{")
        while not self.takes("}"):
            first = self.next
            if self.takes("table", "default", "("):
                states = self.words(")", are_states=True) if first.text == "(" else []
                numbers = [probability_in(word) for word in self.words(";")]
                block.entries.append(Entry(first, states, numbers))
            else:
                self.property("'table', 'default', a row in brackets or '}'")
        return block
