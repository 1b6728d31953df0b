"""Model files, whose format docs/model-files.md describes.

Saving goes from objects to records (`records`, as `versions` spells them out) and from there to
bytes (`container`). Loading goes back, with `migrations` between the two.
"""

from os import PathLike
from typing import TYPE_CHECKING

from jaxnb.models import registry
from jaxnb.models.base import Predictor
from jaxnb.store import container, migrations
from jaxnb.store.container import FORMAT, MOST_BYTES, Document
from jaxnb.store.records import RecordType, from_records, to_records
from jaxnb.store.versions import RECORDS, VERSION, predictor_record

if TYPE_CHECKING:  # so that loading a tree imports no other family
    from jaxnb.table.variables import NamedNetwork

__all__ = ["FORMAT", "MOST_BYTES", "VERSION", "load", "load_predictor", "record_types", "save"]


def save(model: "Predictor | NamedNetwork", path: str | PathLike[str]) -> None:
    """Write a model file, whole or not at all."""
    name = "network"
    if isinstance(model, Predictor):
        name = model.name
        model = model.for_keeping()
    content = to_records(model, record_types(name))
    container.write(Document(VERSION, content), path)


def load(path: str | PathLike[str]) -> "Predictor | NamedNetwork":
    """What a model file holds. One that is damaged, foreign or too new raises ValueError."""
    document = container.read(path, VERSION)
    with container.blaming(path):
        content = migrations.migrated(document, VERSION).content
        stored = from_records(content, record_types(content.name))
        stored.check()
    return stored


def load_predictor(path: str | PathLike[str]) -> Predictor:
    """`load`, for a caller that has something to predict."""
    stored = load(path)
    if not isinstance(stored, Predictor):
        raise ValueError(
            f"{path} holds a Bayesian network with no class to predict; try `jaxnb query`"
        )
    return stored


def record_types(name: str) -> dict[str, RecordType]:
    """The records that a file may hold, given the name of its outermost one.

    A family that `versions` does not list states its own, as `records` on its class in `models/`:
    under each record's name, a dict of the arguments of a `RecordType`.
    """
    if name not in registry.registered():
        return RECORDS
    outermost = predictor_record(registry.registered()[name].predictor)
    stated = registry.predictor_type(name).records
    own = {record: RecordType(**arguments) for record, arguments in stated.items()}
    return {name: outermost} | RECORDS | own
