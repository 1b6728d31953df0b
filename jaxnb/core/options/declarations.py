"""Each option is declared once: its default, its check and its meaning.

The checks of a Config, its docstring, the estimator's docstring and the commands' flags all follow
from these declarations.
"""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from math import inf
from numbers import Real
from typing import Any, NamedTuple, dataclass_transform

import jax
import numpy as np

from jaxnb.core.options.checks import alternatives, check_choice, check_integer, check_number
from jaxnb.core.options.spelling import spelt
from jaxnb.core.pytree import registered, traced_fields


class Check:
    """The values that an option takes, in Python and as the text of a flag. This one takes any.

    Attributes:
        syntax: How a flag's text is written, where the option's meaning does not say.
    """

    syntax = ""

    def checked(self, name: str, value: Any) -> Any:
        """The value in the form that a Config keeps; ValueError if it is not allowed."""
        return value

    def flag_type(self) -> object:
        """What the command line turns a flag's text into, before `parsed` has its turn."""
        return str

    def parsed(self, text: str) -> object:
        """The value that a flag's text stands for: a number, None, or else the word itself."""
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
        return None if text.lower() == "none" else text


@dataclasses.dataclass(frozen=True)
class Choice(Check):
    """One of a few words, among which may be None."""

    choices: Collection[str | None]

    def checked(self, name: str, value: Any) -> Any:
        check_choice(name, value, self.choices)
        return value


@dataclasses.dataclass(frozen=True)
class Integer(Check):
    """A whole number within bounds, or one of `also`."""

    least: int
    most: float = inf
    also: tuple[str | None, ...] = ()

    def checked(self, name: str, value: Any) -> Any:
        check_integer(name, value, self.least, self.most, self.also)
        return int(value) if isinstance(value, np.integer) else value  # NumPy's would overflow

    def flag_type(self) -> object:
        return str if any(self.also) else int


@dataclasses.dataclass(frozen=True)
class Number(Check):
    """A finite number within bounds, an array, or one of `also`."""

    least: float = 0
    most: float = inf
    also: tuple[str | None, ...] = ()

    def checked(self, name: str, value: Any) -> Any:
        check_number(name, value, self.least, self.most, self.also)
        return value

    def flag_type(self) -> object:
        return str if any(self.also) else float


@dataclasses.dataclass(frozen=True)
class Switch(Check):
    """True, False, or one of `also`."""

    also: tuple[str | None, ...] = ()

    def checked(self, name: str, value: Any) -> Any:
        allowed = (True, False, *self.also)
        if np.ndim(value) or value not in allowed:
            raise ValueError(f"{spelt(name)} must be {alternatives(allowed)}, not {value!r}")
        return value

    def flag_type(self) -> object:
        return bool


@dataclasses.dataclass(frozen=True)
class OrFunction(Check):
    """What another check allows, or in Python a function."""

    otherwise: Check

    def checked(self, name: str, value: Any) -> Any:
        return value if callable(value) else self.otherwise.checked(name, value)

    def flag_type(self) -> object:
        return self.otherwise.flag_type()


@dataclasses.dataclass(frozen=True)
class TraceableInteger(Integer):
    """Or an array of them, for `vmap`. A Python number is static, and so may shape the Model."""

    def checked(self, name: str, value: Any) -> Any:
        if isinstance(value, jax.Array | np.ndarray) and np.issubdtype(value.dtype, np.integer):
            return value
        return super().checked(name, value)

    @staticmethod
    def is_static(value: object) -> bool:
        return isinstance(value, int | None)


class Option(NamedTuple):
    """The declaration of an option.

    Attributes:
        meaning: A sentence or two, for docstrings and for `--help`.
        flag: Whether the commands offer it.
    """

    default: Any
    check: Check
    meaning: str
    flag: bool = True


def option(
    default: object,
    check: Check,
    meaning: str,
    *,
    static: bool | Callable[[object], bool] = False,
    flag: bool = True,
) -> Any:
    """A field of a Config. A static one shapes the compiled program; any other is traced.

    `static` may be a test, for a field that is static only with some values.
    """
    metadata = {"option": Option(default, check, meaning, flag), "static": static}
    return dataclasses.field(default=default, metadata=metadata)


def options_of(config: Any) -> dict[str, Option]:
    """The declarations of a Config, or of its class."""
    return {field.name: field.metadata["option"] for field in dataclasses.fields(config)}


@dataclass_transform(frozen_default=True)
class Options:
    """The base of every Config: a frozen dataclass and a pytree, whose fields are `option`s."""

    def __init_subclass__(cls) -> None:
        registered(dataclasses.dataclass(frozen=True)(cls))
        cls.__doc__ = with_arguments(cls.__doc__, options_of(cls))

    def __post_init__(self) -> None:
        traced = traced_fields(self)
        for name, declared in options_of(self).items():
            value = declared.check.checked(name, getattr(self, name))
            if (
                name in traced
                and isinstance(value, Real)
                and not isinstance(declared.check, Integer)
            ):
                value = float(value)  # so that 2, 2.0 and np.float32(2) share one trace
            object.__setattr__(self, name, value)

    def _overruled(self) -> dict[str, str]:
        """The traced options that have no effect, each with the option that leaves it none."""
        return {}


def with_arguments(docstring: str | None, options: Mapping[str, Option]) -> str:
    """The docstring with an `Args:` section that describes every option."""
    entries = {
        name: f"{declared.meaning} Default: {shown(declared.default)}."
        for name, declared in options.items()
    }
    return with_section(docstring, "Args", entries)


def with_section(docstring: str | None, title: str, entries: Mapping[str, str]) -> str:
    """The docstring with these entries under `title`, ahead of those that it has there."""
    text = inspect.cleandoc(docstring or "") + "\n"
    lines = (
        textwrap.fill(
            f"{name}: {entry}",
            96,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
            break_on_hyphens=False,
        )
        for name, entry in entries.items()
    )
    heading = f"\n{title}:\n"
    section = heading + "\n".join(lines) + "\n"
    if heading in text:
        return text.replace(heading, section, 1)
    following = re.search(r"\n(Attributes|Example):\n|\Z", text)
    assert following is not None
    return text[: following.start()] + section + text[following.start() :]


def shown(default: object) -> str:
    """A default, as it reads in a sentence."""
    return f"{default:.3g}" if isinstance(default, float) else alternatives([default])
