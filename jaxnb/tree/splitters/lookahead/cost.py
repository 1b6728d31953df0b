"""How far the lookahead goes, what that takes, and what it refuses."""

from jaxnb.core.dataset import Dataset
from jaxnb.core.options.spelling import spelt
from jaxnb.tree.config import Config
from jaxnb.tree.splitters.lookahead.candidates import FEW_LEVELS

BINS = 1024
DEPTHS = 6  # nodes below these are split greedily
FAR_DEPTHS = 3  # nodes within these look three levels ahead, and the others two
SHORTLIST = 24
NEIGHBOURS = 8
MOST_COLUMNS = 1000
MOST_WORK = 2e13  # a quarter of an hour on one core

_PER_SOURCE = 16
_USUAL_CANDIDATES = (256, 512)
_ROWS_LIKE_A_CLASS = 400  # each class of each node costs as much as so many rows


def n_candidates_for(n_levels: tuple[int, ...], n_bins: int, asks_if_missing: bool) -> int:
    """How many splits a node pairs with each other. Each source has at least one."""

    def n_likely(levels: int) -> int:
        if not levels:
            return n_bins - 1
        return (
            2 ** (levels - 1) - 1 if levels <= FEW_LEVELS else max(2 * levels, 2**FEW_LEVELS // 2)
        )

    n_more = len(n_levels) * asks_if_missing
    least, most = _USUAL_CANDIDATES
    usual = min(max(_PER_SOURCE * len(n_levels), least), most)
    enough = sum(map(n_likely, n_levels)) + n_more + 1
    size = max(min(usual, enough), len(n_levels) + n_more + 1, SHORTLIST)
    return -(-size // 32) * 32


def work_of(config: Config, data: Dataset, max_depth: int, n_bins: int) -> float:
    """The multiplications that one tree takes."""
    n_rows = 0
    for depth in range(min(max_depth, DEPTHS)):
        sees_far = depth < FAR_DEPTHS and max_depth - depth > 2
        n_passes = 4 + sees_far * (SHORTLIST + NEIGHBOURS)
        n_groups = min(2 ** (depth + 1) * data.n_classes, data.n_rows)
        n_rows += n_passes * (data.n_rows + _ROWS_LIKE_A_CLASS * n_groups)
    size = n_candidates_for(data.n_levels, n_bins, config.missing == "informative")
    return float(n_rows) * size**2


def check_lookahead(config: Config, data: Dataset, max_depth: int, n_bins: int | None) -> None:
    search = spelt("search", "lookahead")
    if config.splits == "multiway" and max(data.n_levels) > 2:
        raise ValueError(f"{search} grows binary trees, not {spelt('splits', 'multiway')}")
    if config.max_features is not None:
        raise ValueError(f"{search} considers all columns; leave out {spelt('max_features')}")
    if data.sharding is not None:
        raise ValueError(f"{search} runs on one device")
    if n_bins is None:
        raise ValueError(
            f"{search} pairs binned columns, and so cannot take {spelt('max_bins', None)}"
        )
    if len(data.n_levels) > MOST_COLUMNS:
        raise ValueError(
            f"{search} takes at most {MOST_COLUMNS:,} columns, not {len(data.n_levels):,}"
        )
    work = work_of(config, data, max_depth, n_bins)
    if work > MOST_WORK:
        raise ValueError(
            f"{search} would take {work:.1e} multiplications for one tree, past the limit of "
            f"{MOST_WORK:.0e}; give it fewer rows or columns, or {spelt('max_depth', 2)}"
        )
