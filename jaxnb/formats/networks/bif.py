"""The Bayesian Interchange Format."""

import re
from itertools import product

from jaxnb.formats.networks.parts import Entry, Mistake, Probability, Token, Variable, joined
from jaxnb.formats.networks.portable import BIF_KEYWORDS, number_text, portable
from jaxnb.formats.networks.tokens import Tokens
from jaxnb.table.variables import NamedNetwork

_SKIPPED = r"(?:\s+|//[^\n]*|/\*.*?\*/)*+"  # spaces and comments
_TOKEN = re.compile(
    # Free text follows the word "property", unless that is one in a list of states.
    rf"""(?<=[{{;}}]){_SKIPPED}property(?=[\s"(;])(?!\s*[,}}])(?P<property>(?:"[^"\n]*"|[^;])*+;)"""
    rf"""|{_SKIPPED}(?:"(?P<quoted>[^"\n]*)"|(?P<mark>[{{}}()\[\],;|])"""
    r"""|(?P<word>(?:[^\s{}()\[\],;|"/]+|/(?![/*]))+)|(?P<stray>.)|(?P<end>\Z))""",
    re.DOTALL,
)
_LONGEST_HEAD = 256  # tokens
_BLOCKS = ("network", "variable", "probability")
_WORD = rf"(?!(?:{BIF_KEYWORDS})$)(?:[A-Za-z_][\w.\-]*|\d+[A-DF-Za-df-z_]\w*)"
_NAME = re.compile(_WORD, re.ASCII)
_STATE = re.compile(rf"{_WORD}|-?\d+", re.ASCII)


def read(text: str) -> tuple[list[Variable], list[Probability]]:
    parser = _Parser(text, _TOKEN)
    variables = []
    probabilities = []
    while parser.skip_to_block():
        if parser.takes("network"):
            parser.words("{")
            while not parser.takes("}"):
                parser.property("a property or '}'")
        elif parser.takes("variable"):
            variables.append(parser.variable())
        elif parser.takes("probability"):
            probabilities.append(parser.probability())
        else:
            raise parser.unexpected("'network', 'variable' or 'probability'")
    return variables, probabilities


def write(named: NamedNetwork) -> str:
    variables = portable(named, _NAME, _STATE)
    states_of = {variable.name: variable.states for variable in variables}
    lines = ["network unknown {", "}"]
    for variable in variables:
        lines.append(f"variable {variable.name} {{")
        states = ", ".join(variable.states)
        lines.append(f"  type discrete [ {len(variable.states)} ] {{ {states} }};")
        if variable.true_names:
            lines.append(f"  property {variable.true_names};")
        lines.append("}")
    for variable in variables:
        given = f" | {', '.join(variable.parents)}" if variable.parents else ""
        lines.append(f"probability ( {variable.name}{given} ) {{")
        labels = product(*(states_of[parent] for parent in variable.parents))
        rows = variable.table.reshape(-1, len(variable.states))
        for label, row in zip(labels, rows, strict=True):
            start = f"({', '.join(label)})" if label else "table"
            lines.append(f"  {start} {', '.join(map(number_text, row))};")
        lines.append("}")
    return "\n".join([*lines, ""])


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
    def words(self, end: str, are_states: bool = False) -> list[Token]:
        """Up to `end`. Where commas divide them, each may contain spaces."""
        groups: list[list[Token]] = [[]]
        while not self.takes(end):
            if self.takes(",", "|"):
                groups.append([])
            elif are_states and self.is_in_a_state():
                groups[-1].append(self.state())
            elif self.next.kind in ("word", "quoted"):
                groups[-1].append(self.take())
            else:
                raise self.unexpected(repr(end))
        if len(groups) == 1 or end == ";":
            return [word for group in groups for word in group]
        return [group[0]._replace(text=joined(group)) for group in groups if group]

    def is_in_a_state(self) -> bool:
        return self.next.kind == "word" or self.is_at("(", "[", "]")

    def state(self) -> Token:
        """Words and brackets with no space between them, such as the interval (4, 9]."""
        first = self.next
        end = first.start
        while self.next.start == end and self.is_in_a_state():
            last = self.take()
            if last.kind == "mark":
                while not self.is_at(")", "]", "["):
                    if self.next.line > last.line or self.next.kind == "end":
                        raise Mistake(last, "a bracket in a state is never closed")
                    self.take()
                last = self.take()
            end = last.end
        return Token(self.text[first.start : end], first.line, "word", first.start)

    def skip_to_block(self) -> bool:
        """Past any text between blocks. A block starts at the last keyword that opens a line."""
        head: list[Token] = []
        while self.next.kind != "end":
            if self.is_at("{") and (start := _start_of_block(head)) is not None:
                self.next = head[start]
                return True
            if self.is_at("type", "table", "default") and head and head[-1].text == "{":
                self.next = head[0]  # a block with a misspelt keyword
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
            else:
                variable.properties.append(self.property("'type', a property or '}'"))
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
        if count != str(len(states)):
            raise Mistake(start, f"the type announces {count} states, but lists {states}")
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
                numbers = [word.as_probability() for word in self.words(";")]
                block.entries.append(Entry(first, states, numbers))
            else:
                self.property("'table', 'default', a row in brackets or '}'")
        return block
