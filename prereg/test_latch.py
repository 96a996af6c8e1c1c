"""The rules of the latch study. Each entry's claim and thresholds are in hypotheses.yaml."""

from itertools import pairwise, product

import numpy as np
import pytest

from prereg.test_anchoring import judge_edit
from pytest_prereg import figure, found, note


def edited(runs, params):
    return runs.table("edits").where(site=params.site, operator=params.operator)


def fall(runs, arm):
    return runs.values("eem_clean", arm) - runs.values("eem_edited", arm)


def fall_to_null(runs, arm):
    return runs.values("eem_clean", arm) - runs.values("eem_null", arm)


def worst_falls(runs, params, arm):
    """Each run's largest fall in eem on another op under the edit."""
    edits = edited(runs, params).where(dose=params.dose)
    return np.max([fall(edits.where(op=op), arm) for op in params.other_ops], axis=0)


def rank_sum_chances(m, n):
    """The chance of each value of Mann and Whitney's U, from 0 to m·n, for two samples of one population."""
    # The numbers of orderings are the coefficients of the product, over i, of (1 - q^(n+i)) / (1 - q^i).
    ways = [1] + [0] * (m * n)
    for i in range(1, m + 1):
        for u in reversed(range(n + i, len(ways))):
            ways[u] -= ways[u - n - i]
        for u in range(i, len(ways)):
            ways[u] += ways[u - i]
    return np.array(ways, float) / sum(ways)


def shift(sample, other, level):
    """Hodges and Lehmann's estimate of how far `sample` lies above `other`: (low, estimate, high).

    The interval is exact. Its ends are infinite if the samples are too small for this level.
    """
    gaps = np.sort(np.subtract.outer(sample, other), axis=None)
    rank = int((rank_sum_chances(len(sample), len(other)).cumsum() <= (1 - level) / 2).sum())
    ends = np.concatenate([[-np.inf], gaps, [np.inf]])
    return ends[rank], np.median(gaps), ends[-1 - rank]


@pytest.mark.prereg("latch", "L1")
@pytest.mark.parametrize("arm", ["anchor-whole", "anchor-hinge"])
def test_runs_that_latch_another_token_spill_more(runs, params, arm):
    roles = {"role": (params.line_break_role, *params.other_syntax_roles)}
    on_axis = (
        runs.table("alignment").where(slice=0).values("difference", arm, by=roles) > params.on_axis_above
    )
    another_token = on_axis[:, 1:].any(axis=1)
    falls = worst_falls(runs, params, arm)
    line_break, others = falls[on_axis[:, 0] & ~another_token], falls[another_token]
    note(f"{arm}: worst falls with the line break", line_break)
    note(f"{arm}: worst falls with another token", others)
    assert figure(f"{arm}: runs in the smaller group", min(len(line_break), len(others))) > 0
    low, estimate, high = shift(others, line_break, params.level)
    note(f"{arm}: shift in the worst fall", estimate)
    note(f"{arm}: upper end of the shift's interval", high)
    assert figure(f"{arm}: lower end of the shift's interval", low) > params.min_shift


def net_drop(runs, params, op, dose):
    drop = edited(runs, params).where(op=op, dose=dose).compare(fall, params.arm, "control")
    return drop.named(f"net drop on {op} at dose {dose}")


@pytest.mark.prereg("latch", "L2")
def test_the_edit_grades(runs, params):
    drops = {dose: net_drop(runs, params, params.target, dose) for dose in params.doses}
    dips = [(drops[a] - drops[b]).named(f"dip from dose {a} to {b}") for a, b in pairwise(params.doses)]
    last = params.doses[-1]
    way = edited(runs, params).where(op=params.target, dose=last).mean(fall_to_null, params.arm)
    share = (drops[last] / way).named("share of the way to the null")
    assert share.above(params.min_share)
    assert all([dip.below(params.max_dip) for dip in dips])  # noqa: C419 (a list shows every comparison)


@pytest.mark.prereg("latch", "L2")
def test_the_edit_is_selective(runs, params):
    drops = [net_drop(runs, params, op, dose) for op, dose in product(params.other_ops, params.doses)]
    assert all([drop.below(params.max_spill) for drop in drops])  # noqa: C419


@pytest.mark.prereg("latch", "L3")
def test_the_mask_lowers_the_spill(runs, params):
    def worst_fall(runs, arm):
        return worst_falls(runs, params, arm)

    assert runs.compare(worst_fall, "anchor-hinge", "hinge-masked").above(params.min_gain)


@pytest.mark.prereg("latch", "L4")
def test_the_originals_cells_meet_both_by_their_means(runs, params):
    cells = product(params.sites, params.doses)
    both = [cell for cell in cells if all(judge_edit(runs, params, params.arm, *cell))]
    found("cells that meet both", both)
    assert figure("expected cells that miss", sum(cell not in both for cell in params.expected)) == 0
