"""Tests and intervals for rules, for a preregistration that names one. Each gives labelled figures.

A function takes the rule's `runs`, a column and arms, and works on one number for each unit: its mean over
the selected rows. In place of the column it takes a function(runs, arm) that gives those numbers. A
difference is always `arm` less `other`, and a pairing uses the units that both arms have.

A p-value needs an `alternative`: "greater" or "less", for the first arm, or "two-sided". A two-sided one is
as small when the claim is the wrong way round, so the freeze refuses a rule that does not say.

With clusters, permutation and rank tests exchange whole clusters, and a bootstrap draws them. Where seeds and
a key both vary, the t tests work, and permutations, bootstraps, `iqm` and rank tests are refused. If the runs
cannot support a method, the entry is incomplete, with the reason.
"""

from ..rules.figure import Interval
from .measures import of, pass_at, slope
from .multiplicity import best, holm, worst
from .ranks import friedman, improvement, mcnemar, mean_rank, wilcoxon
from .resampled import bootstrap, iqm, permutation
from .samples import Test
from .student import TTest, one_sample, paired, tost, welch

__all__ = [
    "Interval",
    "TTest",
    "Test",
    "best",
    "bootstrap",
    "friedman",
    "holm",
    "improvement",
    "iqm",
    "mcnemar",
    "mean_rank",
    "of",
    "one_sample",
    "paired",
    "pass_at",
    "permutation",
    "slope",
    "tost",
    "welch",
    "wilcoxon",
    "worst",
]
