"""The flags of the models, made from the declarations of their options."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jaxnb.cli.groups import Flags, flag
from jaxnb.cli.spelling import as_flag
from jaxnb.models.registry import FAMILIES, predictor_type

if TYPE_CHECKING:
    from jaxnb.core.options.declarations import Option


def common_flags() -> dict[str, object]:
    """For the options that every family has."""
    from jaxnb.models.options import COMMON

    return {name: _flag(name, {"": option}) for name, option in COMMON.items() if option.flag}


def comparing_flags() -> dict[str, object]:
    from jaxnb.models.options import SCORING

    meaning = f"{SCORING.meaning} It also ranks the models."
    return {"scoring": _flag("scoring", {"": SCORING._replace(meaning=meaning)})} | common_flags()


def family_flags() -> dict[str, object]:
    """For the options of any family. Families that share a name share its flag."""
    by_name: dict[str, dict[str, Option]] = {}
    for family in FAMILIES.values():
        for name, option in offered(family.name).items():
            by_name.setdefault(name, {})[family.title] = option
    own = {name: _flag(name, by_title) for name, by_title in by_name.items()}
    common = common_flags()
    return common | {name: one for name, one in own.items() if name not in common}


def offered(family: str) -> "dict[str, Option]":
    """The options that `fit` takes for a family. It measures all, by `cv` and `scoring`."""
    from jaxnb.models.options import CV, SCORING

    declared = predictor_type(family).declared()
    declared.setdefault("cv", CV._replace(default=5, meaning="The folds that measure the model."))
    if family in FAMILIES:
        declared.setdefault("scoring", SCORING)
    return {name: option for name, option in declared.items() if option.flag}


def parsed(flags: Flags, declared: "Mapping[str, Option]") -> dict[str, Any]:
    """The flags as the estimator's options, checked."""
    options = {}
    for name, given in flags.items():
        check = declared[name].check
        options[name] = check.parsed(given) if isinstance(given, str) else given
        check.checked(name, options[name])
    return options


def _flag(name: str, by_title: "Mapping[str, Option]") -> object:
    titles_of: dict[str, list[str]] = {}
    for title, option in by_title.items():
        titles_of.setdefault(_help(option), []).append(title)
    parts = [
        f"{', '.join(titles)}: {text}" if any(titles) else text
        for text, titles in titles_of.items()
    ]
    kinds = {option.check.flag_type() for option in by_title.values()}
    kind = kinds.pop() if len(kinds) == 1 else str
    # What is off by default needs no --no-... form.
    is_off = all(option.default is False for option in by_title.values())
    names = [as_flag(name)] if is_off else []
    return flag(kind, " ".join(parts), *names)


def _help(option: "Option") -> str:
    from jaxnb.core.options.declarations import shown

    sentences = [option.meaning, option.check.syntax]
    default = option.default
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    if default is not None and default is not False:
        sentences.append(f"[default: {shown(default)}]")
    return " ".join(filter(None, sentences)).replace('"', "")
