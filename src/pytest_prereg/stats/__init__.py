"""Tests and intervals for rules. Each works on one number for each unit, and gives labelled figures."""

from ..rules.figure import Interval
from .family import holm
from .measures import of, pass_at, slope
from .permuted import permutation
from .picks import best, worst
from .ranks import friedman, improvement, mcnemar, mean_rank, wilcoxon
from .resampled import bootstrap, iqm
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
