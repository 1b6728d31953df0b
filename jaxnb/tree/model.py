"""A fitted tree, as flat arrays with one entry per node."""

from dataclasses import replace
from operator import itemgetter
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, UInt

from jaxnb.core.arithmetic import ratio
from jaxnb.core.conventions import kernel
from jaxnb.core.host import as_jax
from jaxnb.core.pytree import exportable, pytree, static

WORD_BITS = 32


@exportable
class Splits(NamedTuple):
    """Splits of the form `x ≤ threshold` on a numeric column, or `x ∈ yes_levels` on a nominal one.

    Attributes:
        column: −1 where there is no split.
        nominal: Whether it goes by the column's levels.
        threshold: Midway between `lower` and `upper`.
        lower: The greatest training value of the node that answers yes.
        upper: The least that answers no.
        yes_levels: A bit for each level that answers yes. None if no column is nominal.
        seen_levels: A bit for each level that can answer at all; or None, likewise.
        branches: The branch taken on a yes, and the one taken on a no.
        score: The gain of a primary split; the agreement of a surrogate.
        bits: What it takes to name the split among those that its node could make on the column.
        on_missing: Whether it asks instead if the value is missing. None if the tree never does.
        branch_of_level: In a multiway tree, what a primary split on a nominal column goes by; −1
            for a level that cannot answer. Surrogates are always binary. None in a binary tree.

    Example:
        The root's primary split:

        >>> splits = tree.fit(tree.Config(), data).nodes.splits
        >>> schema.names[splits.column[0, 0]], bool(splits.nominal[0, 0])
        ('flipper_length_mm', False)
    """

    column: Int[Array, "nodes splits"]
    nominal: Bool[Array, "nodes splits"]
    threshold: Float[Array, "nodes splits"]
    lower: Float[Array, "nodes splits"]
    upper: Float[Array, "nodes splits"]
    yes_levels: UInt[Array, "nodes splits words"] | None
    seen_levels: UInt[Array, "nodes splits words"] | None
    branches: Int[Array, "nodes splits 2"]
    score: Float[Array, "nodes splits"]
    bits: Float[Array, "nodes splits"]
    on_missing: Bool[Array, "nodes splits"] | None
    branch_of_level: Int[Array, "nodes 1 levels"] | None


@pytree
class Nodes:
    """Nodes in breadth-first order from the root, node 0. A node's children lie side by side.

    Attributes:
        counts: The training weight of each class.
        parent: The root is its own parent.
        depth: 0 at the root.
        first_child: Branch b leads to node `first_child + b`.
        n_children: 0 at a leaf, and at any node that is not in use.
        majority: The branch of a row that can answer none of the node's splits.
        in_use: False for a free entry, and for a node that was pruned away.
        splits: The primary split, and then its surrogates from the best down.
        shares: The class shares that each node predicts, if the tree is shrunk or monotonic.
        rows: The training rows of each class, if an estimator was given weights.
        values: What each node predicts, in a tree of real targets. It has one class.
        squared_errors: Of that node's mean, over its training rows and all targets.

    Example:
        >>> nodes = tree.fit(tree.Config(penalty=0.05), data).nodes
        >>> nodes.n_children[:5].tolist()
        [2, 2, 0, 0, 0]
    """

    counts: Float[Array, "nodes classes"]
    parent: Int[Array, " nodes"]
    depth: Int[Array, " nodes"]
    first_child: Int[Array, " nodes"]
    n_children: Int[Array, " nodes"]
    majority: Int[Array, " nodes"]
    in_use: Bool[Array, " nodes"]
    splits: Splits
    shares: Float[Array, "nodes classes"] | None = None
    rows: Float[Array, "nodes classes"] | None = None
    values: Float[Array, "nodes targets"] | None = None
    squared_errors: Float[Array, " nodes"] | None = None


@pytree
class Model:
    """A fitted tree.

    Attributes:
        nodes: The node table, which has a fixed size and so is partly empty.
        n_entries: How much of the table growing filled.
        overflowed: Whether growing stopped short because `Config.max_nodes` was reached.
        loss_matrix: As in the Config.
        n_columns: The width of the table that it was fitted on.
        shrinkage: That of `nodes.shares`, if the tree is shrunk.
        monotonic: +1, −1 or 0 for each column, if the tree is constrained.
        depth_bound: No path has more splits, if the Config set a small `max_depth`. Loops over the
            levels then have a fixed length.

    Example:
        >>> model = tree.fit(tree.Config(), data)
        >>> model.nodes.counts[0].tolist()
        [152.0, 68.0, 124.0]
    """

    nodes: Nodes
    n_entries: Int[Array, ""]
    overflowed: Bool[Array, ""]
    loss_matrix: Float[Array, "classes classes"] | None
    n_columns: int = static()
    shrinkage: Float[Array, ""] | None = None
    monotonic: Int[Array, " columns"] | None = None
    depth_bound: int | None = static(default=None)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Empty, unless this is a batch of trees from `vmap`."""
        return np.shape(self.n_entries)


def n_leaves(model: Annotated[Model, "*trees"]) -> Int[Array, "*trees"]:
    """The size of a tree.

    Args:
        model: A fitted tree, or a batch of them.

    Returns:
        Its number of leaves.

    Example:
        >>> int(tree.n_leaves(tree.fit(tree.Config(penalty=0.05), data)))
        3
    """
    return (model.nodes.in_use & (model.nodes.n_children == 0)).sum(-1)


def depth(model: Annotated[Model, "*trees"]) -> Int[Array, "*trees"]:
    """The depth of a tree.

    Args:
        model: A fitted tree, or a batch of them.

    Returns:
        The number of splits on its longest path.

    Example:
        >>> int(tree.depth(tree.fit(tree.Config(penalty=0.05), data)))
        2
    """
    return (model.nodes.depth * model.nodes.in_use).max(-1)


@jax.jit
@kernel
def feature_importances(model: Model) -> Float[Array, " columns"]:
    """How much each column serves a tree.

    Args:
        model: A fitted tree.

    Returns:
        Each column's share of the gain of the primary splits. Surrogates are not counted.

    Example:
        >>> shares = tree.feature_importances(tree.fit(tree.Config(), data))
        >>> schema.names[shares.argmax()]
        'flipper_length_mm'
    """
    splits = model.nodes.splits
    gain = jnp.where(model.nodes.n_children > 0, splits.score[:, 0], 0)
    by_column = jnp.zeros(model.n_columns, gain.dtype).at[splits.column[:, 0]].add(gain)
    return ratio(by_column, by_column.sum())


def compact(model: Annotated[Model, "*trees"]) -> Annotated[Model, "*trees"]:
    """Drop the free and pruned entries of the node table. Not for `jit`: shapes follow the tree.

    Args:
        model: A fitted tree, or a batch of them from `vmap`.

    Returns:
        The same tree in NumPy arrays, with only the nodes in use. In a batch, each tree has as
        many entries as the largest needs.

    Example:
        >>> tree.compact(tree.fit(tree.Config(penalty=0.05), data)).nodes.parent.tolist()
        [0, 0, 0, 1, 1]
    """
    if np.ndim(model.n_entries):
        return _compact_batch(jax.device_get(model))
    kept = np.flatnonzero(model.nodes.in_use)
    nodes = jax.tree.map(lambda array: np.asarray(array)[kept], model.nodes)
    is_split = nodes.n_children > 0
    nodes.splits.column[~is_split] = -1
    parent = np.searchsorted(kept, nodes.parent).astype(np.int32)
    first_child = np.searchsorted(kept, nodes.first_child).astype(np.int32)
    nodes = replace(nodes, parent=parent, first_child=first_child * is_split)
    n_entries = as_jax(np.int32(len(kept)))
    return jax.device_get(replace(model, nodes=nodes, n_entries=n_entries, depth_bound=None))


def _compact_batch(models: Annotated[Model, "trees"]) -> Annotated[Model, "trees"]:
    n_trees = np.shape(models.n_entries)[0]
    trees = [compact(jax.tree.map(itemgetter(number), models)) for number in range(n_trees)]

    def stacked(*arrays: np.ndarray) -> np.ndarray:
        shape = np.max([array.shape for array in arrays], axis=0).astype(int)
        batch = np.zeros((n_trees, *shape), arrays[0].dtype)
        for number, array in enumerate(arrays):
            batch[number, ...][tuple(map(slice, array.shape))] = array
        return batch

    compacted = jax.tree.map(stacked, *trees)
    compacted.nodes.splits.column[~compacted.nodes.in_use] = -1
    return compacted


def node_labels(model: Model) -> Int[Array, " nodes"]:
    return labels_of(in_proportion(model.nodes), model.loss_matrix)


def in_proportion(nodes: Nodes) -> Float[Array, "nodes classes"]:
    """The shares that each node predicts, up to a factor."""
    return nodes.counts if nodes.shares is None else nodes.shares


def shares_of(counts: Float[Array, "nodes classes"]) -> Float[Array, "nodes classes"]:
    """Equal shares where there are no rows at all."""
    counts = jnp.where(counts.any(1, keepdims=True), counts, 1)
    return counts / counts.sum(1, keepdims=True)


def labels_of(
    counts: Float[Array, "*nodes classes"], loss_matrix: Float[Array, "classes classes"] | None
) -> Int[Array, "*nodes"]:
    """The largest class; or, given a loss matrix, the one with the least expected loss."""
    if loss_matrix is None:
        return counts.argmax(-1)
    return (counts[..., None] * loss_matrix).sum(-2).argmin(-1)


def words_for(n_levels: tuple[int, ...]) -> int:
    """How many words hold a bit for each level of any column."""
    return -(-max(n_levels) // WORD_BITS)


def pack_levels(member: Bool[Array, " levels *batch"], words: int) -> UInt[Array, "*batch words"]:
    level = jax.lax.broadcasted_iota(jnp.uint32, member.shape, 0)
    bits = member.astype(jnp.uint32) << (level % WORD_BITS)
    padding = [(0, words * WORD_BITS - len(member))] + [(0, 0)] * (member.ndim - 1)
    by_word = jnp.pad(bits, padding).reshape(words, WORD_BITS, -1) if words > 1 else bits[None]
    packed = by_word.sum(1, dtype=jnp.uint32).reshape(words, *member.shape[1:])
    return jnp.moveaxis(packed, 0, -1)


def unpack_levels(
    words: UInt[Array, "*batch words"], n_levels: int
) -> Bool[Array, "*batch levels"]:
    bits = (words[..., None] >> np.arange(WORD_BITS, dtype=np.uint32)) & 1
    return bits.reshape(*words.shape[:-1], words.shape[-1] * WORD_BITS)[..., :n_levels] == 1


def with_a_branch_per_level(splits: Splits, n_levels: int) -> Splits:
    """The splits of a multiway tree. Each level that a node saw has its own branch."""
    assert splits.seen_levels is not None
    seen = unpack_levels(splits.seen_levels[:, :1], n_levels)
    branch = jnp.where(seen, seen.cumsum(-1) - 1, -1)
    return splits._replace(branch_of_level=branch.astype(jnp.int16))
