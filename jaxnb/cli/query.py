"""`jaxnb query`"""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.options import reading_flags
from jaxnb.cli.terminal import notice


@with_groups(reading=reading_flags)
def query(
    network: Annotated[
        Path, typer.Argument(help="A BIF, Hugin or XMLBIF file, or a model file with a network.")
    ],
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    given: Annotated[
        list[str] | None, Option(help="What is observed; one or more.", metavar="VARIABLE=STATE")
    ] = None,
    likelihood: Annotated[
        list[str] | None,
        Option(
            help="Soft evidence: a number for each state, as rain=no:1,yes:3 or in their order as "
            "rain=1,3; repeatable.",
            metavar="VARIABLE=NUMBERS",
        ),
    ] = None,
    do: Annotated[
        list[str] | None,
        Option(
            help="Force a variable into a state; or by its name alone, into those of its column in "
            "--table; repeatable.",
            metavar="VARIABLE=STATE",
        ),
    ] = None,
    variable: Annotated[
        list[str] | None, Option(help="Ask only for this one; repeatable.", metavar="NAME")
    ] = None,
    table: Annotated[
        Path | None,
        Option(
            help="Answer for each row of this table, as CSV. Columns named VARIABLE=STATE hold "
            "likelihoods.",
            metavar="FILE",
        ),
    ] = None,
    method: Annotated[
        Literal["exact", "sample"], Option(help="Sampling answers however dense the network is.")
    ] = "exact",
    n_samples: Annotated[
        int | None, Option(help="How many to draw. [default: 100000, or 10000 for each row]", min=1)
    ] = None,
    seed: Annotated[int, Option(help="Seeds the samples.", min=0)] = 0,
    most_probable: Annotated[
        bool, Option("--most-probable", help="The likeliest state of the variables together.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    plot: Annotated[
        Path | None, Option(help="Draw the network and its posteriors to this file.")
    ] = None,
    *,
    reading: Flags,
) -> None:
    """Print the posterior of each variable of a Bayesian network."""
    from jaxnb.estimators.network import BayesNet
    from jaxnb.explain.columns import aligned
    from jaxnb.explain.network_text import posteriors_text
    from jaxnb.explain.printable import printable
    from jaxnb.runtime.files import check_writable

    if table and (most_probable or as_json or plot):
        raise ValueError("--table writes CSV, so it takes no --most-probable, --json or --plot")
    if most_probable and method == "sample":
        raise ValueError("--most-probable is always exact, so it takes no --method sample")
    if more and (do or likelihood):
        raise ValueError(f"beside --do or --likelihood, {more[0]!r} needs a flag of its own")
    if n_samples and method != "sample":
        raise ValueError("--n-samples is for --method sample; give that too")
    if plot:
        check_writable(plot, inputs=[network])
    net = BayesNet.read(network)
    forced_columns = [name for name in do or () if table and name in net.states]
    forced = _pairs("--do", [one for one in do or () if one not in forced_columns], net.states)
    net = net.do(forced)
    evidence = _pairs("evidence", [*(given or ()), *(more or ())], net.states)
    soft = _pairs("--likelihood", likelihood or [], net.states, "NUMBERS")
    likelihoods = {name: _likelihoods(name, text) for name, text in soft.items()}
    options: dict[str, Any] = {"variables": variable or None, "method": method, "seed": seed}
    if n_samples:
        options["n_samples"] = n_samples
    if table:
        from jaxnb.cli.query_table import answer_rows

        answer_rows(net, table, reading, evidence, likelihoods, do=forced_columns, **options)
        return

    if most_probable:
        answers: Any = net.most_probable(
            evidence, likelihoods=likelihoods, variables=variable or None
        )
    else:
        answers = net.query(evidence, likelihoods=likelihoods, **options)
    if as_json:
        print(json.dumps(answers, indent=1))
    elif most_probable:
        print(aligned([list(map(printable, pair)) for pair in answers.items()]))
    else:
        print(posteriors_text(answers))
    if method == "sample":
        notice(f"The effective number of samples is {answers.effective_samples:,.0f}.")
    if plot:
        from jaxnb.report.plots import Figure, save_figure

        save_figure(
            net.plot(forced | evidence, Figure(), likelihoods=likelihoods, method=method), plot
        )
        notice(f"Drawn to {plot}")


def _pairs(
    what: str, pairs: list[str], names: Collection[str], value: str = "STATE"
) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs:
        if "=" not in pair:
            raise ValueError(f"{what} is written VARIABLE={value}, not {pair!r}")
        # A name may itself hold an equals sign.
        matches = [name for name in names if pair.startswith(f"{name}=")]
        name = max(matches, key=len, default=pair.split("=")[0])
        state = pair.removeprefix(f"{name}=")
        if found.setdefault(name, state) != state:
            raise ValueError(f"{name} is given twice, as {found[name]!r} and as {state!r}")
    return found


def _likelihoods(name: str, text: str) -> dict[str, float] | list[float]:
    """A state may itself hold commas and colons, so a pair ends at a number before a comma."""
    try:
        if ":" not in text:
            return list(map(float, text.split(",")))
        *pairs, rest = re.split(r":\s*([-+\d.eE]+)\s*(?:,|$)", text)
        numbers = list(map(float, pairs[1::2]))
    except ValueError:
        rest = text
    if rest:
        raise ValueError(f"--likelihood needs a number for each state of {name}, not {text!r}")
    by_state = dict(zip(map(str.strip, pairs[::2]), numbers, strict=True))
    if len(by_state) < len(numbers):
        raise ValueError(f"--likelihood gives a state of {name} twice")
    return by_state
