import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from experiments.synergy.confound import confound_check
from experiments.synergy.inference import ratio_gap, regress, welch


def table(seed=0, idioms=7, literals=11):
    """Three configurations, over which each phrase keeps a level of its own."""
    rng = np.random.default_rng(seed)
    idiom = np.repeat([1, 0], [idioms, literals])
    level, parts = rng.uniform(0, 1, len(idiom)), []
    for number, model in enumerate("abc"):
        h = rng.uniform(3, 6, len(idiom)) - 0.5 * idiom + number
        synergy = level + 0.3 * idiom + 0.1 * h + rng.uniform(0, 0.5, len(idiom)) * (1 + number)
        h_s = np.where(synergy > 1.5, h + 1, np.inf)
        parts.append(pd.DataFrame({"idiom": idiom, "H": h, "H_s_log": synergy, "H_s": h_s, "model": model}))
    whole = pd.concat(parts).rename_axis("phrase").reset_index()
    return whole.assign(kind=np.where(whole.idiom, "idiom", "literal")).sample(frac=1, random_state=seed)


def assert_matches(row, data, extra="", **options):
    fits = [smf.ols(f"H_s_log ~ idiom{h}{extra}", data).fit(**options) for h in ("", " + H")]
    for name, fit in zip(("effect", "effect_given_H"), fits, strict=True):
        expected = [fit.params["idiom"], fit.bse["idiom"], fit.pvalues["idiom"]]
        assert [row[name], row[f"{name}_se"], row[f"{name}_p"]] == pytest.approx(expected, rel=1e-9)
    assert row["attenuation"] == pytest.approx(1 - fits[1].params["idiom"] / fits[0].params["idiom"])


@pytest.mark.parametrize(("seed", "idioms", "literals"), [(0, 7, 11), (1, 18, 18), (2, 2, 2)])
def test_the_check_agrees_with_statsmodels_and_scipy(seed, idioms, literals):
    data = table(seed, idioms, literals)
    found = confound_check(data).set_index("model")
    for model, part in data.groupby("model"):
        row, a, b = found.loc[model], part[part.idiom == 1], part[part.idiom == 0]
        assert_matches(row, part)
        assert row.H_difference == pytest.approx(a.H.mean() - b.H.mean())
        assert row.H_difference_p == pytest.approx(stats.ttest_ind(a.H, b.H, equal_var=False).pvalue)
        assert row.gap == pytest.approx(a.H_s_log.mean() / a.H.mean() - b.H_s_log.mean() / b.H.mean())
        assert (row.finite_idioms, row.finite_literals) == ((a.H_s < 99).sum(), (b.H_s < 99).sum())
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": data.phrase}, "use_t": True}
    assert_matches(found.loc["pooled"], data, " + C(model)", **clustered)
    assert (found.loc["pooled"].idioms, found.loc["pooled"].literals) == (idioms, literals)


@given(st.lists(st.floats(0.01, 100), min_size=4, max_size=4))
def test_the_gaps_parts_add_up_and_each_follows_its_own_term(means):
    la, ha, lb, hb = np.array(means)[:, None]
    gap = ratio_gap(la, ha, lb, hb)
    assert gap.numerator + gap.denominator == pytest.approx(gap.total, abs=1e-9)
    assert ratio_gap(la, ha, la, hb).numerator == ratio_gap(la, ha, lb, ha).denominator == 0
    assert ratio_gap(lb, hb, la, ha) == pytest.approx([-part for part in gap])


@pytest.mark.parametrize("level", [0.0, 0.1, 0.3, 7e5])
def test_values_that_never_vary_show_no_effect(level):
    idiom, same = np.repeat([1.0, 0.0], [7, 11]), np.full(18, level)
    assert regress(same, idiom, np.linspace(2, 5, 18) ** 2).p > 0.99
    assert welch(same[:7], same[7:]).p > 0.99


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[t.phrase > 5], "2 idioms and 2 literal phrases, not 1 and 11"),
        (lambda t: t.replace("idiom", "metaphor"), "not 'metaphor'"),
        (lambda t: t.drop(columns="kind"), "column kind"),
        (lambda t: t.drop(columns="model"), "two rows in one configuration"),
        (lambda t: t.assign(H_s_log=t.H_s_log.mask(t.phrase == 3, np.inf)), "3.* no finite"),
        (lambda t: t.assign(H=t.idiom + 2.0), "cannot be told apart"),
    ],
)
def test_a_check_that_cannot_be_made_says_why(change, message):
    with pytest.raises(ValueError, match=message):
        confound_check(change(table()))
