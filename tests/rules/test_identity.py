"""A check is known by what it asks, in records, in the JSON and on other runs."""

import pytest

from pytest_prereg.rules.outcome import difference
from pytest_prereg.rules.trace import counterparts

RIVALS = """
@pytest.mark.prereg("demo", "H1")
def test_new_beats_each(runs):
    assert all([runs.mean("score", "new") > runs.mean("score", rival) for rival in {"base", "other"}])
"""


def checks(bench, body):
    return bench.judge(body).judgements["H1"].outcome.results[0].trace.checks


def test_a_record_holds_whatever_order_a_set_gives(lab, monkeypatch):
    lab.append("prereg/test_demo.py", RIVALS)
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.prereg("record", "demo", status=0)
    seeds = {}
    for seed in range(100):  # until two give the set's two orders
        monkeypatch.setenv("PYTHONHASHSEED", str(seed))
        seeds[lab.python("-S", "-c", "print(*{'base', 'other'})").output] = str(seed)
        if len(seeds) == 2:
            break
    orders = []
    for seed in seeds.values():
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        done = lab.pytest(flags=[])
        assert done.status == 0, done.output
        orders.append([check["id"] for check in done.entry("H1")["criteria"][-1]["checks"]])
    assert orders[0] == orders[1][::-1]
    assert sorted(orders[0]) == ["score: new > (score: base)", "score: new > (score: other)"]


@pytest.mark.parametrize(
    ("rule", "change"),
    [("> {}", "the bound on score: a was 0.1"), (".within(1, of={})", "the centre for score: a was 0.1")],
)
def test_a_record_holds_the_bounds(bench, rule, change):
    before, now = (
        bench.judge(f"assert runs.mean('score', 'a'){rule.format(bound)}").judgements["H1"].outcome.to_json()
        for bound in (0.1, 0.2)
    )
    assert difference(before, now) == f"{change}, and is now 0.2"


def test_a_check_is_found_again_by_its_bound_and_though_a_computed_bound_moves(bench):
    rule = "mean = runs.mean('score', 'a')\nassert all([mean > bound for bound in {}])"
    pairs = counterparts(
        checks(bench, rule.format([0.1, 0.2, 0.31])), checks(bench, rule.format([0.32, 0.2, 0.1]))
    )
    assert {one.bound: other.bound for one, other in pairs.items()} == {0.1: 0.1, 0.2: 0.2, 0.31: 0.32}


@pytest.mark.parametrize(("divisor", "factor"), [(4, 0.25), (-0.5, 2)])
def test_dividing_a_figure_divides_its_band(bench, divisor, factor):
    mean = bench.runs().mean("score", "a")
    assert (mean / divisor).band.value == pytest.approx(mean.band.value * factor)
