"""XMLBIF, versions 0.2 and 0.3. No entity is expanded, and nothing is fetched."""

import re
from collections.abc import Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, indent, tostring
from xml.parsers import expat

from jaxnb.formats.networks.parts import Entry, Mistake, Probability, Token, Variable
from jaxnb.formats.networks.portable import number_text, portable
from jaxnb.table.variables import NamedNetwork

# JavaBayes writes it in capitals, which XML does not allow.
_DECLARATION = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*(<\?xml[^>]*>)", re.IGNORECASE)
# Readers strip a name, and may join the spaces in it.
_NAME = re.compile(
    r"[^\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+(?: [^\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+)*"
)


def read(content: bytes) -> tuple[list[Variable], list[Probability]]:
    root = _parsed(content)
    networks = list(root.iter("NETWORK"))
    if len(networks) != 1:
        raise Mistake(_token(root), f"XMLBIF has one NETWORK element, and this has {len(networks)}")
    (network,) = networks
    variables = list(map(_variable, network.iterfind("VARIABLE")))
    definitions = _all(network, "DEFINITION", "PROBABILITY")
    return variables, [_definition(one, root.get("VERSION")) for one in definitions]


def write(named: NamedNetwork) -> str:
    variables = portable(named, _NAME, _NAME)
    root = Element("BIF", VERSION="0.3")
    network = SubElement(root, "NETWORK")
    SubElement(network, "NAME").text = "unknown"
    for variable in variables:
        element = SubElement(network, "VARIABLE", TYPE="nature")
        SubElement(element, "NAME").text = variable.name
        for state in variable.states:
            SubElement(element, "OUTCOME").text = state
        if variable.true_names:
            SubElement(element, "PROPERTY").text = variable.true_names
    for variable in variables:
        element = SubElement(network, "DEFINITION")
        SubElement(element, "FOR").text = variable.name
        for parent in variable.parents:
            SubElement(element, "GIVEN").text = parent
        SubElement(element, "TABLE").text = " ".join(map(number_text, variable.table.ravel()))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _parsed(content: bytes) -> Element:
    """With tags and attributes in capitals, and each element's line as its attribute "line"."""
    parser = expat.ParserCreate()
    builder = TreeBuilder()

    def start(tag: str, attributes: dict[str, str]) -> None:
        in_capitals = {name.upper(): value for name, value in attributes.items()}
        builder.start(tag.upper(), in_capitals | {"line": str(parser.CurrentLineNumber)})

    def refuse(name: str, *_: object) -> NoReturn:
        raise Mistake(Token(name, parser.CurrentLineNumber), f"the entity {name!r} is not allowed")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.upper())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(_DECLARATION.sub(lambda found: found[1].lower(), content, 1), True)
    except (expat.ExpatError, LookupError, ValueError) as error:  # the last two, for an encoding
        cause = str(error).partition(": line")[0]
        raise Mistake(Token("", parser.CurrentLineNumber), f"this is not XML ({cause})") from None
    return builder.close()


def _token(element: Element) -> Token:
    return Token((element.text or "").strip(), int(element.attrib["line"]))


def _all(parent: Element, *tags: str) -> Iterator[Element]:
    return (child for child in parent if child.tag in tags)


def _only(parent: Element, tag: str) -> Token:
    found = list(_all(parent, tag))
    if len(found) != 1:
        raise Mistake(_token(parent), f"a {parent.tag} needs one {tag}, not {len(found)}")
    return _token(found[0])


def _variable(element: Element) -> Variable:
    name = _only(element, "NAME")
    kind = element.get("TYPE", "nature")
    if kind.lower() not in ("nature", "chance"):
        raise Mistake(name, f"only chance variables can be read, not the type {kind!r}")
    states = [_token(one).text for one in _all(element, "OUTCOME", "VALUE")]
    return Variable(name, states, [_token(one).text for one in _all(element, "PROPERTY")])


def _definition(element: Element, version: str | None) -> Probability:
    """A variable's own state changes slowest in version 0.2, which says PROBABILITY."""
    order = "table" if element.tag == "PROBABILITY" and version != "0.3" else "data"
    family = [_only(element, "FOR"), *map(_token, _all(element, "GIVEN"))]
    table = _only(element, "TABLE")
    numbers = [table._replace(text=word).as_probability() for word in table.text.split()]
    return Probability(family, [Entry(table._replace(text=order), [], numbers)])
