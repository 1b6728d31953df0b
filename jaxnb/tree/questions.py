"""The questions that nodes ask, and how a row answers them."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxnb.core.arrays import take
from jaxnb.core.dataset import level_codes

NO_ANSWER = -1
WORD_BITS = 32


class Questions(NamedTuple):
    """An array of questions: `x ≤ threshold` on a numeric column, or `x ∈ yes_levels` on a nominal one.

    Attributes:
        column: The column asked about, or −1 where there is no question.
        nominal: Whether it is asked about its levels.
        threshold: Midway between `lower` and `upper`, the training values next to it.
        yes_levels: A bit for each level that answers yes.
        seen_levels: A bit for each level that can answer at all.
        branches: The branch taken on a yes, and the one taken on a no.
        score: The gain of a node's own question; the agreement of a surrogate.
    """

    column: Annotated[Array, "int32 ..."]
    nominal: Annotated[Array, "bool ..."]
    threshold: Annotated[Array, "..."]
    lower: Annotated[Array, "..."]
    upper: Annotated[Array, "..."]
    yes_levels: Annotated[Array, "uint32 ... words"]
    seen_levels: Annotated[Array, "uint32 ... words"]
    branches: Annotated[Array, "int16 ... 2"]
    score: Annotated[Array, "..."]


def no_questions(shape: tuple[int, ...], words: int) -> Questions:
    zero, levels = jnp.zeros(shape, jnp.float32), jnp.zeros((*shape, words), jnp.uint32)
    column, branches = jnp.full(shape, -1, jnp.int32), jnp.zeros((*shape, 2), jnp.int16)
    return Questions(column, jnp.zeros(shape, bool), zero, zero, zero, levels, levels, branches, zero)


def words_for(n_levels: tuple[int, ...]) -> int:
    return -(-max(n_levels) // WORD_BITS)


def pack_levels(member: Annotated[Array, "bool levels ..."], words: int) -> Annotated[Array, "uint32 ... words"]:
    member = jnp.moveaxis(member, 0, -1)
    member = jnp.pad(member, [(0, 0)] * (member.ndim - 1) + [(0, words * WORD_BITS - member.shape[-1])])
    bits = member.reshape(*member.shape[:-1], words, WORD_BITS).astype(jnp.uint32)
    return (bits << jnp.arange(WORD_BITS, dtype=jnp.uint32)).sum(-1, dtype=jnp.uint32)


def answer(
    questions: Questions,
    which: tuple[Annotated[Array, "int32 ..."] | int, ...],
    x: Annotated[Array, "rows columns"],
    row: Annotated[Array, "int32 ..."],
) -> Annotated[Array, "int32 ..."]:
    """The branch that each `row` takes at `questions[which]`; NO_ANSWER for a hole, an unseen level or no question."""
    column = take(questions.column, *which)
    value = take(x, row, jnp.maximum(column, 0))
    yes, answered = value <= take(questions.threshold, *which), ~jnp.isnan(value)
    if words := questions.yes_levels.shape[-1]:
        level = level_codes(value, words * WORD_BITS, hole=-1)
        word, bit = jnp.divmod(jnp.maximum(level, 0).astype(jnp.uint32), WORD_BITS)

        def among(levels: Array) -> Array:
            return (level >= 0) & ((take(levels, *which, word) >> bit) & 1 == 1)

        nominal = take(questions.nominal, *which)
        yes = jnp.where(nominal, among(questions.yes_levels), yes)
        answered = jnp.where(nominal, among(questions.seen_levels), answered)
    branch = take(questions.branches, *which, (~yes).astype(jnp.int32))
    return jnp.where(answered & (column >= 0), branch, NO_ANSWER).astype(jnp.int32)


def first_answer(
    questions: Annotated[Questions, "nodes slots"],
    majority: Annotated[Array, "int32 nodes"],
    node: Annotated[Array, "int32 rows"],
    x: Annotated[Array, "all_rows columns"],
    row: Annotated[Array, "int32 rows"],
) -> Annotated[Array, "int32 rows"]:
    """Each row's branch by the first of its node's questions that it can answer, else by the majority."""
    branch = take(majority, node)
    answers = answer(questions, (node, jnp.arange(questions.column.shape[1])[:, None]), x, row)
    for stand_in in answers[::-1]:
        branch = jnp.where(stand_in == NO_ANSWER, branch, stand_in)
    return branch
