"""Pruning. Each rule gives a node one cost as a leaf and another as a split.

One bottom-up pass then finds the cheapest subtree, for one penalty or for many at once.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxnb.core.conventions import formula, kernel
from jaxnb.core.dataset import Dataset
from jaxnb.core.pytree import pytree, static
from jaxnb.core.statistics import information
from jaxnb.kernels.batching import in_groups
from jaxnb.kernels.gathers import take
from jaxnb.kernels.precision import as_real, real
from jaxnb.kernels.scans import total
from jaxnb.tree.config import WITH_PENALTY, Config
from jaxnb.tree.criterion import entropy
from jaxnb.tree.model import Model, labels_of
from jaxnb.tree.paths import along_paths, bytes_of_a_pass, passing_counts, upwards
from jaxnb.tree.prune.shrinkage import shares_with

_SUMS_AT_ONCE = 2**25  # nodes × penalties
_BYTES_OF_A_SUM = 16
_TIE = 1e-6  # costs this close differ only by rounding errors, and the smaller tree wins


class Costs(NamedTuple):
    """Of some nodes, under each penalty. The cost as a split leaves out that of the children."""

    as_leaf: Float[Array, "nodes penalties"]
    as_split: Float[Array, "nodes penalties"]


@pytree
class PruningRule:
    """A rule for pruning, with the true size of the table, which description lengths depend on."""

    n_columns: ArrayLike
    n_classes: ArrayLike
    name: str | None = static()
    by: str = static(default="errors")

    @classmethod
    def for_table(cls, config: Config, data: Dataset) -> "PruningRule":
        return cls(data.extent.n_columns, data.extent.n_classes, config.prune, config.prune_by)

    @classmethod
    def for_model(cls, name: str | None, model: Model, by: str = "errors") -> "PruningRule":
        return cls(model.n_columns, model.nodes.counts.shape[1], name, by)

    def costs_in(self, model: Model) -> Partial:
        """A function of some of the tree's nodes, and of the penalties."""
        if self.name == "cost-complexity":
            losses = losses_as_leaves(model, self.by)
            return Partial(_errors_and_leaves, losses, model.nodes.counts[0].sum())
        if self.name == "mdl":
            return Partial(_bits, self, model)
        return Partial(_keep_every_split)


def _bits(
    rule: PruningRule, model: Model, node: Int[Array, " nodes"], penalty: Float[Array, " penalties"]
) -> Costs:
    counts = take(model.nodes.counts, node)
    weight = total(counts.T)
    label_bits = weight * entropy(counts.T)
    share_bits = (rule.n_classes - 1) / 2 * jnp.log2(jnp.maximum(weight, 1))
    column_bits = jnp.log2(as_real(rule.n_columns))
    split_bits = column_bits + take(model.nodes.splits.bits, node, 0)
    as_leaf = label_bits[:, None] + penalty * (1 + share_bits[:, None])
    return Costs(as_leaf, penalty * (1 + split_bits[:, None]))


def _errors_and_leaves(
    errors: Float[Array, " all_nodes"],
    weight: Float[Array, ""],
    node: Int[Array, " nodes"],
    penalty: Float[Array, " penalties"],
) -> Costs:
    as_leaf = take(errors, node)[:, None] + penalty * weight
    return Costs(as_leaf, jnp.zeros_like(as_leaf))


def _keep_every_split(node: Int[Array, " nodes"], penalty: Float[Array, " penalties"]) -> Costs:
    one = jnp.ones((len(node), len(penalty)), real())
    return Costs(one, one - jnp.inf)


def losses_as_leaves(model: Model, by: str) -> Float[Array, " nodes"]:
    """Each node's errors or log-loss on its training rows, before any shrinkage."""
    if model.nodes.squared_errors is not None:
        return model.nodes.squared_errors
    if by == "log-loss":
        return model.nodes.counts.sum(1) * information.entropy(model.nodes.counts.T)
    return losses_of(model, _labels(model), model.nodes.counts)


def _labels(model: Model) -> Int[Array, " nodes"]:
    return labels_of(shares_with(model, None), model.loss_matrix)


@jax.jit
@kernel
def prune(config: Config, model: Model, validation: Dataset | None = None) -> Model:
    """Prune a grown tree. It can be vmapped over penalties.

    Args:
        config: Its `prune` is the rule, and its `penalty` what a leaf or a bit costs.
        model: A fitted tree.
        validation: Held-out rows, which only reduced-error pruning needs.

    Returns:
        The subtree that costs least, and the smaller one on a tie.

    Example:
        >>> grown = tree.fit(tree.Config(), data)
        >>> int(tree.n_leaves(tree.prune(tree.Config(penalty=0.2), grown)))
        2
    """
    if model.nodes.values is not None and config.prune not in ("cost-complexity", None):
        raise ValueError(f"a tree of real targets cannot be pruned by {config.prune!r}")
    if config.prune != "reduced-error":
        rule = PruningRule.for_model(config.prune, model, config.prune_by)
        return with_penalty(rule, model, config.penalty)
    if validation is None:
        raise ValueError("reduced-error pruning needs validation rows")
    return with_least_error(model, validation)


@formula
def description_length(model: Model, penalty: ArrayLike = 1.0) -> Float[Array, ""]:
    """What pruning by minimum description length minimises.

    Args:
        model: A fitted tree.
        penalty: The factor on the bits of the tree itself.

    Returns:
        −log2 P(training labels | tree) + penalty · |tree|, in bits.

    Example:
        >>> root = tree.fit(tree.Config(penalty=1), data)
        >>> round(float(tree.description_length(root, 0) / tree.entropy([152, 68, 124])))
        344
    """
    nodes = model.nodes
    penalties = as_real(penalty)[None]
    costs = PruningRule.for_model("mdl", model).costs_in(model)(
        jnp.arange(len(nodes.parent)), penalties
    )
    own = jnp.where(nodes.n_children > 0, costs.as_split[:, 0], costs.as_leaf[:, 0])
    return jnp.where(nodes.in_use, own, 0).sum()


def with_penalty(rule: PruningRule, model: Model, penalty: ArrayLike) -> Model:
    """The cheapest subtree."""
    if rule.name not in WITH_PENALTY:
        return model
    penalties = as_real(penalty)[None]
    return _cheapest(model, rule.costs_in(model), penalties)


def with_least_error(model: Model, validation: Dataset) -> Model:
    """The subtree that does best on held-out rows."""
    held_out = passing_counts(model, validation)
    errors = losses_of(model, _labels(model), held_out)
    no_penalty = jnp.zeros(1, real())
    return _cheapest(model, Partial(_errors_and_leaves, errors, no_penalty[0]), no_penalty)


def losses_of(
    model: Model, label: Int[Array, " nodes"], counts: Float[Array, "nodes classes"]
) -> Float[Array, " nodes"]:
    """What each label costs on rows with these counts."""
    if model.loss_matrix is None:
        return jnp.where(jnp.arange(counts.shape[1]) == label[:, None], 0, counts).sum(1)
    return (counts * take(model.loss_matrix.T, label)).sum(1)


class Spans(NamedTuple):
    """A node is a leaf of the cheapest subtree for penalties from `low` to just below `high`."""

    low: Float[Array, " nodes"]
    high: Float[Array, " nodes"]

    def n_leaves(self, penalties: Float[Array, " penalties"]) -> Int[Array, " penalties"]:
        return ((self.low[:, None] <= penalties) & (penalties < self.high[:, None])).sum(0)


def spans_of(rule: PruningRule, model: Model, penalties: Float[Array, " penalties"]) -> Spans:
    return _spans(model, rule.costs_in(model), penalties)


def _spans(model: Model, costs_of: Partial, penalties: Float[Array, " penalties"]) -> Spans:
    def n_bytes(model: Model, costs_of: Partial, penalties: Array) -> int:
        n_sums = min(len(model.nodes.parent) * len(penalties), _SUMS_AT_ONCE)
        return bytes_of_a_pass(model) + _BYTES_OF_A_SUM * n_sums

    return in_groups(_find_spans, model, costs_of, penalties, n_bytes=n_bytes)


def _find_spans(model: Model, costs_of: Partial, penalties: Float[Array, " penalties"]) -> Spans:
    """One pass up the tree finds the least penalty that prunes each split.

    A split that one penalty prunes is pruned by every greater one too.
    """
    nodes = model.nodes

    def least_that_prunes(penalties: Float[Array, " some"]) -> Float[Array, " nodes"]:
        def visit(node: Array, below: Array) -> tuple[Array, Array]:
            costs = costs_of(node, penalties)
            is_split = take(nodes.n_children, node)[:, None] > 0
            as_subtree = jnp.where(is_split, costs.as_split + below, jnp.inf)
            is_kept = as_subtree < costs.as_leaf * (1 - _TIE)
            least = jnp.where(is_kept, jnp.inf, penalties).min(1)
            return jnp.minimum(costs.as_leaf, as_subtree), least

        return upwards(model, visit, len(penalties), jnp.zeros(len(nodes.parent), real()))

    together = max(1, _SUMS_AT_ONCE // len(nodes.parent))
    if together >= len(penalties):
        low = least_that_prunes(penalties)
    else:
        groups = jnp.pad(penalties, (0, -len(penalties) % together), "edge").reshape(-1, together)
        low = lax.map(least_that_prunes, groups).min(0)
    of_parent = jnp.where(jnp.arange(len(low)) == 0, jnp.inf, take(low, nodes.parent))
    high = along_paths(jnp.minimum, of_parent, nodes.parent)
    return Spans(low, jnp.where(nodes.in_use, high, -jnp.inf))


def _cheapest(model: Model, costs_of: Partial, penalty: Float[Array, " 1"]) -> Model:
    penalty = lax.stop_gradient(penalty)
    return cut_back(model, _spans(model, costs_of, penalty), penalty[0])


def cut_back(model: Model, spans: Spans, penalty: Float[Array, ""]) -> Model:
    """The cheapest subtree, for one of the penalties that the spans were found for."""
    in_use = penalty < spans.high
    n_children = model.nodes.n_children * (in_use & (penalty < spans.low))
    return replace(model, nodes=replace(model.nodes, in_use=in_use, n_children=n_children))
