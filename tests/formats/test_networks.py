import re

import numpy as np
import pytest

from jaxnb import BayesNet
from jaxnb.formats.networks import bif, hugin, xmlbif
from tests.networks import SPRINKLER, parsed, random_named


def test_a_file_with_every_quirk():
    named = parsed(SPRINKLER, "s.bif")
    assert named.states == (("<5", ">=5"), ("switched on", "off"), ("Asy/Patch", "5-12", "table"))
    assert named.parents == ((), (0,), (0, 1))
    np.testing.assert_allclose(named.tables[1], [[0.4, 0.6], [0.01, 0.99]])
    np.testing.assert_allclose(
        named.tables[2], [[[0.5, 0.25, 0.25], [1, 0, 0]], [[0.5, 0.25, 0.25], [0.1, 0.2, 0.7]]]
    )


@pytest.mark.parametrize("file", ["n.bif", "n.net", "n.bifxml"])
def test_what_we_write_reads_back_whole_and_pyagrum_reads_it(tmp_path, file):
    table = {
        "a b": [1, 2, 2],
        "a_b": [True, False, True],
        "table": ['x;"}', "é", "7.5"],
        "1": [0.5, 0.5, 1e-9],
        "A_b": [7] * 3,
        "node": ["<a&b>", " 5% \\", "x\x1by"],
    }
    edges = [("a b", "a_b"), ("table", "a_b"), ("1", "a b"), ("A_b", "1"), ("1", "node")]
    sprinkler = BayesNet(parsed(SPRINKLER))
    awkward = BayesNet.from_edges(edges).fit(table)
    for net in (sprinkler, awkward):
        net.write(tmp_path / file)
        again = BayesNet.read(tmp_path / file)
        pyagrum = pytest.importorskip("pyagrum")  # it needs newer libraries than jaxnb does
        peer = pyagrum.loadBN(str(tmp_path / file))
        assert (again.states, again.edges) == (net.states, net.edges)
        engine = pyagrum.LazyPropagation(peer)
        for number, (name, shares) in enumerate(net.query().items()):
            assert again.query()[name] == pytest.approx(shares, abs=1e-6)
            np.testing.assert_allclose(
                engine.posterior(number).toarray()[: len(shares)], list(shares.values()), atol=1e-6
            )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(<5, off)", "(<5, of)", "line 9: sprinkler has no state 'of'; did you mean 'off'"),
        ("1, 0, 0", "1, 0", "line 9: lawn needs 3 numbers here, not 2"),
        ("1, 0, 0", "1, 0.5, 0", "line 9: the probabilities of lawn add up to 1.5"),
        ("(<5, off)", "(>=5, off)", "line 9: these probabilities of lawn were given before"),
        (
            "  default 0.5 0.25 0.25;\n",
            "",
            "line 6: lawn has no probabilities for (<5, switched on)",
        ),
        ("( rain ) { table 0.8, 2e-1", "( rain | lawn ) { default 0.8, 0.2", "cycle: rain → "),
        ("[ 3 ]", "[ 4 ]", "line 5: the type announces 4"),
        ("variable lawn", "variable rain", "line 5: rain is declared twice"),
        ("timer */", "timer", "line 4: a quotation or a comment is never closed"),
    ],
)
def test_a_mistake_gives_its_line(old, new, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parsed(SPRINKLER.replace(old, new), "s.bif")


@pytest.mark.parametrize("file", ["n.bif", "n.net", "n.bifxml"])
def test_we_read_what_pyagrum_writes(tmp_path, file):
    pyagrum = pytest.importorskip("pyagrum")
    pyagrum.initRandom(1)
    states = "{low|high}" if file == "n.bif" else "[0,1.5,4]"  # it writes no intervals in BIF
    peer = pyagrum.fastBN(f"a{{x|y}}->c{{u|v|w}}<-b{{p|q|r|s}};c->d{states};a->d")
    pyagrum.saveBN(peer, str(tmp_path / file))
    net = BayesNet.read(tmp_path / file)
    engine = pyagrum.LazyPropagation(peer)
    engine.setEvidence({"d": 1, "b": [0.1, 0.2, 0.9, 0.5]})
    ours = net.query({"d": net.states["d"][1]}, likelihoods={"b": [0.1, 0.2, 0.9, 0.5]})
    for name, shares in ours.items():
        np.testing.assert_allclose(
            list(shares.values()), engine.posterior(name).toarray(), atol=1e-5
        )


@pytest.mark.parametrize("file", ["N.NET", "n.xml.gz", "n.bif.gz", "n.txt"])
def test_the_extension_chooses_the_format(tmp_path, file):
    net = BayesNet(random_named(0))
    net.write(tmp_path / file)
    assert BayesNet.read(tmp_path / file).query()["v3"] == pytest.approx(net.query()["v3"])


@pytest.mark.parametrize("mark", [", ", " "])
@pytest.mark.parametrize(
    "states",
    [
        ("[0,4]", "(4,9]"),
        ("(0_ 4]", "(4_ 9]"),
        ("(0, 4)", "[4, 9)"),
        ("[0;4[", "]4;9]"),
        ("'(-inf-4]'", "big(ish)"),
    ],
)
def test_states_that_are_intervals(states, mark):
    low, high = states
    named = parsed(f"""variable a {{ type discrete [2] {{ {mark.join(states)} }}; }}
        variable b {{ type discrete [2] {{ 0, 1 }}; }}
        variable c {{ type discrete [2] {{ 0, 1 }}; }}
        probability (a) {{ table 0.4 0.6; }} probability (b | a) {{ ({high}) 1 0; ({low}) 0 1; }}
        probability (c | b, a) {{ (1{mark}{low}) 1 0; default 0 1; }}""")
    assert named.states[0] == states
    assert named.tables[1].tolist() == [[0, 1], [1, 0]]
    assert named.tables[2][..., 0].tolist() == [[0, 0], [1, 0]]


def test_text_between_blocks_is_skipped():
    prose = '\nThis network has a variable (or two) of 5" each;\nprobability is belief.\n'
    prose += "see {this} note\n"
    wordy = prose + SPRINKLER.replace("\nprobability", prose + "probability") + prose
    assert bif.write(parsed(wordy)) == bif.write(parsed(SPRINKLER))
    with pytest.raises(ValueError, match="line 4: expected 'network', 'variable' or 'probability'"):
        parsed(SPRINKLER.replace("variable sprinkler", "varaible sprinkler"))


HUGIN = """% a comment
net { node_size = (80 40); HR_Desc = "two
lines; and 5% more"; }
discrete node B { label = "b"; position = (1 2); states = ("a \\"b\\"" "c"); }
node A { states = ("x" "y" "z"); }
potential (A | B) { data = ((0.1 0.2 0.7) % B = a
  (1 0 0)); experience = (3 4); }
potential (B |) { data = (0.25 7.5E-1); }
"""
XML = """<?xml version="1.0" encoding="US-ASCII"?>
<!DOCTYPE BIF [ <!ELEMENT BIF (NETWORK)*> ]>
<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>B</NAME><OUTCOME>a &quot;b"</OUTCOME><OUTCOME>c</OUTCOME></VARIABLE>
<VARIABLE><NAME> A </NAME><VALUE>x</VALUE><VALUE>y</VALUE><VALUE>z</VALUE></VARIABLE>
<DEFINITION><FOR>A</FOR><GIVEN>B</GIVEN><TABLE>0.1 0.2 0.7 <!-- c --> 1 0 0</TABLE></DEFINITION>
<DEFINITION><FOR>B</FOR><TABLE>0.25 0.75</TABLE></DEFINITION>
</NETWORK></BIF>"""


@pytest.mark.parametrize(("text", "file"), [(HUGIN, "s.net"), (XML, "s.xml")])
def test_hugin_and_xmlbif_by_hand(text, file):
    named = parsed(text, file)
    assert (named.names, named.states) == (("B", "A"), (('a "b"', "c"), ("x", "y", "z")))
    np.testing.assert_allclose(named.tables[1], [[0.1, 0.2, 0.7], [1, 0, 0]])


@pytest.mark.parametrize(
    ("text", "file", "message"),
    [
        (HUGIN.replace("node A", "continuous node A"), "s.net", "line 5: only discrete nodes"),
        (HUGIN.replace("1 0 0", "1 0"), "s.net", "line 6: A needs 6 numbers here, not 5"),
        (
            XML.replace("<!ELEMENT BIF (NETWORK)*>", '<!ENTITY a "aa">'),
            "s.xml",
            "entity 'a' is not",
        ),
        (XML.replace("<!ELEMENT BIF (NETWORK)*>", '<!ENTITY a SYSTEM "a">'), "s.xml", "entity 'a'"),
        (XML.replace('"nature"', '"utility"'), "s.xml", "line 4: only chance variables"),
        (XML[:-3], "s.xml", "line 8: this is not XML"),
    ],
)
def test_mistakes_in_hugin_and_xmlbif(text, file, message):
    with pytest.raises(ValueError, match=message):
        parsed(text, file)


def test_a_small_file_cannot_ask_for_huge_tables():
    roots = [f"r{number}" for number in range(25)]
    text = "".join(
        f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in [*roots, *"xyz"]
    )
    text += "".join(
        f"probability ({name} | {', '.join(roots)}) {{ default 0 1; }}" for name in "xyz"
    )
    with pytest.raises(ValueError, match="with that of z, the tables would hold 201,326,592"):
        parsed(text)


@pytest.mark.parametrize(
    ("text", "write", "file"),
    [(SPRINKLER, bif.write, "s.bif"), (HUGIN, hugin.write, "s.net"), (XML, xmlbif.write, "s.xml")],
    ids=["bif", "net", "xml"],
)
def test_random_damage_gives_clear_errors_only(text, write, file):
    rng = np.random.default_rng(0)
    refused = 0
    texts = text, write(parsed(SPRINKLER))
    for trial in range(2000):
        text = texts[trial % 2]
        start, source = rng.integers(len(text), size=2)
        inserted = text[source : source + rng.integers(8)]
        n_deleted = rng.choice([0, 1, 6, 999])
        damaged = text[:start] + inserted + text[start + n_deleted :]
        try:
            assert all(np.allclose(table.sum(-1), 1) for table in parsed(damaged, file).tables)
        except ValueError as error:
            assert re.match(rf"{file}, line \d+: ", str(error))
            refused += 1
    assert refused > 1000


def test_xmlbif_0_2_lists_a_variables_own_state_slowest():
    text = """<?XML VERSION="1.0"?>
<BIF><NETWORK>
<VARIABLE><NAME>a</NAME><TYPE>discrete</TYPE><VALUE>x</VALUE><VALUE>y</VALUE></VARIABLE>
<VARIABLE><NAME>b</NAME><TYPE>discrete</TYPE><VALUE>u</VALUE><VALUE>v</VALUE></VARIABLE>
<PROBABILITY><FOR>a</FOR><TABLE>0.4 0.6</TABLE></PROBABILITY>
<PROBABILITY><FOR>b</FOR><GIVEN>a</GIVEN><TABLE>0.9 0.3 0.1 0.7</TABLE></PROBABILITY>
</NETWORK></BIF>"""
    np.testing.assert_allclose(parsed(text, "s.xml").tables[1], [[0.9, 0.1], [0.3, 0.7]])


def test_hugin_nodes_without_labels_and_tables_of_weights():
    text = """
node wait { states = ("" ""); subtype = interval; state_values = (-infinity 2.5 9); }
node seats { states = ("" ""); subtype = number; state_values = (2 4); }
potential (wait) { data = (30 10); }
potential (seats | wait) { data = ((1 1) (0.2 0.6)); }"""
    named = parsed(text, "s.net")
    assert named.states == (("[-infinity, 2.5)", "[2.5, 9)"), ("2", "4"))
    np.testing.assert_allclose(named.tables[0], [0.75, 0.25])
    np.testing.assert_allclose(named.tables[1], [[0.5, 0.5], [0.25, 0.75]])
    with pytest.raises(ValueError, match="add up to 0"):
        parsed(text.replace("1 1", "0 0"), "s.net")
