"""`jaxnb learn`"""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from jaxnb.cli.fit import TablePath, Weights
from jaxnb.cli.groups import Flags, with_groups
from jaxnb.cli.options import column_flags, reading_flags
from jaxnb.cli.terminal import notice

Edges = Annotated[list[str] | None, Option(help="An edge; repeatable.", metavar="PARENT>CHILD")]


@with_groups(columns=column_flags, reading=reading_flags)
def learn(
    table: TablePath,
    out: Annotated[
        Path, Option(help="Write the network to this BIF, Hugin, XMLBIF or .jaxnb file.")
    ],
    plot: Annotated[
        Path | None, Option(help="Draw it to this file. [default: that of --out, and .png]")
    ] = None,
    method: Annotated[
        Literal["hill-climb", "tabu", "chow-liu"], Option(help="How the edges are sought.")
    ] = "hill-climb",
    penalty: Annotated[
        float | None, Option(help="What a parameter costs; 1 is BIC. Raise it for fewer edges.")
    ] = None,
    tier: Annotated[
        list[str] | None,
        Option(
            help="Columns that come about at one stage; repeat it, from causes to effects. No edge "
            "leads to an earlier tier.",
            metavar="A,B",
        ),
    ] = None,
    required: Edges = None,
    forbidden: Edges = None,
    max_parents: Annotated[int | None, Option(help="The most parents of a variable.")] = None,
    resamples: Annotated[
        int, Option(help="How many resamples measure the edges' strengths; 0 for none.", min=0)
    ] = 100,
    weights: Weights = None,
    weight_kind: Annotated[
        Literal["auto", "counts", "relative"], Option(help="What the weights are.")
    ] = "auto",
    seed: Annotated[int, Option(help="Seeds the resamples.", min=0)] = 0,
    *,
    columns: Flags,
    reading: Flags,
) -> None:
    """Learn a Bayesian network from a table, and draw it with the strength of each edge."""
    from jaxnb import store
    from jaxnb.cli import tables
    from jaxnb.estimators.network import BayesNet
    from jaxnb.explain.network_text import edges_text
    from jaxnb.formats.networks.files import format_of
    from jaxnb.report.plots import Figure, save_figure
    from jaxnb.runtime.files import check_writable

    plot = plot or out.with_name(f"{out.name}.png")
    if plot.resolve() == out.resolve():
        raise ValueError("--plot and --out need different files")
    for path in (out, plot):
        check_writable(path, inputs=[table])
    rows, weight = tables.variables_table(table, reading, columns, weights)
    weighing: dict[str, Any] = {"sample_weight": weight, "weight_kind": weight_kind}
    net = BayesNet.learn(
        rows,
        method=method,
        penalty=penalty,
        required=_edges("--required", required),
        forbidden=_edges("--forbidden", forbidden),
        max_parents=max_parents,
        tiers=[[names] if names in rows.columns else _names(names, ",") for names in tier or ()],
        **weighing,
    )
    if format_of(out):
        net.write(out)
    else:
        store.save(net._named, out)
    notice(f"Saved the network to {out}")

    strengths = None
    if resamples:
        strengths = net.edge_strengths(rows, n_resamples=resamples, random_state=seed, **weighing)
    print(net.to_text())
    if (of_edges := net._of_edges(strengths)) and net.edges:
        print("", edges_text(net._named, of_edges), sep="\n")
    save_figure(net.plot(figure=Figure(), strengths=strengths), plot)
    notice(f"Drawn to {plot}")


def _names(text: str, separator: str) -> list[str]:
    return [name.strip() for name in text.split(separator)]


def _edges(flag: str, texts: list[str] | None) -> list[list[str]]:
    for text in texts or ():
        if text.count(">") != 1:
            raise ValueError(f"{flag} is written PARENT>CHILD, not {text!r}")
    return [_names(text, ">") for text in texts or ()]
