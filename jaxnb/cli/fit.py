"""`jaxnb fit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from jaxnb.cli.terminal import notice

if TYPE_CHECKING:
    from jaxnb.classifier.base import Classifier


def fit(
    context: typer.Context,
    table: Annotated[Path, typer.Argument(help="A CSV file with a header.")],
    target: Annotated[str, Option(help="The column to predict.", metavar="COLUMN")],
    model: Annotated[
        Literal["tree", "naive-bayes", "mlp", "bayes-net"], Option(help="The family of the model.")
    ] = "tree",
    out: Annotated[Path | None, Option(help="Save the model to this file.")] = None,
    categorical: Annotated[
        list[str] | None, Option(help="A column of numbers that stand for categories; repeatable.", metavar="COLUMN")
    ] = None,
    class_weight: Annotated[Literal["balanced"] | None, Option(help="Give every class the same weight.")] = None,
    random_state: Annotated[int | None, Option(help="The seed. [default: 0]")] = None,
    penalty: Annotated[str | None, Option(help="A number, or cv to choose it on folds. [default: cv]")] = None,
    cv: Annotated[int | None, Option(help="The number of folds. [default: 10]")] = None,
    criterion: Annotated[
        str | None, Option(help="Tree: gini, entropy, variance, misclassification, gain-ratio.")
    ] = None,
    prune: Annotated[str | None, Option(help="Tree: cost-complexity, mdl, reduced-error or none.")] = None,
    splits: Annotated[str | None, Option(help="Tree: binary, or multiway for a branch per level.")] = None,
    one_standard_error: Annotated[
        bool | None, Option("--one-standard-error", help="Tree: the smallest that is nearly as accurate as the best.")
    ] = None,
    merge_leaves: Annotated[bool | None, Option("--merge-leaves", help="Tree: merge leaves with one label.")] = None,
    significance: Annotated[float | None, Option(help="Tree: split only if the χ² p-value is below this.")] = None,
    missing: Annotated[str | None, Option(help="Tree: surrogate, or informative to ask about holes.")] = None,
    loss_matrix: Annotated[str | None, Option(help="Tree: a row per true class, in sorted order, as 0,1;5,0.")] = None,
    max_depth: Annotated[int | None, Option(help="Tree: the most questions on a path.")] = None,
    min_samples_split: Annotated[float | None, Option(help="Tree: the fewest rows in a node that is split.")] = None,
    min_samples_leaf: Annotated[float | None, Option(help="Tree: the fewest rows in a leaf.")] = None,
    min_impurity: Annotated[float | None, Option(help="Tree: split only nodes more impure than this.")] = None,
    min_gain: Annotated[float | None, Option(help="Tree: the least gain of a question.")] = None,
    max_surrogates: Annotated[int | None, Option(help="Tree: stand-in questions per node. [default: 5]")] = None,
    max_bins: Annotated[str | None, Option(help="Tree: auto, a number, or none for exact thresholds.")] = None,
    estimate: Annotated[str | None, Option(help="Naive Bayes, Bayes net: bayes, map or mle.")] = None,
    alpha: Annotated[float | None, Option(help="Naive Bayes, Bayes net: the prior. [default: 1]")] = None,
    numeric: Annotated[str | None, Option(help="Naive Bayes: discretize or gaussian.")] = None,
    selection: Annotated[str | None, Option(help="Naive Bayes: mdl, forward, average or none.")] = None,
    hidden_layer_sizes: Annotated[str | None, Option(help="MLP: such as 64,32, or none. [default: 128]")] = None,
    activation: Annotated[str | None, Option(help="MLP: relu, tanh or sigmoid.")] = None,
    loss: Annotated[str | None, Option(help="MLP: cross-entropy or squared.")] = None,
    protocol: Annotated[str | None, Option(help="MLP: minibatch, stochastic, batch or online.")] = None,
    optimizer: Annotated[str | None, Option(help="MLP: adam or sgd.")] = None,
    learning_rate: Annotated[float | None, Option(help="MLP: by default, one that suits the optimizer.")] = None,
    momentum: Annotated[float | None, Option(help="MLP: for sgd. [default: 0]")] = None,
    weight_decay: Annotated[float | None, Option(help="MLP: the pull of each weight to zero.")] = None,
    batch_size: Annotated[str | None, Option(help="MLP: auto or a number.")] = None,
    max_epochs: Annotated[int | None, Option(help="MLP: the most passes over the rows. [default: 200]")] = None,
    early_stopping: Annotated[bool | None, Option(help="MLP: by default, from 1,000 rows.", show_default=False)] = None,
    validation_fraction: Annotated[float | None, Option(help="The share of the rows that is held out.")] = None,
    patience: Annotated[int | None, Option(help="MLP: stop after this many epochs without gain.")] = None,
    structure: Annotated[str | None, Option(help="Bayes net: tan, hill-climb, or edges such as a>b,a>c.")] = None,
) -> None:
    """Fit a model, and print it with its cross-validated accuracy."""
    from jaxnb import store
    from jaxnb.classifier.families import classifier_type
    from jaxnb.cli.cache import use_compilation_cache
    from jaxnb.core.checks import suggestion
    from jaxnb.files import check_writable
    from jaxnb.table.read import read_table

    if out:
        check_writable(out, inputs=[table])
    frame = read_table(table)
    if target not in frame.columns:
        raise ValueError(f"{table} has no column {target!r}; {suggestion(target, frame.columns)}")
    if frame.width == 1:
        raise ValueError(f"{table} has no column besides {target!r} to predict it from")
    use_compilation_cache()
    fitted = classifier_type(model).fit(
        frame.drop(target), frame[target], validate=True, **_model_options(context.params)
    )
    if out:
        store.save(fitted, out)
    print(fitted.to_text(), _summary(fitted), sep="\n\n")
    if out:
        notice(f"Saved to {out}")


def _model_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the estimator's options."""
    others = ("table", "target", "model", "out")
    given = {name: value for name, value in flags.items() if name not in others and value not in (None, (), [])}
    options = {name: _parsed(value) for name, value in given.items()}
    if "hidden_layer_sizes" in given:
        sizes = map(_parsed, given["hidden_layer_sizes"].replace(",", " ").split())
        options["hidden_layer_sizes"] = tuple(size for size in sizes if size)
    if "loss_matrix" in given:
        options["loss_matrix"] = [list(map(_parsed, row.split(","))) for row in given["loss_matrix"].split(";")]
    if ">" in given.get("structure", ""):
        options["structure"] = [[end.strip() for end in edge.split(">")] for edge in given["structure"].split(",")]
    return options


def _parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    for parse in (int, float):
        try:
            return parse(value)
        except ValueError:
            pass
    return None if value.lower() == "none" else value


def _summary(fitted: "Classifier") -> str:
    if not (tuning := fitted.tuning):
        return "Too few rows to cross-validate."
    scores = tuning.scores[best := tuning.best]
    if len(scores) == 1:
        return f"Accuracy on a held-out fifth of the rows: {scores[0]:.1%}"
    chosen = (
        f"Penalty {fitted.penalty:.3g}, the best of {len(tuning.penalties)} tried.\n" if len(tuning.hits) > 1 else ""
    )
    return (
        f"{chosen}Cross-validated accuracy: {tuning.accuracy[best]:.1%} ± {scores.std():.1%} over {len(scores)} folds"
    )
