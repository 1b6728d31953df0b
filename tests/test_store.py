import datetime as dt
import json
import os
import re
import subprocess
import sys
import zipfile
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

import jaxnb
from jaxnb import store
from jaxnb.models import registry
from jaxnb.models.base import Classifier
from jaxnb.store import container, migrations
from jaxnb.store.container import Document, Record
from jaxnb.store.records import RecordType, from_records, to_records

X = np.array([[2**62], [2**62 + 2]])


def fitted(labels=("a", "b")):
    return jaxnb.TreeClassifier(prune=None).fit(X, labels)


@pytest.fixture
def saved(tmp_path):
    jaxnb.save(fitted(), tmp_path / "model.jaxnb")
    return tmp_path / "model.jaxnb"


@pytest.mark.parametrize(
    "labels", [["é\0x", "b"], [False, True], [1, "1"], [dt.date(2024, 1, 1), dt.date(2024, 1, 2)]]
)
def test_labels_and_exact_thresholds_survive(labels, tmp_path):
    jaxnb.save(fitted(labels), tmp_path / "m")
    assert jaxnb.load(tmp_path / "m").predict([[2**62 + 1], [2**62 + 2]]).tolist() == labels


def test_any_damage_is_refused_or_harmless(saved):
    whole = saved.read_bytes()
    rng = np.random.default_rng(0)
    text = jaxnb.load(saved).to_text()
    for position in rng.integers(len(whole), size=300):
        flipped = bytearray(whole)
        flipped[position] ^= 1 << rng.integers(8)
        for content in (flipped, whole[:position]):
            saved.write_bytes(content)
            try:
                assert jaxnb.load(saved).to_text() == text
            except ValueError as error:
                assert "model.jaxnb" in str(error)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"format": "other"}, "not a jaxnb model file"),
        ({"format": "jaxnb", "version": store.VERSION + 1}, "upgrade jaxnb"),
        ({"format": "jaxnb", "version": 0}, "no format version 0"),
        ({"format": "jaxnb", "version": 1, "content": [1]}, "holds no model"),
        (
            {"format": "jaxnb", "version": 1, "content": {"record": "os.system", "fields": {}}},
            "does not know",
        ),
    ],
)
def test_foreign_and_newer_files_are_refused(document, message, saved):
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
    with pytest.raises(ValueError, match=message):
        jaxnb.load(saved)


def test_a_tree_with_a_cycle_is_refused(saved):
    classifier = store.load(saved)
    nodes = replace(classifier.model.nodes, first_child=np.zeros(3, np.int32))
    store.save(replace(classifier, model=replace(classifier.model, nodes=nodes)), saved)
    with pytest.raises(ValueError, match="do not form a tree"):
        jaxnb.load(saved)


@pytest.mark.parametrize("accident", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(accident, saved, monkeypatch):
    def fail(_):
        raise accident

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(accident)):
        jaxnb.save(fitted(["c", "d"]), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def rewrite(path, name, change):
    """Put `change(fields)` in place of the fields of each record with this name."""

    def changed(record):
        return Record(name, change(record.fields)) if record.name == name else record

    version, content = container.read(path, store.VERSION)
    container.write(Document(version, container.map_records(changed, content)), path)


def without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


def test_a_missing_field_is_named(saved):
    rewrite(saved, "numeric-column", lambda fields: without(fields, "scale"))
    with pytest.raises(ValueError, match=r"model\.jaxnb .* 'numeric-column' record lacks 'scale'"):
        jaxnb.load(saved)


def test_an_unknown_field_is_named(saved):
    rewrite(saved, "tree.nodes", lambda fields: fields | {"colour": "red"})
    with pytest.raises(ValueError, match=r"model\.jaxnb has 'colour' in its 'tree\.nodes' record"):
        jaxnb.load(saved)


def test_an_unknown_option_is_named(saved):
    rewrite(saved, "tree", lambda fields: fields | {"options": fields["options"] | {"colour": 1}})
    with pytest.raises(ValueError, match=r"model\.jaxnb has 'colour' among its options"):
        jaxnb.load(saved)


def test_an_early_file_may_lack_the_optional_fields(saved):
    rewrite(saved, "schema", lambda fields: without(fields, "target", "reading"))
    assert jaxnb.load(saved).predict(X).tolist() == ["a", "b"]


EVERY_RECORD = {
    name: record_type
    for family in registry.FAMILIES
    for name, record_type in store.record_types(family).items()
}


def has_default(kind):
    """For each field of a dataclass or a named tuple, whether it can be left out."""
    if not is_dataclass(kind):
        return {name: name in kind._field_defaults for name in kind._fields}
    return {
        one.name: not one.init or one.default is not MISSING or one.default_factory is not MISSING
        for one in fields(kind)
    }


@pytest.mark.parametrize("name", EVERY_RECORD)
def test_the_format_accounts_for_every_field_in_memory(name):
    """If this fails, a class has changed: say how in store/versions.py."""
    record_type = EVERY_RECORD[name]
    kind = record_type.imported()
    assert f"{kind.__module__}:{kind.__name__}" == record_type.home
    in_memory = has_default(kind)
    stored = [record_type.in_memory(field) for field in record_type.fields]
    assert sorted(in_memory) == sorted([*stored, *record_type.not_stored])
    may_be_absent = [*map(record_type.in_memory, record_type.optional), *record_type.not_stored]
    assert [field for field in may_be_absent if not in_memory[field]] == []


class Before(NamedTuple):
    cut: float


class After(NamedTuple):
    threshold: float
    note: str = ""


def test_a_class_can_change_while_its_record_stays():
    before = {"stump": RecordType(f"{__name__}:Before", ("cut",))}
    after = {"stump": RecordType(f"{__name__}:After", ("cut",), renamed={"cut": "threshold"})}
    record = to_records(Before(2.5), before)
    assert from_records(record, after) == After(2.5)
    assert to_records(After(2.5, "not stored"), after) == record


def test_an_older_file_goes_through_each_step_in_turn(saved, monkeypatch):
    """A made-up future: one version renames `label` to `title`, and the next that to `name`."""
    now = store.VERSION

    def renaming(old, new):
        def step(record):
            if record.name != "numeric-column":
                return record
            return Record(record.name, without(record.fields, old) | {new: record.fields[old]})

        return step

    rewrite(saved, "numeric-column", lambda fields: without(fields, "name") | {"label": "size"})
    monkeypatch.setattr(store, "VERSION", now + 2)
    monkeypatch.setitem(migrations.STEPS, now, renaming("label", "title"))
    monkeypatch.setitem(migrations.STEPS, now + 1, renaming("title", "name"))
    assert list(store.load(saved).schema.names) == ["size"]
    store.save(store.load(saved), saved)
    assert container.read(saved, now + 2).version == now + 2
    assert list(store.load(saved).schema.names) == ["size"]


def test_every_older_version_has_its_step():
    assert sorted(migrations.STEPS) == list(range(1, store.VERSION))


@dataclass(frozen=True, eq=False)
class FittedStump(Classifier):
    name = "stump"
    size = (1, "splits")
    records: ClassVar = {"stump.model": {"home": f"{__name__}:Before", "fields": ("cut",)}}

    def to_text(self):
        return f"cut at {self.model.cut}"

    def check(self):
        assert self.model.cut


FittedStump.__abstractmethods__ = frozenset()  # it is only stored, never fitted


def test_a_new_family_states_its_own_records(saved, monkeypatch):
    family = registry.FAMILIES["tree"]._replace(name="stump", predictor=f"{__name__}:FittedStump")
    monkeypatch.setitem(registry.FAMILIES, "stump", family)
    store.save(FittedStump(store.load(saved).schema, Before(2.5), {}), saved)
    assert store.load(saved).to_text() == "cut at 2.5"


def test_loading_a_tree_imports_no_other_family(saved):
    script = "import sys; from jaxnb import store; store.load(sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script, saved], text=True).split()
    assert "jaxnb.tree" in imported
    others = {"jaxnb.naive_bayes", "jaxnb.mlp", "jaxnb.bayesnet", "optax", "sklearn"}
    assert others & set(imported) == set()


def test_a_small_file_cannot_ask_for_much_memory(saved):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = members["model.json"]
    bombs = [
        ("unpacks to more", b"[" + b"[]," * 2**21 + b"0]", zipfile.ZIP_DEFLATED),
        ("not packed as", document, zipfile.ZIP_BZIP2),
        ("twice", document.replace(b'"array": 2}', b'"array": 1}'), zipfile.ZIP_DEFLATED),
    ]
    for message, text, packing in bombs:
        with zipfile.ZipFile(saved, "w", packing) as archive:
            for name, content in (members | {"model.json": text}).items():
                archive.writestr(name, content)
        with pytest.raises(ValueError, match=message):
            jaxnb.load(saved)


@pytest.mark.parametrize("name", ["tree", "naive-bayes", "mlp", "bayes-net", "network"])
def test_changed_values_in_the_document_give_our_own_errors_only(name, tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / f"saved/version-2/{name}.jaxnb") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    text = members["model.json"].decode()
    values = list(re.finditer(r'(?<=[\[ ])(-?[\d.]+|null|true|false|"[^"]*")(?=[,\]}])', text))
    others = ["900000000", "-1", "0", "1e99", "null", '"x"', "[]", '{"tuple": [3]}', '{"array": 0}']
    rng = np.random.default_rng(0)
    n_refused = 0
    for number in rng.integers(len(values), size=60):
        changed = text[: values[number].start()] + rng.choice(others) + text[values[number].end() :]
        with zipfile.ZipFile(tmp_path / "m", "w") as archive:
            for member, content in (members | {"model.json": changed}).items():
                archive.writestr(member, content)
        try:
            jaxnb.load(tmp_path / "m")
        except ValueError as error:
            assert str(error).startswith(str(tmp_path / "m"))
            n_refused += 1
    assert n_refused > 10
