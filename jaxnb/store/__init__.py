"""Model files, whose format docs/model-files.md describes.

Saving goes from objects to records (`records`, as `versions` spells them out) and from there to
bytes (`container`). Loading goes back, with `migrations` between the two.
"""

from os import PathLike
from typing import TYPE_CHECKING

from jaxnb.models import registry
from jaxnb.models.base import Classifier
from jaxnb.store import container, migrations
from jaxnb.store.container import FORMAT, MOST_BYTES, Document
from jaxnb.store.records import RecordType, from_records, to_records
from jaxnb.store.versions import RECORDS, VERSION, classifier_record

if TYPE_CHECKING:  # so that loading a tree imports no other family
    from jaxnb.table.variables import NamedNetwork

__all__ = ["FORMAT", "MOST_BYTES", "VERSION", "load", "load_classifier", "record_types", "save"]


def save(classifier: "Classifier | NamedNetwork", path: str | PathLike[str]) -> None:
    """Write a model file, whole or not at all."""
    name = "network"
    if isinstance(classifier, Classifier):
        name = classifier.name
        classifier = classifier.for_keeping()
    content = to_records(classifier, record_types(name))
    container.write(Document(VERSION, content), path)


def load(path: str | PathLike[str]) -> "Classifier | NamedNetwork":
    """What a model file holds. One that is damaged, foreign or too new raises ValueError."""
    document = container.read(path, VERSION)
    with container.blaming(path):
        content = migrations.migrated(document, VERSION).content
        stored = from_records(content, record_types(content.name))
        stored.check()
    return stored


def load_classifier(path: str | PathLike[str]) -> Classifier:
    """`load`, for a caller that has a class to predict."""
    stored = load(path)
    if not isinstance(stored, Classifier):
        raise ValueError(
            f"{path} holds a Bayesian network with no class to predict; try `jaxnb query`"
        )
    return stored


def record_types(name: str) -> dict[str, RecordType]:
    """The records that a file may hold, given the name of its outermost one.

    A family that `versions` does not list states its own, as `records` on its class in `models/`:
    under each record's name, a dict of the arguments of a `RecordType`.
    """
    if name not in registry.FAMILIES:
        return RECORDS
    outermost = classifier_record(registry.FAMILIES[name].classifier)
    stated = registry.classifier_type(name).records
    own = {record: RecordType(**arguments) for record, arguments in stated.items()}
    return {name: outermost} | RECORDS | own
