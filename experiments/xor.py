"""Which models can learn XOR? Their decision regions, from its four points."""

import jax
import jax.numpy as jnp
from common import Figure, panels, print_table, run

from jaxnb import Dataset, mlp, naive_bayes, tree


def experiment(figure: Figure, small: bool) -> None:
    data = Dataset.from_arrays([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], n_classes=2)
    key = jax.random.key(0)
    network = {"activation": "tanh", "protocol": "batch", "max_epochs": 1000}
    grown = tree.fit(tree.Config(prune=None), data)
    # Without the point (1, 0), the right subtree corrects nothing, and so is pruned.
    pruned = tree.prune(tree.Config(prune="reduced-error"), grown, data.masked(jnp.arange(4) != 2))
    gaussian = naive_bayes.Config(numeric="gaussian", selection=None)
    # On all four points the best linear network has no weights at all, and so no boundary.
    linear = mlp.fit(mlp.Config((), **network), data.masked(jnp.arange(4) != 3), key)
    models = {
        "naive Bayes": (naive_bayes, naive_bayes.fit(gaussian, data)),
        "two-layer network": (mlp, linear),
        "three-layer network": (mlp, mlp.fit(mlp.Config((4,), **network), data, key)),
        "full tree": (tree, grown),
        "one subtree pruned": (tree, pruned),
    }

    side = jnp.linspace(-0.5, 1.5, 20 if small else 300)
    plane = jnp.stack(jnp.meshgrid(side, side), axis=-1).reshape(-1, 2)
    colours = {"cmap": "RdBu", "vmin": 0, "vmax": 1}
    rows = []
    for axes, name in zip(panels(figure, len(models), width=3), models, strict=True):
        family, model = models[name]
        classes = family.predict_proba(model, plane).argmax(1).reshape(len(side), -1)
        shares = family.predict_proba(model, data.x)
        is_right = shares.argmax(1) == data.y
        n_tied = (abs(shares[:, 0] - 0.5) <= 0.01).sum()
        rows.append((name, f"{is_right.sum()} of 4", f"{n_tied} of 4"))
        axes.pcolormesh(side, side, 0.3 + 0.4 * classes, **colours)
        if classes.any():
            axes.contour(side, side, classes, [0.5], colors="black", linewidths=1.5)
        axes.scatter(*data.x.T, c=data.y, s=160, edgecolors="white", **colours)
        axes.scatter(*data.x[~is_right].T, marker="x", color="white")
        title = f"{name}: {is_right.sum()} of 4"
        axes.set(title=title, aspect="equal", xticks=[0, 1], yticks=[0, 1])
    figure.set_figheight(3.9)
    figure.supxlabel("The class that is predicted; a tie goes to red. Crosses mark mistakes.")
    print_table(["Model", "Right", "Tied"], rows)


if __name__ == "__main__":
    run(experiment)
