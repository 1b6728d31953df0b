"""The 1984 votes: how many columns to keep, what a prior is worth, and how far to prune."""

from dataclasses import replace
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from common import Figure, example, panels, print_table, run
from jaxtyping import Array, Float, Int, Key, PRNGKeyArray
from matplotlib.axes import Axes

from jaxnb import Dataset, naive_bayes, selection, tree


def error(
    family: ModuleType, model: naive_bayes.Model | tree.Model, data: Dataset
) -> Float[Array, ""]:
    predicted = family.predict_proba(model, data.x).argmax(1)
    return jnp.average(predicted != data.y, weights=data.weight)


def penalty_curve(axes: Axes, data: Dataset) -> None:
    masks = selection.fold_masks(jax.random.key(0), data.y, 10)
    found = naive_bayes.search_penalty(naive_bayes.Config(), data, masks)
    accuracy = found.hits.sum(1) / data.weight.sum()
    rows = zip(found.penalties, found.n_kept, accuracy, strict=True)
    print_table(
        ["λ", "Columns", "Held-out accuracy"],
        [(f"{penalty:.1f}", f"{n_kept:.0f}", f"{share:.1%}") for penalty, n_kept, share in rows],
    )
    axes.plot(found.penalties, accuracy, marker=".")
    chosen = float(found.best)
    axes.axvline(chosen, color="C3", linestyle="--", label=f"chosen λ = {chosen:.0f}")
    axes.legend(loc="center right")
    axes.set(title="Naive Bayes with MDL selection", xlabel="λ, nats", ylabel="Held-out accuracy")
    columns = axes.twinx()
    columns.set(ylabel="Columns kept (grey)")
    columns.plot(found.penalties, found.n_kept, color="grey")


def estimates(axes: Axes, data: Dataset, keys: Key[Array, " repeats"]) -> None:
    sizes = jnp.array([4, 8, 16, 32, 64, 128, 256])

    def held_out_error(
        config: naive_bayes.Config, key: PRNGKeyArray, size: Int[Array, ""]
    ) -> Float[Array, ""]:
        is_training = jax.random.permutation(key, len(data.y)) < size
        model = naive_bayes.fit(config, data.masked(is_training))
        return error(naive_bayes, model, data.masked(~is_training))

    for_each_size = jax.vmap(held_out_error, (None, None, 0))
    everywhere = jax.jit(jax.vmap(for_each_size, (None, 0, None)))
    rows = []
    for estimate in ("mle", "map", "bayes"):
        config = naive_bayes.Config(estimate, alpha=1.5, selection=None)
        errors = everywhere(config, keys, sizes).mean(0)
        rows.append((estimate, *(f"{one:.1%}" for one in errors)))
        axes.plot(sizes, errors, marker=".", label=estimate)
    print_table(["Error with α = 1.5, by training rows", *map(str, sizes)], rows)
    axes.set(title="Estimates", xlabel="Training rows", ylabel="Held-out error", xscale="log")
    axes.legend()


def pruning(axes: Axes, data: Dataset, keys: Key[Array, " repeats"]) -> None:
    sweeps = {
        "cost-complexity": jnp.geomspace(1e-4, 0.1, 20),
        "mdl": jnp.geomspace(0.01, 4, 20),
        "reduced-error": jnp.zeros(1),
    }

    def one_repeat(key: PRNGKeyArray) -> dict[str, Float[Array, "_penalties 3"]]:
        is_training = jax.random.permutation(key, len(data.y)) < 290
        training = data.masked(is_training)
        test = data.masked(~is_training)

        def figures(config: tree.Config, penalty: Float[Array, ""]) -> Float[Array, "3"]:
            model = tree.fit(replace(config, penalty=penalty), training, key)
            return jnp.array(
                [tree.n_leaves(model), error(tree, model, training), error(tree, model, test)]
            )

        return {
            rule: jax.vmap(figures, (None, 0))(tree.Config(prune=rule), penalties)
            for rule, penalties in sweeps.items()
        }

    rows = []
    results = jax.jit(jax.vmap(one_repeat))(keys)
    for colour, (rule, figures) in enumerate(results.items()):
        leaves, training, test = np.mean(figures, axis=0).T
        best = test.argmin()
        rows.append((rule, f"{leaves[best]:.1f}", f"{training[best]:.1%}", f"{test[best]:.1%}"))
        axes.plot(leaves, test, color=f"C{colour}", marker="o", markersize=3, label=rule)
        axes.plot(leaves, training, color=f"C{colour}", marker="x", markersize=3, linestyle=":")
    print_table(
        ["Pruning, at its best penalty", "Leaves", "Training error", "Held-out error"], rows
    )
    axes.set(title="Trees (dotted: training)", xlabel="Leaves", ylabel="Error")
    axes.legend()


def experiment(figure: Figure, small: bool) -> None:
    _, data = example("votes")
    keys = jax.random.split(jax.random.key(0), 2 if small else 100)
    first, second, third = panels(figure, 3, width=4.4)
    penalty_curve(first, data)
    estimates(second, data, keys)
    pruning(third, data, keys)


if __name__ == "__main__":
    run(experiment)
