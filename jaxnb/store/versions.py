"""Each format version's records, their stored fields, and what they are in memory.

The records' names and their `fields` are in users' files, and never change. The rest follows the
code: `home` when a class moves or is renamed, `renamed` when a field is, and `not_stored` when a
class gains a field with a default. To store anything more takes a new version; see migrations.py.
"""

from dataclasses import replace

from jaxnb.store.records import RecordType

VERSION = 3


def predictor_record(home: str) -> RecordType:
    """The outermost record of a fitted model's file. It has the name of the family."""
    return RecordType(
        home=home,
        fields=("schema", "model", "options", "penalty", "tuning", "weighing"),
        optional=("weighing",),
    )


VERSION_1 = {
    # Tables
    "schema": RecordType(
        home="jaxnb.table.schema:Schema",
        fields=("columns", "classes", "named", "target", "reading"),
        optional=("target", "reading"),
    ),
    "numeric-column": RecordType(
        home="jaxnb.table.numeric:NumericColumn",
        fields=("name", "unit", "origin", "scale", "knots", "gaps"),
    ),
    "nominal-column": RecordType(
        home="jaxnb.table.nominal:NominalColumn",
        fields=("name", "levels", "ignored"),
        optional=("ignored",),
    ),
    # Shared by the families
    "tuning": RecordType(
        home="jaxnb.models.tuning:Tuning",
        fields=("penalties", "hits", "weight", "sizes", "best"),
    ),
    "grid": RecordType(
        home="jaxnb.core.binning.discretize:Grid",
        fields=("edges", "low", "high"),
    ),
    "layout": RecordType(
        home="jaxnb.core.binning.layout:Layout",
        fields=("grid", "n_levels"),
    ),
    "moments": RecordType(
        home="jaxnb.core.statistics.moments:Moments",
        fields=("weight", "mean", "scatter"),
    ),
    # Trees
    "tree": replace(
        predictor_record("jaxnb.models.tree.fitted:FittedTree"), not_stored=("sample",)
    ),
    "tree.model": RecordType(
        home="jaxnb.tree.model:Model",
        fields=("nodes", "n_entries", "overflowed", "loss_matrix", "n_columns"),
        not_stored=("depth_bound",),
    ),
    "tree.nodes": RecordType(
        home="jaxnb.tree.model:Nodes",
        fields=(
            "counts",
            "parent",
            "depth",
            "first_child",
            "n_children",
            "majority",
            "in_use",
            "questions",
        ),
        renamed={"questions": "splits"},
    ),
    "tree.questions": RecordType(
        home="jaxnb.tree.model:Splits",
        fields=(
            "column",
            "nominal",
            "threshold",
            "lower",
            "upper",
            "yes_levels",
            "seen_levels",
            "branches",
            "score",
            "bits",
            "about_holes",
            "branch_of_level",
        ),
        renamed={"about_holes": "on_missing"},
    ),
    # Naive Bayes
    "naive-bayes.model": RecordType(
        home="jaxnb.naive_bayes.model:Model",
        fields=(
            "layout",
            "statistics",
            "log_prior",
            "log_ratio",
            "starts",
            "mean",
            "variance",
            "mutual_information",
            "gain",
            "merit",
            "inclusion",
            "averaged",
        ),
    ),
    "naive-bayes.statistics": RecordType(
        home="jaxnb.naive_bayes.statistics:Statistics",
        fields=("classes", "cells", "moments"),
    ),
    # Perceptrons
    "mlp.model": RecordType(
        home="jaxnb.mlp.model:Model",
        fields=(
            "params",
            "inputs",
            "optimizer_state",
            "loss_curve",
            "validation_curve",
            "n_epochs",
            "best_epoch",
            "diverged",
            "activation",
            "loss",
        ),
    ),
    "mlp.layer": RecordType(
        home="jaxnb.mlp.layers:Layer",
        fields=("weights", "bias"),
    ),
    "mlp.inputs": RecordType(
        home="jaxnb.mlp.inputs:Inputs",
        fields=("moments", "seen_levels", "seen_holes", "n_levels", "flagged"),
        renamed={"seen_holes": "seen_missing"},
    ),
    # Bayesian networks
    "bayes-net.model": RecordType(
        home="jaxnb.bayesnet.classifiers.model:Model",
        fields=("states", "prior", "network"),
    ),
    "bayes-net.states": RecordType(
        home="jaxnb.bayesnet.classifiers.states:States",
        fields=("layout", "state_of_cell", "n_states"),
    ),
    "bayes-net.augmented": RecordType(
        home="jaxnb.bayesnet.classifiers.augmented:Augmented",
        fields=("parent", "order", "prior", "tables"),
    ),
    "bayes-net.network": RecordType(
        home="jaxnb.bayesnet.network:Network",
        fields=("tables", "graph"),
    ),
    "bayes-net.graph": RecordType(
        home="jaxnb.bayesnet.graph:Graph",
        fields=("n_states", "parents"),
    ),
    "network": RecordType(
        home="jaxnb.table.variables:NamedNetwork",
        fields=("names", "states", "parents", "tables"),
    ),
}


# The fields that version 2 adds to those records, with their values in a file of version 1.
FIELDS_NEW_IN_2: dict[str, dict[str, object]] = {
    "tuning": {"scoring": "accuracy", "other_scores": None},
    "numeric-column": {"is_flag": False, "levels": (), "source": None, "offsets": ()},
    "tree": {"short_rules": None},
    "tree.model": {"shrinkage": None, "monotonic": None},
    "tree.nodes": {"shares": None, "rows": None},
    "naive-bayes.model": {"weighted": False},
}

RECORDS_NEW_IN_2 = {
    "tree.short-rule": RecordType(
        home="jaxnb.explain.short_rules:ShortRule",
        fields=("leaf", "edges", "class_number", "weight", "rows"),
    ),
    "multinomial": predictor_record("jaxnb.models.naive_bayes.multinomial:FittedMultinomial"),
    "multinomial.model": RecordType(
        home="jaxnb.naive_bayes.multinomial:Multinomial",
        fields=(
            "classes",
            "counts",
            "log_prior",
            "log_ratio",
            "mutual_information",
            "gain",
            "inclusion",
        ),
    ),
    "count-schema": RecordType(
        home="jaxnb.table.counts:CountSchema",
        fields=("columns", "classes", "named", "target", "reading"),
        not_stored=("filled",),
    ),
    "count-columns": RecordType(
        home="jaxnb.table.counts:CountColumns",
        fields=("size", "names"),
    ),
    "bayes-net.one-dependence": RecordType(
        home="jaxnb.bayesnet.classifiers.one_dependence:OneDependence",
        fields=("first_state", "log_parent", "log_child", "information"),
    ),
}

# From version 3 on, these fields are None where they used to hold arrays of size 0.
NONE_IF_EMPTY_IN_3 = {
    "tree.questions": ("yes_levels", "seen_levels"),
    "naive-bayes.model": ("mean", "variance"),
    "naive-bayes.statistics": ("moments",),
    "mlp.inputs": ("moments", "seen_levels", "seen_holes"),
}

FIELDS_NEW_IN_3: dict[str, dict[str, object]] = {
    "naive-bayes.model": {"exponent": None},
    "multinomial.model": {"exponent": None},
    "mlp.inputs": {"is_robust": False},
    "numeric-column": {"has_zone": None},
    "network": {"learnt_with": None},
    "schema": {"filled": None},
    "tree.nodes": {"values": None, "squared_errors": None},
    "tree.short-rule": {"counts_decided": False},
}

RECORDS_NEW_IN_3 = {
    "weighing": RecordType(home="jaxnb.models.weights:Weighing", fields=("kind", "scale")),
}

RECORDS = {
    name: replace(
        record,
        fields=(*record.fields, *FIELDS_NEW_IN_2.get(name, ()), *FIELDS_NEW_IN_3.get(name, ())),
    )
    for name, record in (VERSION_1 | RECORDS_NEW_IN_2 | RECORDS_NEW_IN_3).items()
}
