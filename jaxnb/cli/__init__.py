"""The `jaxnb` command. JAX and polars are imported only once a command needs them."""

import os
import signal
import sys
import warnings
from typing import Annotated, NoReturn

import typer

import jaxnb
from jaxnb.cli.compare import compare
from jaxnb.cli.evaluate import evaluate
from jaxnb.cli.example import example
from jaxnb.cli.fit import fit
from jaxnb.cli.groups import CommandWithGroups
from jaxnb.cli.learn import learn
from jaxnb.cli.predict import predict
from jaxnb.cli.query import query
from jaxnb.cli.show import show
from jaxnb.cli.spelling import as_flag
from jaxnb.cli.terminal import notice
from jaxnb.core.options.spelling import spelling

app = typer.Typer(
    help="Fit classifiers that you can read.", add_completion=False, rich_markup_mode=None
)
for command in (fit, compare, evaluate, predict, show, learn, query, example):
    app.command(cls=CommandWithGroups)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jaxnb {jaxnb.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def program() -> NoReturn:
    """`main`, as a process of its own."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a draft is removed
    main()


def main() -> NoReturn:
    """Run a command. A user's mistake ends it with one line on stderr."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.showwarning = _show_warning
    try:
        command = typer.main.get_command(app)
        with spelling(as_flag):
            status = command.main(sys.argv[1:] or ["--help"], "jaxnb", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except ValueError as error:
        _fail(error)
    except MemoryError:
        _fail("out of memory")
    except (KeyboardInterrupt, typer.Abort):
        _fail("interrupted", 130)
    sys.exit(status or 0)


def _fail(message: object, status: int = 1) -> NoReturn:
    notice(f"error: {message}")
    sys.exit(status)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    notice(f"warning: {message}")
