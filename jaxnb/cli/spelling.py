"""How a command's messages name an option: by its flag."""

import shlex

from jaxnb.core.options.spelling import NO_VALUE

_OPPOSITES = {"day_first": "--month-first"}


def as_flag(name: str, value: object = NO_VALUE) -> str:
    """What to type to give the option this value, such as `--header 0` or `--month-first`."""
    flag = "--" + name.removeprefix("--").replace("_", "-")
    if value is NO_VALUE or value is True:
        return flag
    if value is False:
        return _OPPOSITES.get(name, "--no-" + flag.removeprefix("--"))
    if isinstance(value, list | tuple):
        return " ".join(as_flag(name, item) for item in value) or flag
    word = "none" if value is None else shlex.quote(str(value))
    return f"{flag} {word}"
