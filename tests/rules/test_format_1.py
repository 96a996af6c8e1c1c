"""An entry that release 0.1.0 froze keeps that release's methods until it is changed."""

import pytest

from pytest_prereg.storage import ledger

RULES = """\
import pytest
from pytest_prereg import stats

@pytest.mark.prereg("demo", "H1")
def test_beats_the_band(runs):
    gain = runs.compare("score", "new", "base", paired=True)
    assert gain > gain.band

@pytest.mark.prereg("demo", "H2")
def test_differs(runs):
    assert stats.permutation(runs, "score", "other", "base", alternative="greater") < 0.2
"""


def test_a_zero_band_and_a_plain_permutation_test_last_until_an_amendment(lab, monkeypatch):
    lab.edit("hypotheses.yaml", "{min_gain: 0.1, floor: 0.3}", "{}")
    lab.edit("hypotheses.yaml", "{floor: 0.35}", "{}")
    lab.edit("hypotheses.yaml", "other: {seeds: [1, 2, 3]", "other: {seeds: [14, 90]")
    lab.write("prereg/test_demo.py", RULES)
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "FORMAT", 1)
        lab.prereg("freeze", "demo", status=0)
    lab.fill()  # every seed gives H1 the same gain, and the arm `other` is small and noisy

    def outcomes():
        first, second = (judgement.outcome for judgement in lab.score().judgements.values())
        return first.verdict, second.results[0].trace.checks[0].value

    assert outcomes() == ("pass", pytest.approx(0.1))
    lab.edit("prereg/test_demo.py", "gain > gain.band", "gain >= gain.band")
    lab.prereg("amend", "demo", "--reason", "H1 alone", status=0)
    assert outcomes() == ("incomplete", pytest.approx(0.1))
    lab.edit("prereg/test_demo.py", "< 0.2", "<= 0.2")
    lab.prereg("amend", "demo", "--reason", "H2 too", status=0)
    assert outcomes()[1] > 0.2
