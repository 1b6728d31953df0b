"""`jaxnb query --table`"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxnb.cli.groups import Flags
from jaxnb.cli.terminal import notice, write_out
from jaxnb.core.options.checks import listed
from jaxnb.estimators.network import BayesNet
from jaxnb.explain.wording import counted
from jaxnb.formats.tables.findings import Findings
from jaxnb.formats.tables.origin import WEIGHT, Origin
from jaxnb.formats.tables.read import load_table
from jaxnb.formats.tables.reading import MISSING, Reading
from jaxnb.formats.tables.write import to_csv
from jaxnb.formats.text import source_name


def answer_rows(
    net: BayesNet,
    path: Path,
    reading: Flags,
    evidence: Mapping[str, str],
    likelihoods: Mapping[str, Any],
    **options: Any,
) -> None:
    """Write each row's posteriors as CSV. Columns that are no evidence, such as ids, are copied."""
    source = source_name(path)
    states = net.states
    of_states = {f"{name}={state}": (name, state) for name in states for state in states[name]}
    findings = Findings(
        kinds=dict.fromkeys(states, "text") | dict.fromkeys(of_states, "number"),
        levels={name: set(own) & set(MISSING) for name, own in states.items()},
        others="verbatim",
    )
    origin = Origin(source, Reading(**reading), findings)
    frame = load_table(path, origin).drop(WEIGHT, strict=False)
    for line in origin.remarks:
        notice(line)

    columns: dict[str, Any] = {one.name: one for one in frame if one.name in states}
    soft: dict[str, Any] = {}
    for column in frame:
        if column.name in of_states and column.name not in states:
            name, state = of_states[column.name]
            soft.setdefault(name, {})[state] = column.cast(float).to_numpy()
    if not columns and not soft:
        raise ValueError(f"no column of {source} is among the variables {listed(states)}")
    if twice := [*(columns.keys() & evidence), *(soft.keys() & likelihoods)]:
        raise ValueError(f"{listed(twice)} is given both by a flag and by {source}")
    copied = {one.name: one for one in frame if one.name not in (*states, *of_states)}
    if copied:
        notice(f"Copied {listed(copied)}, which the network does not know.")

    columns |= {name: [state] * len(frame) for name, state in evidence.items()}
    answers = net.query_many(columns, likelihoods=soft | dict(likelihoods), **options)
    results = {
        f"P({name}={state})": shares.round(6)
        for name, posterior in answers.items()
        for state, shares in zip(states[name], posterior.T, strict=True)
    }
    if options["method"] == "sample":
        results["effective samples"] = np.rint(answers.effective_samples).astype(int)
    if n_impossible := int(answers.impossible.sum()):
        notice(f"Left {counted(n_impossible, 'row')} blank, as nothing agrees with the evidence.")
    write_out(to_csv(copied | results))
