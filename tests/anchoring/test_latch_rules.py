"""The latch study's design, and its rules on made-up runs."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import mannwhitneyu, t

from experiments.anchoring.edits import DOSES
from experiments.anchoring.grammar import ASK, COMMA, EQUALS, OPS, Grammar
from prereg.test_latch import shift
from pytest_prereg import Project
from pytest_prereg.rules.data import Data
from pytest_prereg.rules.outcome import conclude
from pytest_prereg.storage.runs import new_run
from pytest_prereg.storage.runsets import RunSet
from pytest_prereg.storage.tables import encode

ROOT = Path(__file__).parents[2]
WHOLE, HINGE, MASKED = "anchor-whole", "anchor-hinge", "hinge-masked"
SEEDS = 12
CLEAN, NULL, CONTROL_FALL = 0.7, 0.1, 0.03
NOISE = np.linspace(-0.01, 0.01, SEEDS)
HALF_WIDTH = t.ppf(0.975, SEEDS - 1) * NOISE.std(ddof=1) / SEEDS**0.5
LINE_BREAK, COMMA_ROLE = 23, 5


@pytest.fixture(scope="module")
def study():
    return Project(ROOT).study("latch")


def test_the_arms_are_those_of_the_anchoring_study_and_one_with_a_mask(study):
    anchoring = Project(ROOT).study("anchoring").plan
    for arm in ("control", WHOLE, HINGE):
        assert study.plan.settings_of("confirmatory", arm) == anchoring.settings_of("confirmatory", arm)
    (line,) = Grammar(0.3, 0.02).contexts(np.random.default_rng(0), np.array([0])).tokens
    unmasked = np.flatnonzero(~np.isin(line, [ASK, EQUALS, COMMA])).tolist()
    hinge, masked = (study.plan.settings_of("confirmatory", arm) for arm in (HINGE, MASKED))
    assert masked == hinge | {"roles": unmasked}


@pytest.mark.parametrize("sizes", [(3, 5), (4, 4), (2, 10), (9, 7), (13, 19)])
def test_the_shifts_interval_is_what_the_exact_rank_test_does_not_reject(sizes):
    sample, other = map(np.random.default_rng(0).standard_exponential, sizes)
    low, estimate, high = shift(sample, other, 0.95)
    shifts = [low - 1e-9, low + 1e-9, estimate, high - 1e-9, high + 1e-9]
    rejected = [mannwhitneyu(sample - by, other, method="exact").pvalue <= 0.05 for by in shifts]
    assert rejected == [True, False, False, False, True]


def test_groups_of_three_and_four_allow_any_shift():
    assert shift([7, 8, 9], [0, 1, 2, 3], 0.95) == (-np.inf, 6.5, np.inf)


def outcome(study, entry, *, latched=lambda arm, index: [], net_drop=lambda arm, index, op, dose: 0):
    """An entry's outcome on runs with these roles' embeddings on the axis, and these drops under any edit."""
    plan, runs = study.plan, []
    doses = [(operator, dose) for operator in DOSES for dose in DOSES[operator]]
    for arm in plan.arms:
        for index, key in enumerate([key for key in plan.keys_of("confirmatory") if key.arm == arm][:SEEDS]):
            alignment = [
                {"slice": 0, "role": role, "difference": 0.9 * (role in latched(arm, index)), "other_ops": 0}
                for role in range(24)
            ]
            edits = []
            for (operator, dose), op in product(doses, OPS):
                fall = CONTROL_FALL + (0 if arm == "control" else net_drop(arm, index, op, dose))
                keys = {"site": "every-position", "operator": operator, "dose": dose, "op": op}
                edits.append(keys | {"eem_clean": CLEAN, "eem_edited": CLEAN - fall, "eem_null": NULL})
            runs.append(
                new_run({}, key, encode(plan, arm, {"alignment": alignment, "edits": edits}, whole=False))
            )
    data = Data(RunSet(plan, "built", "", runs, ()))
    return conclude(plan.hypotheses[entry], study.rules.evaluate(entry, data))


def states(found):
    return [result.state for result in found.results]


@pytest.mark.parametrize(
    ("odd_runs_latch", "their_extra_fall", "state"),
    [
        pytest.param([COMMA_ROLE], 0.2, "met", id="a comma spills more"),
        pytest.param([COMMA_ROLE, LINE_BREAK], 0.2, "met", id="both tokens count as the comma"),
        pytest.param([COMMA_ROLE], -0.2, "missed", id="a comma spills less"),
        pytest.param([COMMA_ROLE], 0.002, "missed", id="the medians are in order and no more"),
        pytest.param([LINE_BREAK], 0.2, "missed", id="always the line break"),
        pytest.param([], 0.2, "missed", id="no token is no group"),
    ],
)
def test_l1(study, odd_runs_latch, their_extra_fall, state):
    def latched(arm, index):
        return [[LINE_BREAK], odd_runs_latch if arm == HINGE else [COMMA_ROLE]][index % 2]

    def net_drop(arm, index, op, dose):
        extra = their_extra_fall if arm == HINGE else 0.2
        return 0.3 + NOISE[index] + index % 2 * extra if (op, dose) == ("darken", 1) else 0

    assert states(outcome(study, "L1", latched=latched, net_drop=net_drop)) == ["met", state]


@pytest.mark.parametrize("past", [-1e-6, 1e-6])
@pytest.mark.parametrize("gate", ["share", "dip", "spill"])
def test_l2_holds_each_whole_interval_to_its_bound(study, gate, past):
    reach = HALF_WIDTH - past  # from a mean to its bound
    target = {0.25: 0.1, 0.5: 0.2, 0.75: 0.25, 1: 0.5}
    target |= {"share": {1: 0.5 * (CLEAN - NULL) + reach}, "dip": {0.75: 0.51 - reach}}.get(gate, {})

    def net_drop(arm, index, op, dose):
        if op == "difference":  # neighbouring doses' noise differs by NOISE
            return target.get(dose, 0) + (NOISE[index] if dose in (0.5, 1) else 0)
        return NOISE[index] + (0.02 - reach if (gate, op, dose) == ("spill", "mix", 0.5) else 0)

    at_gate = "met" if past < 0 else "missed"
    expected = ["met", at_gate] if gate == "spill" else [at_gate, "met"]
    assert states(outcome(study, "L2", net_drop=net_drop)) == expected


@pytest.mark.parametrize(("gain", "verdict"), [(1.01, "pass"), (0.99, "fail"), (-2, "fail")])
def test_l3_needs_the_whole_interval_above_zero(study, gain, verdict):
    def net_drop(arm, index, op, dose):
        worst_op = OPS[index % 3]
        return 0.1 + (NOISE[index] + gain * HALF_WIDTH if arm == HINGE else 0) if op == worst_op else 0

    assert outcome(study, "L3", net_drop=net_drop).verdict == verdict
