"""What the experiments share: their command line, the example tables, and printing."""

import argparse
import inspect
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jaxnb


def run(experiment: Callable[[Figure, bool], None]) -> None:
    """Call `experiment(figure, small)`, and save the figure under the script's name."""
    parser = argparse.ArgumentParser(description=experiment.__globals__["__doc__"])
    parser.add_argument("--small", action="store_true", help="few repeats, for a quick check")
    parser.add_argument(
        "--out", type=Path, default=Path("figures"), help="the folder for the figure"
    )
    arguments = parser.parse_args()
    figure = Figure(layout="constrained")
    experiment(figure, arguments.small)
    arguments.out.mkdir(parents=True, exist_ok=True)
    script = Path(inspect.getfile(experiment))
    path = arguments.out / f"{script.stem}.png"
    figure.savefig(path, dpi=130)
    print(f"Drew {path}")


def panels(figure: Figure, count: int, width: float = 4, **options: bool) -> list[Axes]:
    figure.set_size_inches(width * count, 3.4)
    return list(figure.subplots(1, count, squeeze=False, **options)[0])


def example(name: str) -> tuple[jaxnb.Schema, jaxnb.Dataset]:
    """The votes or the penguins."""
    table = jaxnb.read_table(files("jaxnb") / "data" / f"{name}.csv")
    return jaxnb.encode(table[:, :-1], table[:, -1])


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = pl.DataFrame([list(map(str, row)) for row in rows], heading, orient="row")
    style = {
        "tbl_formatting": "ASCII_MARKDOWN",
        "tbl_hide_column_data_types": True,
        "tbl_hide_dataframe_shape": True,
    }
    with pl.Config(**style, tbl_rows=-1, tbl_cols=-1, fmt_str_lengths=80, tbl_width_chars=160):
        print(table, end="\n\n")


def curves_beside_peer(figure: Figure, unit: str, ours: np.ndarray, peers: np.ndarray) -> None:
    """Draw the test accuracy of two growing ensembles, and print where they end."""
    (axes,) = panels(figure, 1, width=6)
    for name, accuracy in (("jaxnb", ours), ("scikit-learn", peers)):
        axes.plot(1 + np.arange(len(accuracy)), accuracy, label=name)
    axes.set(xlabel=unit, ylabel="Test accuracy")
    axes.legend()
    last = (len(ours), f"{ours[-1]:.1%}", f"{peers[-1]:.1%}")
    print_table([unit, "jaxnb", "scikit-learn"], [last])
