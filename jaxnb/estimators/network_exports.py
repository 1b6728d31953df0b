"""A Bayesian network with names as a file, as text and as a picture."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxnb.estimators.network_queries import Evidence, Likelihoods, Queries

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Strengths = Mapping[tuple[str, str], float] | None


class Exports(Queries):
    """The methods of a BayesNet that write it out. Each imports what only it needs."""

    def write(self, path: str | PathLike[str]) -> None:
        """Write a file that other programs read, whole or not at all.

        Args:
            path: Where to write. `.net` is Hugin's format, `.bifxml` or `.xml` is XMLBIF, and any
                other is BIF. A file that is there is replaced.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.write("lawn.bif")
            >>> jaxnb.BayesNet.read("lawn.bif").states
            {'rain': ('no', 'yes'), 'lawn': ('dry', 'wet')}
        """
        from jaxnb.formats.networks.files import write_network

        write_network(self._named, Path(path))

    def to_text(self, variable: str | None = None) -> str:
        """Describe the network as `jaxnb show` does, or one variable's table.

        Args:
            variable: Its name.

        Returns:
            Each variable with its states and parents; or the probabilities of this one.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> print(net.to_text("lawn"))
            P(lawn | rain)
            rain  lawn = dry  lawn = wet
            no        0.6667      0.3333
            yes       0.0000      1.0000
        """
        from jaxnb.explain import network_text

        if variable is None:
            return network_text.to_text(self._named)
        return network_text.table_text(self._named, self._named.number(variable))

    def to_dot(self, strengths: Strengths = None) -> str:
        """Write the graph for Graphviz.

        Args:
            strengths: From `edge_strengths`, to label each edge and set its width.

        Returns:
            A graph in the DOT language.

        Example:
            >>> "0 -> 1" in jaxnb.BayesNet.from_edges([("rain", "lawn")]).to_dot()
            True
        """
        from jaxnb.explain import network_text

        return network_text.to_dot(self._named, self._of_edges(strengths))

    def to_dict(self) -> dict[str, Any]:
        """Write the network as JSON values, which `from_dict` reads.

        Returns:
            Each variable's states, parents and table. A table has an axis for each parent, and
            last its own.

        Example:
            >>> table = {"rain": ["no", "no", "no", "yes"], "lawn": ["dry", "dry", "wet", "wet"]}
            >>> net = jaxnb.BayesNet.from_edges([("rain", "lawn")]).fit(table, estimate="mle")
            >>> net.to_dict()
            {...[0.75, 0.25]...}
        """
        from jaxnb.explain import network_text

        return network_text.to_dict(self._named)

    def plot(
        self,
        evidence: Evidence = None,
        figure: "Figure | None" = None,
        *,
        likelihoods: Likelihoods = None,
        method: str = "exact",
        strengths: Strengths = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the graph.

        Args:
            evidence: If given, even as `{}`, each variable shows its posterior.
            figure: What to draw on; by default a new figure of pyplot.
            likelihoods: Soft evidence, as for `query`.
            method: As for `query`.
            strengths: From `edge_strengths`, to set each edge's width.
            ax: Axes to draw in, in place of a whole figure.

        Returns:
            The figure.

        Example:
            >>> from matplotlib.figure import Figure
            >>> jaxnb.BayesNet.from_edges([("rain", "lawn")]).plot(figure=Figure())
            <Figure ...>
        """
        from jaxnb.report import plots
        from jaxnb.report.network_drawing import draw_network

        with plots.surface_for(figure, ax) as surface:
            posteriors = None
            if evidence is not None or likelihoods is not None:
                posteriors = self.query(evidence, likelihoods=likelihoods, method=method)
            observed = [*(evidence or ()), *(likelihoods or ())]
            draw_network(
                surface, self._named, posteriors, observed, None, self._of_edges(strengths)
            )
            return plots.figure_of(surface)

    def _repr_html_(self) -> str:
        from jaxnb.report.page import network_fragment

        return network_fragment(self._named)

    def _of_edges(self, strengths: Strengths) -> dict[tuple[int, int], float] | None:
        """The strength of each edge, whichever way it pointed in the resamples."""
        if strengths is None:
            return None
        pairs = zip(self._named.graph.edges, self.edges, strict=True)
        return {edge: strengths.get(ends, 0) + strengths.get(ends[::-1], 0) for edge, ends in pairs}
